package webhook

import (
	"cmp"
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

const (
	maxBatch  = 100 // the events that one commit numbers or trims
	maxLatest = 4   // see [head]
)

// An envelope is all of an event but its payload.
type envelope struct {
	Position    int    `json:"pos,omitempty"` // in its commit; only in the inbox
	ID          string `json:"id,omitempty"`  // in the inbox, the key has it
	Type        string `json:"type"`
	ContentType string `json:"content_type,omitempty"`
	Size        int    `json:"size"`
	Chosen      bool   `json:"chosen,omitempty"` // the publisher chose the id
	Trace       string `json:"trace,omitempty"`  // added by the commit
}

// A batch is the events that were numbered together. Its key has the number of
// the last, so a range that starts at any number starts with that event's batch.
type batch struct {
	First  int64      `json:"first"`
	Offset int64      `json:"offset"` // the bytes of all earlier payloads
	Time   stamp.Time `json:"time"`
	Events []envelope `json:"events"`
	// Clock is what the leader's own clock said, if that was far behind Time, which never
	// goes back. Either that clock was wrong, or an earlier leader's.
	Clock stamp.Time `json:"clock,omitempty"`
}

func (b batch) between(from, to int64) (events []logged) {
	for i, env := range b.Events {
		if n := b.First + int64(i); from <= n && n <= to {
			events = append(events, logged{envelope: env, number: n, offset: b.Offset, time: b.Time, clock: b.Clock})
		}
		b.Offset += int64(env.Size)
	}
	return events
}

// A head is where a log ends.
type head struct {
	Last  int64      `json:"last"`
	Bytes int64      `json:"bytes"`
	Time  stamp.Time `json:"time"` // of the last batch; no later one is earlier
	// Latest is a copy of the last batch, if that is small. It spares a webhook that
	// keeps up one of its two reads.
	Latest batch `json:"latest,omitzero"`
}

// A tail is where a log begins.
type tail struct {
	// Trimmed is the last event that is gone, and Bytes the payloads up to it.
	Trimmed int64 `json:"trimmed"`
	Bytes   int64 `json:"bytes"`
	// Freed is the last event whose id is free again. Those from there to Trimmed
	// keep an empty payload, if their id was chosen, and their place in a batch.
	Freed int64 `json:"freed"`
}

// A logged is one event of a batch.
type logged struct {
	envelope
	number, offset int64
	time, clock    stamp.Time
}

// timeAt is when the event got its number, as far as a reader at the given time can tell.
func (e logged) timeAt(now stamp.Time) stamp.Time {
	if e.clock != 0 && e.time.FarAfter(now) {
		return e.clock
	}
	return e.time
}

// batches is a span that starts with the batch of one event, and includes that of another.
func (t TopicRef) batches(from, to int64) kv.Span {
	return kv.Span{Key: t.batch(from), End: t.batch(to + maxBatch)}
}

// read returns the events from one number to another, both included, but at most
// limit numbers. It leaves out those that are gone or corrupt.
func (t TopicRef) read(ctx context.Context, from, to int64, limit int) (events []logged, upTo int64, err error) {
	to = min(to, from+int64(limit)-1)
	page, err := t.r.db.Reader().Page(ctx, t.batches(from, to), limit, 0)
	for _, e := range page.Entries {
		b, _, corrupt := kv.Decode[batch](e)
		if corrupt != nil {
			t.r.db.Process().Log.Error("corrupt events left out", zap.Error(corrupt))
		}
		events = append(events, b.between(from, to)...)
	}
	return events, to, err
}

// search returns the number of the first event from lo to hi that has reached a
// point, or hi+1. All that follow such an event must have reached it too.
func (t TopicRef) search(ctx context.Context, lo, hi int64, reached func(logged) bool) (int64, error) {
	for lo <= hi {
		mid := lo + (hi-lo)/2
		events, _, err := t.read(ctx, mid, mid, 1)
		if err != nil {
			return 0, err
		}
		if len(events) > 0 && reached(events[0]) {
			hi = mid - 1
		} else {
			lo = mid + 1
		}
	}
	return lo, nil
}

// A message is an event with its payload.
type message struct {
	logged
	payload []byte
	gone    bool // it was trimmed, or is damaged
	passed  bool // the filter leaves it out
}

// What one call of fetch reads, at most.
const (
	fetchEvents = 127
	fetchBytes  = 1 << 20
)

// fetch returns a message for each of the first numbers from one to another, at
// least one, and the last number that is trimmed. Only messages whose type is
// wanted have a payload.
func (t TopicRef) fetch(ctx context.Context, from, to int64, wanted patterns, latest batch) (messages []message, trimmed int64, err error) {
	events := latest.between(from, to)
	if int64(len(events)) <= to-from {
		if events, to, err = t.read(ctx, from, to, fetchEvents); err != nil {
			return nil, 0, err
		}
	}
	messages = make([]message, to-from+1)
	for i := range messages {
		messages[i].number, messages[i].gone = from+int64(i), true
	}
	keys, size := []string{t.key(tailKey)}, 0
	for _, e := range events {
		if size > fetchBytes {
			messages = messages[:e.number-from]
			break
		}
		m := &messages[e.number-from]
		if *m = (message{logged: e, passed: !wanted.matches(e.Type)}); !m.passed {
			keys, size = append(keys, t.payload(e.ID)), size+e.Size
		}
	}
	// The tail is read with the payloads. Behind it, a payload's key may be empty,
	// or another event's.
	found, _, err := t.r.db.Reader().GetAll(ctx, keys...)
	if err != nil {
		return nil, 0, err
	}
	start, _, _ := kv.Decode[tail](found[0])
	for i := range messages {
		if m := &messages[i]; !m.gone && !m.passed {
			found = found[1:]
			m.payload, m.gone = found[0].Value, m.number <= start.Trimmed || !found[0].Exists()
		}
	}
	return messages, start.Trimmed, nil
}

// A waiting is an event in the inbox.
type waiting struct {
	envelope
	key      string
	revision int64
}

// inCommitOrder decodes an inbox. A corrupt entry keeps its id and so its payload,
// and only loses its type.
func (t TopicRef) inCommitOrder(inbox []kv.Entry) []waiting {
	events, dir := make([]waiting, len(inbox)), t.key(inboxDir)
	for i, e := range inbox {
		env, _, corrupt := kv.Decode[envelope](e)
		if corrupt != nil {
			t.r.db.Process().Log.Error("an event has lost its type", zap.Error(corrupt))
		}
		env.ID, _ = kv.Name(e.Key, dir)
		events[i] = waiting{env, e.Key, e.Created}
	}
	slices.SortFunc(events, func(a, b waiting) int {
		return cmp.Or(cmp.Compare(a.revision, b.revision), cmp.Compare(a.Position, b.Position), cmp.Compare(a.ID, b.ID))
	})
	return events
}
