package schema

import (
	"cmp"
	"context"
	"slices"

	"github.com/tenure/tenure/internal/kv"
)

// An event is either on record as given up, or waits to be sent, and never both. So whatever sends it again takes it off the record.

// A ReplayBasis is what new replays are made from.
type ReplayBasis struct {
	Hook  Hook
	Topic TopicState
	// Turn places them among the others. It is a revision that the caller has just read, or zero to go first.
	Turn int64
}

func (w Webhook) putNewReplay(turn int64, r Replay) kv.Op {
	key := numbered(numbered(w.replaysDir(), turn)+"-", r.Floor()+1) + "-" + kv.Nonce()
	return kv.Encode(key, r, nil)
}

// A Part is some events to send again. If they were given up, Record has them, and perhaps others.
type Part struct {
	First, Last int64
	Record      kv.Entry
}

// PartsOf splits a range of events by the records of the [Webhook.LossesSpan] that have any of them.
func PartsOf(first, last int64, records []kv.Entry) (parts []Part) {
	var givenUp []Loss
	for _, e := range records {
		loss, _ := DecodeLoss(e) // a corrupt one has no events
		if inside, found := loss.Between(first, last); found {
			parts = append(parts, Part{First: inside.First, Last: inside.Last, Record: e})
			givenUp = append(givenUp, inside.Runs()...)
		}
	}
	slices.SortFunc(givenUp, func(a, b Loss) int { return cmp.Compare(a.First, b.First) })
	next := first
	for _, run := range append(givenUp, Loss{First: last + 1}) {
		if next < run.First {
			parts = append(parts, Part{First: next, Last: run.First - 1})
		}
		next = max(next, run.Last+1)
	}
	slices.SortFunc(parts, func(a, b Part) int { return cmp.Compare(a.First, b.First) })
	return parts
}

// AddReplays returns the writes that queue a replay for each part, and take its events off the record. If that leaves
// a record with two runs, the second gets a record of its own, which needs a sound cursor.
func (w Webhook) AddReplays(b *ReplayBasis, c StoredCursor, parts []Part) ([]kv.Write, error) {
	var guards []kv.Guard
	var ops []kv.Op
	records := c.Losses
	first := parts[0].First
	for _, part := range parts {
		first = min(first, part.First)
		replay := Replay{Progress: Progress{Next: part.First}, Last: part.Last}
		if part.Record.Exists() {
			taken, rest := w.cutLoss(&c.Cursor, part)
			replay = retryOf(taken)
			guards = append(guards, kv.Modified(part.Record.Key, part.Record.Modified))
			ops = append(ops, rest...)
		}
		ops = append(ops, w.putNewReplay(b.Turn, replay))
	}
	writes := []kv.Write{w.changeReplays(&b.Hook, guards, ops), b.Topic.placeCursor(first)}
	if c.Losses == records {
		return writes, nil
	}
	return append(writes, w.putCursor(&c)), c.Err
}

// cutLoss returns a part's events, and the operations that leave its record with the rest.
func (w Webhook) cutLoss(c *Cursor, part Part) (taken Loss, ops []kv.Op) {
	key := part.Record.Key
	loss, unknown, _ := kv.Decode[Loss](part.Record) // the part was made from it
	taken, _ = loss.Between(part.First, part.Last)
	before, hasBefore := loss.Between(loss.First, part.First-1)
	after, hasAfter := loss.Between(part.Last+1, loss.Last)
	switch {
	case hasBefore && hasAfter:
		c.Losses++
		return taken, []kv.Op{kv.Encode(key, before, unknown), kv.Encode(w.LossSpan(c.Losses).Key, after, unknown)}
	case hasBefore:
		return taken, []kv.Op{kv.Encode(key, before, unknown)}
	case hasAfter:
		return taken, []kv.Op{kv.Encode(key, after, unknown)}
	}
	return taken, []kv.Op{kv.Delete(key)}
}

// retryOf is the replay of a loss. Events that are not a run are all held from the start, under no key.
func retryOf(l Loss) Replay {
	r := Replay{Progress: Progress{Next: l.First}, Last: l.Last, Retry: true}
	if l.Reason != Filtered {
		r.GivenUp = l.Time
	}
	if len(l.Only) > 0 {
		r.Next = l.Last + 1
		r.Hold("", l.Only...)
	}
	return r
}

// ForgetLosses returns the writes, if any are needed, that take the events from first on off some records.
func (w Webhook) ForgetLosses(c StoredCursor, records []kv.Entry, first int64) []kv.Write {
	forget := kv.Write{Verb: "take events off the record"}
	for _, e := range records {
		loss, _ := DecodeLoss(e) // a corrupt one has no events
		if _, found := loss.Between(first, loss.Last); !found {
			continue
		}
		taken, ops := w.cutLoss(&c.Cursor, Part{First: first, Last: loss.Last, Record: e})
		c.Recovered += taken.Count()
		forget.Guards = append(forget.Guards, kv.Modified(e.Key, e.Modified))
		forget.Ops = append(forget.Ops, ops...)
	}
	if forget.Ops == nil {
		return nil
	}
	return []kv.Write{forget, w.putCursor(&c)}
}

// ReadFirstOwed returns the first event after trimmed that the webhook needs behind its cursor, or zero. That is an event
// of a replay, or one that has used up its attempts although nobody has set a limit on those.
func (w Webhook) ReadFirstOwed(ctx context.Context, reader *kv.Reader, h *Hook, trimmed int64) (first int64, _ error) {
	spans := []kv.Span{w.ReplaysSpan()}
	if h.MaxAttempts == 0 && h.MaxAge == 0 {
		spans = append(spans, w.LossesSpan())
	}
	found, _, err := reader.Read(ctx, spans...)
	if err != nil {
		return 0, err
	}
	owe := func(l Loss) {
		if retained, some := l.Between(trimmed+1, l.Last); some {
			first = min(cmp.Or(first, retained.First), retained.First)
		}
	}
	for _, e := range found[0] {
		owe(new(DecodeReplay(e)).unfinished())
	}
	for _, e := range slices.Concat(found[1:]...) {
		if loss, _ := DecodeLoss(e); loss.Reason == Exhausted || loss.Reason == Skipped && loss.Again { // or its retry was cancelled
			owe(loss)
		}
	}
	return first, nil
}
