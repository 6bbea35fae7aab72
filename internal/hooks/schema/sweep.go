package schema

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Sweep removes a topic's oldest events, one commit at a time.
type Sweep struct {
	Tail
	// TrimTo is the last event to trim, and FreeTo the last trimmed one whose id is to be freed.
	TrimTo int64
	FreeTo int64
	// Moves says that the archive retains what is trimmed, but for the events up to ForgetTo, which is no later than Trimmed.
	Moves    bool
	ForgetTo int64
	// Revision is that of the tail. Set it after each commit.
	Revision int64

	unknown lossless.Unknown
	placed  int64 // the revision at which a cursor was last placed
	dedup   time.Duration
}

// NewSweep returns a sweep from the stored tail, with nothing to do yet. Its commits fail with
// [kv.ErrConflict] if a cursor has been placed since placed was read.
func NewSweep(tail, placed kv.Entry, dedup time.Duration) (Sweep, error) {
	start, unknown, err := kv.Decode[Tail](tail)
	return Sweep{Tail: start, Revision: tail.Revision(), unknown: unknown, placed: placed.Revision(), dedup: dedup}, err
}

// Pending reports whether the sweep has more to do.
func (s Sweep) Pending() bool {
	return s.Trimmed < s.TrimTo || s.Freed < s.FreeTo || s.Gone() < s.goneAfter(s.Trimmed)
}

// goneAfter is the last event that is retained nowhere, once those up to a number are trimmed.
func (s Sweep) goneAfter(trimmed int64) int64 {
	if !s.Moves {
		return trimmed
	}
	return max(s.Gone(), s.ForgetTo)
}

// Next reads the next events to go. It returns the write that removes them, and the sweep after
// that. Ids are freed first, so that the events that follow may need no second pass.
func (s Sweep) Next(ctx context.Context, log Log, now stamp.Time) (kv.Write, Sweep, error) {
	t := log.topic
	after := s
	var ops []kv.Op
	var err error
	if s.Freed < s.FreeTo {
		ops, err = after.freeIDs(ctx, log)
	} else if s.Trimmed < s.TrimTo {
		ops, err = after.trimEvents(ctx, log, now)
	}
	after.Moved = after.Trimmed - s.goneAfter(after.Trimmed)
	if err != nil {
		return kv.Write{}, s, err
	}
	if after.Freed > s.Freed {
		ops = append(ops, kv.DeleteSpan(kv.Span{Key: t.segmentKey(s.Freed), End: t.segmentKey(after.Freed + 1)}))
	}
	w := kv.Write{
		Verb:   "trim topic",
		Name:   t.Name,
		Guards: []kv.Guard{kv.Modified(t.key(tailKey), s.Revision), kv.Modified(t.key(placedKey), s.placed)},
		Ops:    append(ops, kv.Encode(t.key(tailKey), after.Tail, s.unknown)),
	}
	return w, after, nil
}

// trimEvents deletes payloads. One whose id must stay taken is emptied instead, as is every
// later one with a chosen id, so that one number says which are left.
func (s *Sweep) trimEvents(ctx context.Context, log Log, now stamp.Time) (ops []kv.Op, err error) {
	events, last, err := log.read(ctx, s.Trimmed+1, s.TrimTo, maxSegment)
	if err != nil {
		return nil, err
	}
	freeing := s.Freed == s.Trimmed
	for _, e := range events {
		if freeing && e.Chosen && e.TimeAt(now).Add(s.dedup) > now {
			s.Freed = e.Number - 1
			freeing = false
		}
		key := log.topic.payloadKey(e.ID)
		if e.Chosen && !freeing {
			ops = append(ops, kv.Op{Key: key})
		} else {
			ops = append(ops, kv.Delete(key))
		}
		s.Bytes = e.Offset + int64(e.Size)
	}
	s.Trimmed = last
	if freeing {
		s.Freed = last
	}
	return ops, nil
}

// freeIDs deletes the payloads that trimEvents emptied.
func (s *Sweep) freeIDs(ctx context.Context, log Log) (ops []kv.Op, err error) {
	events, last, err := log.read(ctx, s.Freed+1, s.FreeTo, maxSegment)
	for _, e := range events {
		if e.Chosen {
			ops = append(ops, kv.Delete(log.topic.payloadKey(e.ID)))
		}
	}
	s.Freed = last
	return ops, err
}
