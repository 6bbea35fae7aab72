package webhook

import (
	"bytes"
	"context"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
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
	receipts := make([]Receipt, len(events))
	writes := make([]kv.Write, len(events))
	tenants := map[string]string{}
	for i, event := range events {
		writes[i] = r.publish(event, tenants)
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
	w := r.publish(event, map[string]string{})
	w.Subject = event
	return kv.Hide[store.Write](w)
}

// publish returns a write that fails if the event is not valid. tenants has that of each topic, as far as writes have needed it.
func (r *Registry) publish(event Event, tenants map[string]string) kv.Write {
	if err := event.Validate(); err != nil {
		return kv.Write{Verb: "publish event", Name: event.ID, Err: err}
	}
	topic := r.Topic(event.Topic).stored()
	checked := schema.NewEvent{ID: event.ID, Type: event.Type, ContentType: event.ContentType, OrderingKey: event.OrderingKey, Labels: label.Of(event.Labels), Payload: event.Payload}
	checked = checked.WithGeneratedID(kv.Reveal(event))
	var w kv.Write
	if k := r.payloads(); k.StoresAsIs(event.Payload) {
		w = k.InTheClear(topic.Publish(checked, topic.Gate().Admit()))
	} else {
		w = r.draft(topic, checked.WithID(), tenants)
	}
	w.Origin = r.db.Origin()
	return w
}

func (r *Registry) draft(topic schema.Topic, e schema.NewEvent, tenants map[string]string) kv.Write {
	e.Payload = bytes.Clone(e.Payload) // the caller may reuse its buffer
	return r.payloads().Draft(kv.Write{Verb: "publish event", Name: e.ID}, func(ctx context.Context, s *payload.Sealer, _ []kv.Write) kv.Write {
		if _, known := tenants[topic.Name]; !known {
			tenant, err := topic.ReadTenant(ctx, r.db.Reader().Gathered())
			if err != nil {
				return kv.Write{Err: err}
			}
			tenants[topic.Name] = tenant
		}
		return topic.Publish(e.Sealed(s, tenants[topic.Name]), topic.Gate().Admit())
	})
}
