package schema

import (
	"context"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// A Replay is a run of events to be sent again.
type Replay struct {
	Progress
	Last int64 `json:"last"`
	// Retry says that the events were given up, and are recorded nowhere else.
	Retry bool `json:"retry,omitempty"`
}

// Done reports whether every event of the replay is finished.
func (r *Replay) Done() bool { return r.Floor() >= r.Last }

// unfinished is the loss of what is left of the replay.
func (r *Replay) unfinished() Loss {
	if left := r.Unfinished(); r.Next > r.Last && len(left) > 0 {
		return LossOf(left, Skipped)
	}
	return Loss{First: r.Floor() + 1, Last: r.Last, Reason: Skipped}
}

// A StoredReplay is a replay as it was read.
type StoredReplay struct {
	Replay
	Key string
	// Corrupt says that the key does not decode. The replay then counts as done, so the next
	// save deletes it.
	Corrupt bool

	unknown lossless.Unknown
}

// ReplaysSpan is the replays that are waiting or under way, in the order in which to send them.
func (w Webhook) ReplaysSpan() kv.Span { return kv.Prefix(w.replaysDir()) }

// ReadReplay reads the replay with the given key, or the first if that is empty. It returns nil
// if there is none.
func (w Webhook) ReadReplay(ctx context.Context, reader *kv.Reader, key string) (*StoredReplay, error) {
	span := w.ReplaysSpan()
	if key != "" {
		span = kv.Span{Key: key}
	}
	page, err := reader.Page(ctx, span, 1, 0)
	if err != nil || len(page.Entries) == 0 {
		return nil, err
	}
	return new(DecodeReplay(page.Entries[0])), nil
}

// DecodeReplay reads a key in the [Webhook.ReplaysSpan].
func DecodeReplay(e kv.Entry) StoredReplay {
	replay, unknown, err := kv.Decode[Replay](e)
	if err != nil || !replay.valid() {
		return StoredReplay{Replay: Replay{Progress: Progress{Next: 1}}, Key: e.Key, Corrupt: true}
	}
	return StoredReplay{Replay: replay, Key: e.Key, unknown: unknown}
}

// Waits reports whether the replay has still to send an event.
func (r *Replay) Waits(number int64) bool { return number <= r.Last && !r.Finished(number) }

// putNewReplay stores a replay under a key that sorts by the revision at which it was asked for.
func (w Webhook) putNewReplay(revision int64, r Replay) kv.Op {
	key := numbered(numbered(w.replaysDir(), revision)+"-", r.Floor()+1) + "-" + kv.Nonce()
	return kv.Encode(key, r, nil)
}

// changeReplays is a write that also tells the webhook's leader to look at the replays.
func (w Webhook) changeReplays(h *Hook, guards []kv.Guard, ops []kv.Op) kv.Write {
	return kv.Write{
		Verb:   "store",
		Guards: append([]kv.Guard{w.alive(h)}, guards...),
		Ops:    append(ops, kv.Op{Key: w.key(nudgeKey)}),
	}
}

// AddReplay is the write that queues a replay. revision is one that the caller has just read.
func (w Webhook) AddReplay(h *Hook, revision, first, last int64) kv.Write {
	return w.changeReplays(h, nil, []kv.Op{w.putNewReplay(revision, Replay{Progress: Progress{Next: first}, Last: last})})
}

// CancelReplays returns the writes that drop replays, which were read from the
// [Webhook.ReplaysSpan]. What is left of a retry is given up again, which needs a sound cursor.
func (w Webhook) CancelReplays(h *Hook, c StoredCursor, replays []kv.Entry, now stamp.Time) ([]kv.Write, error) {
	var guards []kv.Guard
	var ops []kv.Op
	var losses []Loss
	for _, e := range replays {
		guards = append(guards, kv.Present(e.Key).Or(kv.ErrConflict))
		ops = append(ops, kv.Delete(e.Key))
		if replay := DecodeReplay(e); replay.Retry {
			loss := replay.unfinished()
			loss.Again = true
			losses = append(losses, loss)
		}
	}
	writes := []kv.Write{w.changeReplays(h, guards, ops)}
	if len(losses) == 0 {
		return writes, nil
	}
	if c.Err != nil {
		return nil, c.Err
	}
	writes = append(writes, w.giveUp(h, &c.Cursor, losses, now)...)
	return append(writes, w.putCursor(&c)), nil
}

// RetryLosses is the write that turns records of the [Webhook.LossesSpan] into replays, as far as
// their events are retained. It also returns how many events that is.
func (w Webhook) RetryLosses(h *Hook, records []kv.Entry, firstRetained, revision int64) (_ kv.Write, events int64) {
	var guards []kv.Guard
	var ops []kv.Op
	for _, e := range records {
		loss, unknown, corrupt := kv.Decode[Loss](e)
		retried, found := loss.Between(firstRetained, loss.Last)
		if corrupt != nil || !found {
			continue
		}
		events += retried.Count()
		guards = append(guards, kv.Modified(e.Key, e.Modified))
		ops = append(ops, w.putNewReplay(revision, retryOf(retried)))
		if trimmed, found := loss.Between(loss.First, firstRetained-1); found {
			ops = append(ops, kv.Encode(e.Key, trimmed, unknown))
		} else {
			ops = append(ops, kv.Delete(e.Key))
		}
	}
	return w.changeReplays(h, guards, ops), events
}

// retryOf is the replay of a loss. Events that are not a run are all held from the start, under no key.
func retryOf(l Loss) Replay {
	r := Replay{Progress: Progress{Next: l.First}, Last: l.Last, Retry: true}
	if len(l.Only) > 0 {
		r.Next = l.Last + 1
		r.Hold("", l.Only...)
	}
	return r
}

// RetryEvent returns the writes that take one event out of a record of the [Webhook.LossesSpan], which must have it,
// and queue its replay. If that leaves two runs, the second gets a record of its own, which needs a sound cursor.
func (w Webhook) RetryEvent(h *Hook, c StoredCursor, record kv.Entry, number, revision int64) ([]kv.Write, error) {
	loss, unknown, err := kv.Decode[Loss](record)
	if err != nil {
		return nil, err
	}
	before, hasBefore := loss.Between(loss.First, number-1)
	after, hasAfter := loss.Between(number+1, loss.Last)
	ops := []kv.Op{w.putNewReplay(revision, retryOf(Loss{First: number, Last: number}))}
	var writes []kv.Write
	switch {
	case hasBefore && hasAfter && c.Err != nil:
		return nil, c.Err
	case hasBefore && hasAfter:
		c.Losses++
		ops = append(ops, kv.Encode(record.Key, before, unknown), kv.Encode(w.LossSpan(c.Losses).Key, after, unknown))
		writes = append(writes, w.putCursor(&c))
	case hasBefore:
		ops = append(ops, kv.Encode(record.Key, before, unknown))
	case hasAfter:
		ops = append(ops, kv.Encode(record.Key, after, unknown))
	default:
		ops = append(ops, kv.Delete(record.Key))
	}
	return append(writes, w.changeReplays(h, []kv.Guard{kv.Modified(record.Key, record.Modified)}, ops)), nil
}
