package kv

import (
	"context"
	"errors"
	"slices"
)

// An Outcome is what became of one write of [Committer.CommitEach].
type Outcome uint8

// The outcomes. Each converts to the store.Outcome of its number.
const (
	NotApplied Outcome = iota
	Applied
	Existed // it failed with ErrExists
	Unknown
)

// CommitEach applies independent writes in order, many to a commit. It passes
// over those that fail with [ErrExists], and stops at any other failure. If any
// write is malformed it applies none.
func (c *Committer) CommitEach(ctx context.Context, writes []Write) ([]Outcome, error) {
	outcomes := make([]Outcome, len(writes))
	made, err := makeDrafts(ctx, writes)
	if err != nil {
		return outcomes, err
	}
	for start := 0; start < len(writes); {
		end := start + Fit(made[start:], 0)
		if err := c.commitChunk(ctx, writes[start:end], outcomes[start:end]); err != nil {
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				refusal.Index += start
			}
			return outcomes, err
		}
		start = end
	}
	return outcomes, nil
}

func (c *Committer) commitChunk(ctx context.Context, run []Write, outcomes []Outcome) error {
	for {
		writes := make([]Write, 0, len(run))
		places := make([]int, 0, len(run))
		for i, w := range run {
			if outcomes[i] != Existed {
				writes = append(writes, w)
				places = append(places, i)
			}
		}
		if len(writes) == 0 {
			return nil
		}
		_, err := c.Commit(ctx, writes...)
		outcome := NotApplied
		switch refusal, refused := errors.AsType[*Refusal](err); {
		case refused && len(refusal.Existing) > 0:
			for _, i := range refusal.Existing {
				outcomes[places[i]] = Existed
			}
			continue
		case refused:
			refusal.Index = places[refusal.Index]
		case err == nil:
			outcome = Applied
		case errors.Is(err, ErrUnknown):
			outcome = Unknown
		}
		for _, i := range places {
			outcomes[i] = outcome
		}
		return err
	}
}

// Fit returns how many of the first writes, at least one, can share a commit on
// a stock etcd with spare further guards and operations. It stops before a write
// that puts a key which an earlier one writes.
func Fit(writes []Write, spare int) int {
	if len(writes) == 1 {
		return 1
	}
	var guards []*condition
	var guarded, written spans
	ops := 0
	size := 0
	for n, w := range writes {
		for i := range w.guards() {
			g := w.guard(i)
			if !guarded.add(g.Span) || !slices.ContainsFunc(guards, func(have *condition) bool { return have.Key == g.Key && *have == g.condition }) {
				guards = append(guards, &g.condition)
				if g.Seed != "" {
					ops++
				}
			}
		}
		ops += len(w.Ops)
		size += w.size()
		clash := slices.ContainsFunc(w.Ops, func(op Op) bool { return !op.remove && written.overlaps(op.span()) })
		// The margin in width lets a few such commits share one request.
		if n > 0 && (clash || max(len(guards), ops)+spare > stockTxnOps-16 || size > stockRequestBytes*2/3) {
			return n
		}
		for _, op := range w.Ops {
			written.add(op.span())
		}
	}
	return len(writes)
}
