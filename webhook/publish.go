package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/net/http/httpguts"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

const (
	maxPayload         = 512 << 10
	defaultContentType = "application/json"
)

// An Event is something to tell the webhooks of a topic.
type Event struct {
	// Topic is 1 to 256 bytes of any UTF-8. A topic exists from its first use.
	Topic string
	// Type is what webhooks filter by, such as "order.paid": 1 to 256 visible ASCII
	// characters other than "*".
	Type string
	// ID is sent as webhook-id, and deduplicates: the topic takes no other event
	// with it while this one is retained, and at least for [TopicConfig.Dedup]. It
	// is up to 256 visible ASCII characters other than ".". By default it is
	// generated.
	ID string
	// Payload is the body of each call, byte for byte: at most 512 KiB.
	Payload []byte
	// ContentType is application/json by default.
	ContentType string
}

// Validate returns what is wrong with the event itself. It uses no etcd.
func (e Event) Validate() error {
	err := errors.Join(check.Name("Topic", e.Topic), checkWord("Type", e.Type, "*"), check.Size("Payload", len(e.Payload), maxPayload))
	if e.ID != "" {
		// A dot would make the signed text, id.timestamp.payload, ambiguous.
		err = errors.Join(err, checkWord("ID", e.ID, "."))
	}
	if e.ContentType != "" {
		if _, _, bad := mime.ParseMediaType(e.ContentType); bad != nil || !httpguts.ValidHeaderFieldValue(e.ContentType) {
			err = errors.Join(err, fmt.Errorf("ContentType %.100q is not a media type", e.ContentType))
		}
	}
	return check.Invalid(errors.Join(err, check.OptionalName("ContentType", e.ContentType)))
}

// checkWord refuses text that would not cross a header unchanged.
func checkWord(field, word, barred string) error {
	if err := check.Name(field, word); err != nil {
		return err
	}
	for _, c := range word {
		if c <= ' ' || c > '~' || strings.ContainsRune(barred, c) {
			return fmt.Errorf("%s %q cannot contain %q", field, word, c)
		}
	}
	return nil
}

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
	outcomes, err := r.db.CommitEach(ctx, writes)
	for i, outcome := range outcomes {
		receipts[i].Outcome = store.Outcome(outcome)
	}
	return receipts, err
}

// Write is the write that publishes an event as part of any commit. An id that is
// taken fails that commit with [store.ErrExists].
func (r *Registry) Write(event Event) store.Write {
	return kv.Hide[store.Write](r.write(event, r.Topic(event.Topic).gate().Admit()))
}

// write touches no key but the event's own, so publishers share requests. The
// event waits in the inbox for its number.
func (r *Registry) write(event Event, admit kv.Guard) kv.Write {
	w := kv.Write{Verb: "publish event", Name: event.ID, Err: event.Validate()}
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
