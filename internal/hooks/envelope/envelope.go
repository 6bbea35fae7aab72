// Package envelope is the body of a call that carries many events. docs/reference/calls.md describes it.
package envelope

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
)

// Type stands where a call of one event has that event's type. No event can have it.
const Type = "*"

// maxDepth keeps one deeply nested payload from making the envelope unreadable. Many parsers stop at 64 or 128 levels.
const maxDepth = 60

// An Event is one event of an envelope.
type Event struct {
	Head
	Payload []byte
}

// A Head is all of an event but its payload.
type Head struct {
	ID          string `json:"id"`
	Type        string `json:"type"`
	Number      int64  `json:"number"`
	OrderingKey string `json:"ordering_key,omitempty"`
	ContentType string `json:"content_type"`
	Traceparent string `json:"traceparent,omitempty"`
}

// What an envelope spends at most on itself, and on each event beside its texts and its payload.
const (
	Overhead      = len(`{"events":[]}`)
	eventOverhead = len(`{"id":"","type":"","number":9223372036854775807,"ordering_key":"","content_type":"","traceparent":"","data_base64":""},`)
)

// Size is at least what an event with a payload of so many bytes adds to an envelope.
func (h *Head) Size(payload int) int {
	size := eventOverhead + base64.StdEncoding.EncodedLen(payload)
	for _, text := range []string{h.ID, h.Type, h.OrderingKey, h.ContentType, h.Traceparent} {
		size += len(text)
		for _, c := range text {
			if c < ' ' || c == '"' || c == '\\' || c == '\u2028' || c == '\u2029' {
				size += len(`\u0000`)
			}
		}
	}
	return size
}

// Encode returns the envelope of some events. A payload that is JSON stands in it as it is.
func Encode(events []Event) []byte {
	size := Overhead
	for _, e := range events {
		size += e.Size(len(e.Payload))
	}
	body := append(make([]byte, 0, size), `{"events":[`...)
	for i, e := range events {
		if i > 0 {
			body = append(body, ',')
		}
		head := lossless.EncodeFlat(&e.Head, nil, e.Size(0))
		body = append(body, head[:len(head)-1]...)
		if isPlainJSON(e) {
			body = append(append(body, `,"data":`...), e.Payload...)
			body = append(body, '}')
		} else {
			body = base64.StdEncoding.AppendEncode(append(body, `,"data_base64":"`...), e.Payload)
			body = append(body, `"}`...)
		}
	}
	return append(body, "]}"...)
}

func isPlainJSON(e Event) bool {
	return strings.Contains(strings.ToLower(e.ContentType), "json") && json.Valid(e.Payload) && utf8.Valid(e.Payload) && check.DepthOf(e.Payload) <= maxDepth
}

// Decode returns the events of an envelope. A JSON payload has lost the white space around it.
func Decode(body []byte) ([]Event, error) {
	var envelope struct {
		Events []struct {
			Head
			Data  json.RawMessage `json:"data"`
			Bytes []byte          `json:"data_base64"`
		} `json:"events"`
	}
	if err := json.Unmarshal(body, &envelope); err != nil {
		return nil, fmt.Errorf("the envelope is malformed: %w", err)
	}
	events := make([]Event, len(envelope.Events))
	for i, e := range envelope.Events {
		if e.ID == "" {
			return nil, errors.New("the envelope has an event without an id")
		}
		events[i] = Event{Head: e.Head, Payload: e.Bytes}
		if e.Data != nil {
			events[i].Payload = e.Data
		}
	}
	return events, nil
}

// ID is the id of the call that carries some events of a topic. Two calls share it only if they have the same events.
func ID(topic string, events []Event) string {
	text := strconv.AppendQuote(nil, topic)
	for _, e := range events {
		text = strconv.AppendInt(append(text, ' '), e.Number, 10)
		text = append(append(text, ' '), e.ID...) // which has no space
	}
	sum := sha256.Sum256(text)
	return "call_" + hex.EncodeToString(sum[:16])
}
