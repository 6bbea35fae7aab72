package webhook

import (
	"errors"
	"fmt"
	"mime"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A Type is a type of event, whose payload is a P, sent as JSON.
type Type[P any] struct{ name string }

// NewType returns the type of that name: see [Event.Type].
func NewType[P any](name string) Type[P] { return Type[P]{name: name} }

// Name is the type's name.
func (t Type[P]) Name() string { return t.name }

// Event returns an event of this type. It is not stored until it is published.
func (t Type[P]) Event(topic string, payload P) Event {
	data, err := lossless.Encode(payload, nil)
	if err != nil {
		err = fmt.Errorf("the payload: %w", err)
	}
	return Event{Topic: topic, Type: t.name, Payload: data, err: err}
}

// An Event is something to tell the webhooks of a topic. [Type.Event] makes one with
// a typed payload.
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
	// OrderingKey, if set, names what the event is about, such as an order: up to 256 bytes
	// of any UTF-8. See [Spec.OrderedByKey].
	OrderingKey string
	// Labels are for finding the event again: see [EventFilter]. They are not sent.
	Labels Labels

	// Payload is the body of each call, byte for byte. It can have 16 MiB, or 512 KiB if the store has no place
	// for large payloads: see [store.PayloadConfig].
	Payload []byte
	// ContentType is application/json by default.
	ContentType string

	err error
	opaqueID
}

// opaqueID is the id that an outbox has generated.
type opaqueID = kv.Opaque[string]

// Labels are up to 8 names with values. A name has up to 64 bytes, without a space or "=", and a value 1 to 128.
type Labels map[string]string

// Validate returns what is wrong with the event itself. It uses no etcd.
func (e Event) Validate() error {
	err := errors.Join(e.err, check.Name("Topic", e.Topic), checkWord("Type", e.Type, "*"), check.Size("Payload", len(e.Payload), payload.MaxSize))
	err = errors.Join(err, label.Check("Labels", e.Labels))
	if e.ID != "" {
		// A dot would make the signed text, id.timestamp.payload, ambiguous.
		err = errors.Join(err, checkWord("ID", e.ID, "."))
	}
	if e.ContentType != "" {
		if _, _, bad := mime.ParseMediaType(e.ContentType); bad != nil || !httpguts.ValidHeaderFieldValue(e.ContentType) {
			err = errors.Join(err, fmt.Errorf("ContentType %.100q is not a media type", e.ContentType))
		}
	}
	return check.Invalid(errors.Join(err, check.OptionalName("ContentType", e.ContentType), check.OptionalName("OrderingKey", e.OrderingKey)))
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
