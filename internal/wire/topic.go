package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/webhook"
)

// TopicSpec is a topic's settings.
type TopicSpec struct {
	Name      string   `json:"name"`
	Retention Duration `json:"retention,omitempty"`
	MaxEvents int64    `json:"max_events,omitempty"`
	MaxBytes  int64    `json:"max_bytes,omitempty"`
	Dedup     Duration `json:"dedup,omitempty"`
}

// Config converts them.
func (t TopicSpec) Config() webhook.TopicConfig {
	return webhook.TopicConfig{
		Retention: time.Duration(t.Retention),
		MaxEvents: t.MaxEvents,
		MaxBytes:  t.MaxBytes,
		Dedup:     time.Duration(t.Dedup),
	}
}

// A Topic is one as it stands.
type Topic struct {
	TopicSpec
	Incarnation int64  `json:"incarnation"`
	First       int64  `json:"first"`
	Last        int64  `json:"last"`
	Bytes       int64  `json:"bytes"`
	Pending     int64  `json:"pending"`
	Full        bool   `json:"full"`
	Corrupt     string `json:"corrupt,omitempty"`
}

// TopicOf converts a topic, and the error of one that is corrupt.
func TopicOf(t webhook.TopicInfo, corrupt error) Topic {
	c := t.Config
	return Topic{
		TopicSpec: TopicSpec{
			Name:      t.Name,
			Retention: Duration(c.Retention),
			MaxEvents: c.MaxEvents,
			MaxBytes:  c.MaxBytes,
			Dedup:     Duration(c.Dedup),
		},
		Incarnation: t.Incarnation,
		First:       t.First,
		Last:        t.Last,
		Bytes:       t.Bytes,
		Pending:     t.Pending,
		Full:        t.Full,
		Corrupt:     problem(corrupt),
	}
}

// Topics reads the topics as it goes.
func Topics(ctx context.Context, r *webhook.Registry) iter.Seq2[Topic, error] {
	return Map(r.TopicInfos(ctx), TopicOf)
}

// A NewEvent is an event to publish. Its payload is Data if it is JSON, and
// otherwise Bytes.
type NewEvent struct {
	Topic       string          `json:"topic"`
	Type        string          `json:"type"`
	ID          string          `json:"id"`
	OrderingKey string          `json:"ordering_key,omitempty"`
	ContentType string          `json:"content_type,omitempty"`
	Data        json.RawMessage `json:"data,omitempty"`
	Bytes       []byte          `json:"data_base64,omitempty"`
}

// Event converts it.
func (e NewEvent) Event() (webhook.Event, error) {
	event := webhook.Event{Topic: e.Topic, Type: e.Type, ID: e.ID, OrderingKey: e.OrderingKey, ContentType: e.ContentType, Payload: e.Data}
	switch {
	case e.Data != nil && e.Bytes != nil:
		return event, check.Refuse("the event has both data and data_base64")
	case e.Bytes != nil:
		event.Payload = e.Bytes
	case e.Data == nil:
		event.Payload = []byte("{}")
	}
	return event, nil
}

// An Event is a retained one. Until it has a number, that is zero, and it has no time.
type Event struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time,omitzero"`
	NewEvent
}

// EventOf converts an event.
func EventOf(e webhook.EventInfo, _ error) Event {
	event := Event{Number: e.Number, Time: e.Time, NewEvent: NewEvent{
		Topic:       e.Topic,
		Type:        e.Type,
		ID:          e.ID,
		OrderingKey: e.OrderingKey,
		ContentType: e.ContentType,
		Data:        e.Payload,
		Bytes:       nil,
	}}
	if !isShowable(e.Payload) || !utf8.Valid(e.Payload) {
		event.Data = nil
		event.Bytes = e.Payload
	}
	return event
}

// ParsePublish reads the arguments of a job of the kind "publish".
func ParsePublish(args json.RawMessage) (event webhook.Event, _ error) {
	var p struct {
		Topic       string          `json:"topic"`
		Type        string          `json:"type"`
		Data        json.RawMessage `json:"data"`
		OrderingKey string          `json:"ordering_key"`
	}
	err := lossless.UnmarshalStrict(args, &p)
	if err == nil {
		event, _ = NewEvent{Topic: p.Topic, Type: p.Type, OrderingKey: p.OrderingKey, Data: p.Data}.Event() // it has only one payload
		err = event.Validate()
	}
	if err != nil {
		return event, fmt.Errorf(`the arguments must be {"topic": …, "type": …, "data": …}: %w`, err)
	}
	return event, nil
}
