package webhook

import (
	"bytes"
	"context"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// A Receipt says what became of an event that was published.
type Receipt struct {
	ID      string
	Outcome store.Outcome
}

// Publish stores an event. If its topic already has one with that id, the outcome
// is [store.Duplicate] and there is no error. It fails with [ErrTopicFull].
//
// After [store.ErrUnknown], publish the event again with the receipt's id.
func (r *Registry) Publish(ctx context.Context, event Event) (Receipt, error) {
	receipts, err := r.PublishMany(ctx, []Event{event})
	return receipts[0], err
}

// PublishMany stores any number of events, in order, many to a commit. It checks
// them all first. It returns a receipt for each even if it fails part-way, and
// those say exactly which were stored.
func (r *Registry) PublishMany(ctx context.Context, events []Event) ([]Receipt, error) {
	receipts, writes := make([]Receipt, len(events)), make([]kv.Write, len(events))
	for i, event := range events {
		writes[i] = r.write(event, r.Topic(event.Topic).gate().Admit())
		receipts[i].ID = writes[i].Name
	}
	outcomes, err := r.db.Committer().CommitEach(ctx, writes)
	for i, outcome := range outcomes {
		receipts[i].Outcome = store.Outcome(outcome)
	}
	return receipts, err
}

// PublishWrite is the write that publishes an event as part of any commit. An id that is
// taken fails that commit with [store.ErrExists], and a full topic with [ErrTopicFull].
func (r *Registry) PublishWrite(event Event) store.Write {
	return kv.Hide[store.Write](r.write(event, r.Topic(event.Topic).gate().Admit()))
}

// write touches no key but the event's own, so publishers share requests. The
// event waits in the inbox for its number.
func (r *Registry) write(event Event, admit kv.Guard) kv.Write {
	w := kv.Write{Verb: "publish event", Name: event.ID, Origin: r.db.Origin(), Err: event.Validate()}
	if w.Err != nil {
		return w
	}
	if w.Name == "" {
		w.Name = newID()
	}
	t := r.Topic(event.Topic)
	waiting := kv.Encode(t.key(inboxDir)+kv.Escape(w.Name),
		envelope{Type: event.Type, ContentType: event.ContentType, Size: len(event.Payload), Chosen: event.ID != ""}, nil)
	waiting.Ordered, waiting.Traced = true, true
	w.Guards = []kv.Guard{kv.Absent(t.payload(w.Name)), admit}
	// The caller may reuse its buffer while the write is staged, or unsettled.
	w.Ops = []kv.Op{{Key: t.payload(w.Name), Value: bytes.Clone(event.Payload)}, waiting}
	return w
}

// newID can fail only if the system has no randomness, which crypto/rand treats
// as fatal.
func newID() string { return uuid.Must(uuid.NewV7()).String() }
