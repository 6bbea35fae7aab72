package schema

import (
	"bytes"
	"context"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A NewEvent is a checked event that has not been published.
type NewEvent struct {
	ID          string // generated, if it is empty
	Type        string
	ContentType string
	OrderingKey string
	Labels      label.Set
	Payload     []byte

	whole       int // see [NewEvent.Sealed]
	isGenerated bool
}

// WithID returns the event with its id generated, if it has none.
func (e NewEvent) WithID() NewEvent {
	if e.ID != "" {
		return e
	}
	return e.WithGeneratedID(NewID())
}

// WithGeneratedID is [NewEvent.WithID] for an id that has been generated before. An empty one changes nothing.
func (e NewEvent) WithGeneratedID(id string) NewEvent {
	if id != "" {
		e.ID = id
		e.isGenerated = true
	}
	return e
}

// Sealed returns the event as it is stored.
func (e NewEvent) Sealed(s *payload.Sealer, tenant string) NewEvent {
	stored := s.Value(tenant, "Payload", e.Payload, payload.MaxInput)
	if len(stored) != len(e.Payload) {
		e.whole = len(e.Payload)
	}
	e.Payload = stored
	return e
}

// NewID returns a generated event id. It can fail only if the system has no randomness, which
// crypto/rand treats as fatal.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Publish is the write that puts an event in the inbox, where it waits for its number. The
// write's Name is the event's id. It fails with [kv.ErrExists] if that is taken. admit is a
// guard on the topic's gate.
//
// It writes no key but the event's own, so publishers share requests.
func (t Topic) Publish(e NewEvent, admit kv.Guard) kv.Write {
	e = e.WithID()
	metadata := Metadata{Type: e.Type, ContentType: e.ContentType, OrderingKey: e.OrderingKey, Labels: e.Labels, Size: len(e.Payload), Whole: e.whole, Chosen: !e.isGenerated}
	entry := kv.Encode(t.key(inboxDir)+kv.Escape(e.ID), metadata, nil)
	entry.Ordered = true
	entry.Traced = true
	// The caller may reuse its buffer before the write is committed.
	put := kv.Op{Key: t.payloadKey(e.ID), Value: bytes.Clone(e.Payload)}
	return kv.Write{
		Verb:   "publish event",
		Name:   e.ID,
		Guards: []kv.Guard{kv.Absent(put.Key), admit},
		Ops:    []kv.Op{put, entry},
	}
}

// ReadTenant reads whom the topic belongs to.
func (t Topic) ReadTenant(ctx context.Context, reader *kv.Reader) (string, error) {
	e, _, err := reader.Get(ctx, t.key(configKey))
	return DecodeLimits(e).Tenant, err
}

// DeleteEvent is the write that takes an event's payload out of etcd, if it is still there, and has leaders drop what they have fetched.
func (t Topic) DeleteEvent(m *Message) []kv.Write {
	const verb = "delete event"
	key := t.payloadKey(m.ID)
	isThere := kv.Created(key, m.Revision).OrRebuild(func(kv.Entry) kv.Write { return kv.Write{Verb: verb, Name: m.ID} })
	return []kv.Write{
		{Verb: verb, Name: m.ID, Guards: []kv.Guard{t.NotDeleting()}, Ops: []kv.Op{{Key: t.key(deletedKey)}}},
		{Verb: verb, Name: m.ID, Guards: []kv.Guard{isThere}, Ops: []kv.Op{{Key: key, Value: []byte(payload.Deleted)}}},
	}
}
