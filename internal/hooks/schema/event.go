package schema

import (
	"cmp"
	"context"
	"strings"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/envelope"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// DefaultContentType is that of an event which names none.
const DefaultContentType = "application/json"

const (
	// maxSegment is how many events one commit numbers, or trims.
	maxSegment = 100
	// maxLatest is the most events that [Head.Latest] has.
	maxLatest = 4
)

// Metadata is all of an event but its payload.
type Metadata struct {
	Position    int       `json:"pos,omitempty"` // in its commit; only in the inbox
	ID          string    `json:"id,omitempty"`  // in the inbox, the key has it
	Type        string    `json:"type"`
	ContentType string    `json:"content_type,omitempty"`
	OrderingKey string    `json:"ordering_key,omitempty"`
	Labels      label.Set `json:"labels,omitempty"`
	Size        int       `json:"size"`             // as it is stored
	Whole       int       `json:"whole,omitempty"`  // the size as it is sent, if that is another
	Chosen      bool      `json:"chosen,omitempty"` // the publisher chose the id
	Trace       string    `json:"trace,omitempty"`  // added by the commit
}

// A Segment is the events that were numbered together. Its key has the number of the last, so
// a range that starts at any number starts with that event's segment.
type Segment struct {
	First  int64      `json:"first"`
	Offset int64      `json:"offset"` // the bytes of all earlier payloads
	Time   stamp.Time `json:"time"`
	Events []Metadata `json:"events"`
	// Clock is what the leader's own clock said, if that was far behind Time, which never
	// goes back. Either that clock was wrong, or an earlier leader's.
	Clock stamp.Time `json:"clock,omitempty"`
}

// between returns the segment's events from one number to another, both included.
func (s Segment) between(from, to int64) (events []Event) {
	offset := s.Offset
	for i, metadata := range s.Events {
		if n := s.First + int64(i); from <= n && n <= to {
			events = append(events, Event{Metadata: metadata, Number: n, Offset: offset, time: s.Time, clock: s.Clock})
		}
		offset += int64(metadata.Size)
	}
	return events
}

// An Event is one event of a segment.
type Event struct {
	Metadata
	Number int64
	Offset int64 // the bytes of all earlier payloads

	time  stamp.Time
	clock stamp.Time
}

// TimeAt is when the event got its number, as far as a reader at the given time can tell.
func (e Event) TimeAt(now stamp.Time) stamp.Time {
	if e.clock != 0 && e.time.FarAfter(now) {
		return e.clock
	}
	return e.time
}

// Head describes the event in a call of many.
func (e *Event) Head() envelope.Head {
	parent, _, _ := strings.Cut(e.Trace, " ")
	return envelope.Head{
		ID:          e.ID,
		Type:        e.Type,
		Number:      e.Number,
		OrderingKey: e.OrderingKey,
		ContentType: cmp.Or(e.ContentType, DefaultContentType),
		Traceparent: parent,
	}
}

// CallSize is at least what the event adds to the body of a call of many.
func (e *Event) CallSize() int64 {
	head := e.Head()
	return int64(head.Size(cmp.Or(e.Whole, e.Size)) + envelope.Overhead)
}

// A Message is an event with its payload.
type Message struct {
	Event
	Payload []byte
	// Revision is that of the commit that published it, if its payload was read.
	Revision int64
	Gone     bool // it was trimmed, or is damaged
	Filtered bool // its type is not wanted, so the payload was not read
	// Damage says why its payload cannot be opened, if it is gone for that.
	Damage string
	// EncryptedBy is the key of its payload, once that has been opened.
	EncryptedBy *payload.DataKey
}

// IsDeleted reports whether a person has deleted the event. It keeps its number.
func (m *Message) IsDeleted() bool { return string(m.Payload) == payload.Deleted }

// Open gives the message its payload as it was published.
func (m *Message) Open(ctx context.Context, k *payload.Keeper) error {
	o := k.AnyOpener(ctx) // a topic can have had another tenant
	m.Payload = o.Value(m.Payload)
	m.EncryptedBy = o.Key
	return o.Err
}

// A Head is where a log ends.
type Head struct {
	Last  int64      `json:"last"`
	Bytes int64      `json:"bytes"`
	Time  stamp.Time `json:"time"` // of the last segment; no later one is earlier
	// Latest is a copy of the last segment, if that is small. It spares a webhook that keeps
	// up one of its two reads.
	Latest Segment `json:"latest,omitzero"`
}

// DecodeHead reads a topic's head. One that is absent or corrupt is zero.
func DecodeHead(e kv.Entry) (Head, error) {
	head, _, err := kv.Decode[Head](e)
	return head, err
}

// A Tail is where a log begins.
type Tail struct {
	// Trimmed is the last event that has left etcd, and Bytes the payloads up to it.
	Trimmed int64 `json:"trimmed"`
	Bytes   int64 `json:"bytes"`
	// Freed is the last event whose id is free again. Those from there to Trimmed keep an
	// empty payload, if their id was chosen, and their place in a segment.
	Freed int64 `json:"freed"`
	// Moved is how many of the events up to Trimmed are retained in the archive.
	Moved int64 `json:"moved,omitempty"`
}

// Gone is the last event that is retained nowhere.
func (t Tail) Gone() int64 { return t.Trimmed - t.Moved }
