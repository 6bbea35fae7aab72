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
	e := page.Entries[0]
	replay, unknown, err := kv.Decode[Replay](e)
	if err != nil || !replay.valid() {
		return &StoredReplay{Replay: Replay{Progress: Progress{Next: 1}}, Key: e.Key, Corrupt: true}, nil
	}
	return &StoredReplay{Replay: replay, Key: e.Key, unknown: unknown}, nil
}

// putNewReplay stores a replay under a key that sorts by the revision at which it was asked for.
func (w Webhook) putNewReplay(revision, first, last int64, retry bool) kv.Op {
	key := numbered(numbered(w.replaysDir(), revision)+"-", first) + "-" + kv.Nonce()
	return kv.Encode(key, Replay{Progress: Progress{Next: first}, Last: last, Retry: retry}, nil)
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
	return w.changeReplays(h, nil, []kv.Op{w.putNewReplay(revision, first, last, false)})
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
		if replay, _, _ := kv.Decode[Replay](e); replay.Retry {
			losses = append(losses, Loss{First: replay.Floor() + 1, Last: replay.Last, Reason: Skipped})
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
		first := max(loss.First, firstRetained)
		if corrupt != nil || first > loss.Last {
			continue
		}
		events += loss.Last - first + 1
		guards = append(guards, kv.Modified(e.Key, e.Modified))
		ops = append(ops, w.putNewReplay(revision, first, loss.Last, true))
		if first == loss.First {
			ops = append(ops, kv.Delete(e.Key))
		} else {
			loss.Last = first - 1
			ops = append(ops, kv.Encode(e.Key, loss, unknown))
		}
	}
	return w.changeReplays(h, guards, ops), events
}
