package deliver

import (
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
)

const (
	// maxHeldBytes bounds what a buffer keeps of events that are held. The others are fetched again.
	maxHeldBytes = 2 << 20
	// messageBytes is about what a message takes in memory, beside its payload.
	messageBytes = 256

	// A track prefetches when prefetchAt events are left of its last fetch, if that was made
	// within prefetchIfWithin: the backlog is then going fast.
	prefetchAt       = schema.FetchEvents / 2
	prefetchIfWithin = 250 * time.Millisecond
)

// A buffer is the events of a track that have been fetched, and not yet called. The zero value is empty.
type buffer struct {
	messages map[int64]schema.Message
	bytes    int

	// The last fetch of new events. readTo is zero once the next has been asked for.
	readTo int64
	readAt time.Duration
}

func (b *buffer) add(m schema.Message) {
	if b.messages == nil {
		b.messages = map[int64]schema.Message{}
	}
	if _, has := b.messages[m.Number]; !has {
		b.bytes += messageBytes + len(m.Payload)
		b.messages[m.Number] = m
	}
}

func (b *buffer) drop(number int64) {
	if m, has := b.messages[number]; has {
		b.bytes -= messageBytes + len(m.Payload)
		delete(b.messages, number)
	}
}

func (b *buffer) dropUpTo(floor int64) {
	for number := range b.messages {
		if number <= floor {
			b.drop(number)
		}
	}
}

// EventDeleted has all that waits for a call fetched again, since one of those may be the event.
func (d *Deliverer) EventDeleted() {
	for _, t := range []*track{d.main, d.replays.track} {
		if t != nil {
			t.buffer = buffer{}
		}
	}
}

// toPrefetch returns the events that will soon be asked for, once, or else zero.
func (t *track) toPrefetch(end int64, now Time) Range {
	b := &t.buffer
	next := Range{From: b.readTo + 1, To: min(t.last, end)}
	if b.readTo == 0 || next.From-t.Next > prefetchAt || next.From > next.To || now.Elapsed-b.readAt >= prefetchIfWithin {
		return Range{}
	}
	b.readTo = 0
	return next
}

// fetchNew asks for the next event of the run, and those after it.
func (t *track) fetchNew(end int64) Fetch {
	return Fetch{Range: Range{From: t.Next, To: min(t.last, end)}, track: t}
}

// fetchAgain asks for the first of some events that are open or held, and those of the rest that are near it.
func (t *track) fetchAgain(events schema.Numbers) Fetch {
	near, _ := events.Cut(events[0] + schema.FetchEvents - 1)
	return Fetch{Range: Range{From: near[0], To: near[len(near)-1]}, track: t, only: near}
}

// NotFetched takes in that the archive, the blobs or the key were lacking for a [Fetch], and reports whether that newly blocks the leader. A replay waits by
// itself, and holds up no other call, unless only another process could ever do it.
func (d *Deliverer) NotFetched(f Fetch, reason string, canEver bool, now Time) (newlyBlocked bool) {
	t := f.track
	if t != d.main {
		t.failedFetches++
		t.fetchAt = now.Elapsed + d.cfg.Backoff(t.failedFetches, time.Second, 30*time.Second)
	}
	return (t == d.main || !canEver) && d.callBlocked(reason, now)
}

// Fetched takes in the answer to a [Fetch].
func (d *Deliverer) Fetched(f Fetch, result schema.Fetched, now Time) {
	t := f.track
	t.failedFetches = 0
	for _, m := range result.Messages {
		if f.only == nil || f.only.Has(m.Number) {
			t.buffer.add(m)
		}
	}
	if f.only == nil {
		t.buffer.readTo = f.From + int64(len(result.Messages)) - 1
		t.buffer.readAt = now.Elapsed
	}
	d.lose(t, t.raiseFloor(min(result.Trimmed, t.last), schema.Expired)...)
}
