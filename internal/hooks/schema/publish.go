package schema

import (
	"bytes"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/kv"
)

// A NewEvent is a checked event that has not been published.
type NewEvent struct {
	ID          string // generated, if it is empty
	Type        string
	ContentType string
	OrderingKey string
	Labels      label.Set
	Payload     []byte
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
	metadata := Metadata{Type: e.Type, ContentType: e.ContentType, OrderingKey: e.OrderingKey, Labels: e.Labels, Size: len(e.Payload), Chosen: e.ID != ""}
	if e.ID == "" {
		e.ID = NewID()
	}
	entry := kv.Encode(t.key(inboxDir)+kv.Escape(e.ID), metadata, nil)
	entry.Ordered = true
	entry.Traced = true
	// The caller may reuse its buffer before the write is committed.
	payload := kv.Op{Key: t.payloadKey(e.ID), Value: bytes.Clone(e.Payload)}
	return kv.Write{
		Verb:   "publish event",
		Name:   e.ID,
		Guards: []kv.Guard{kv.Absent(payload.Key), admit},
		Ops:    []kv.Op{payload, entry},
	}
}
