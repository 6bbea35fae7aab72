package webhook

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// A sweep is what a review left to be removed, a batch at a time.
type sweep struct {
	tail
	unknown          lossless.Unknown
	revision, placed int64 // of the tail, and of the last placing of a cursor
	dedup            time.Duration
	trimTo, freeTo   int64
}

func (s sweep) pending() bool { return s.Trimmed < s.trimTo || s.Freed < s.freeTo }

// trim does one commit of the sweep. Ids are freed first, so that the events that
// follow may need no second pass.
func (k *keeper) trim(ctx context.Context) error {
	s, next := k.sweep, k.trimEvents
	if s.Freed < s.freeTo {
		next = k.freeIDs
	}
	ops, err := next(ctx, &s)
	if err != nil {
		return err
	}
	if s.Freed > k.sweep.Freed {
		ops = append(ops, kv.DeleteSpan(kv.Span{Key: k.batch(k.sweep.Freed), End: k.batch(s.Freed + 1)}))
	}
	err = k.commit(ctx, kv.Write{
		Verb: "trim topic", Name: k.name,
		Guards: []kv.Guard{kv.Modified(k.key(tailKey), s.revision), kv.Modified(k.key(placedKey), s.placed)},
		Ops:    append(ops, kv.Encode(k.key(tailKey), s.tail, s.unknown)),
	})
	s.revision = k.written
	k.sweep, k.ageDue = s, stamp.Earliest(k.ageDue, k.r.now().Add(time.Second)) // for the ids that it kept
	return err
}

// trimEvents deletes payloads. One whose id must stay taken is emptied instead, as
// is every later one with a chosen id, so that one number says which are left.
func (k *keeper) trimEvents(ctx context.Context, s *sweep) (ops []kv.Op, err error) {
	events, last, err := k.read(ctx, s.Trimmed+1, s.trimTo, maxBatch)
	if err != nil {
		return nil, err
	}
	freeing, now := s.Freed == s.Trimmed, k.r.now()
	for _, e := range events {
		op := kv.Delete(k.payload(e.ID))
		if e.Chosen && (!freeing || e.timeAt(now).Add(s.dedup) > now) {
			if op = (kv.Op{Key: op.Key}); freeing {
				s.Freed, freeing = e.number-1, false
			}
		}
		ops, s.Bytes = append(ops, op), e.offset+int64(e.Size)
	}
	if s.Trimmed = last; freeing {
		s.Freed = last
	}
	return ops, nil
}

// freeIDs deletes the payloads that trimEvents emptied.
func (k *keeper) freeIDs(ctx context.Context, s *sweep) (ops []kv.Op, err error) {
	events, last, err := k.read(ctx, s.Freed+1, s.freeTo, maxBatch)
	for _, e := range events {
		if e.Chosen {
			ops = append(ops, kv.Delete(k.payload(e.ID)))
		}
	}
	s.Freed = last
	return ops, err
}
