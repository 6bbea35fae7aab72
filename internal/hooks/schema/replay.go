package schema

import (
	"context"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Replay is a run of events to be sent again.
type Replay struct {
	Progress
	Last int64 `json:"last"`
	// Retry says that the events were given up, and are recorded nowhere else.
	Retry bool `json:"retry,omitempty"`
	// GivenUp is when that was. If the webhook's Types have been edited since, an event that they do not take goes back on record.
	GivenUp stamp.Time `json:"given_up,omitempty"`
}

// Done reports whether every event of the replay is finished.
func (r *Replay) Done() bool { return r.Floor() >= r.Last }

// BacksOffUntil returns when the first retry is due, if all its calls wait for one. Otherwise it returns zero.
func (p *Progress) BacksOffUntil() (due stamp.Time) {
	for _, open := range p.Open {
		if open.Failures == 0 {
			return 0
		}
		due = stamp.Earliest(due, open.Due)
	}
	return due
}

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

// ReplaysInTurn is how many replays can be failing before they hold back the rest. A receiver that is down
// should not get a call for each.
const ReplaysInTurn = 32

// ReadReplays reads the replay with the given key, or the first few if that is empty.
func (w Webhook) ReadReplays(ctx context.Context, reader *kv.Reader, key string) (replays []StoredReplay, _ error) {
	span := w.ReplaysSpan()
	if key != "" {
		span = kv.Span{Key: key}
	}
	page, err := reader.Page(ctx, span, ReplaysInTurn, 0)
	for _, e := range page.Entries {
		replays = append(replays, DecodeReplay(e))
	}
	return replays, err
}

// DecodeReplay reads a key in the [Webhook.ReplaysSpan].
func DecodeReplay(e kv.Entry) StoredReplay {
	replay, unknown, err := kv.Decode[Replay](e)
	if err != nil || !replay.valid() {
		return StoredReplay{Replay: Replay{Progress: Progress{Next: 1}}, Key: e.Key, Corrupt: true}
	}
	return StoredReplay{Replay: replay, Key: e.Key, unknown: unknown}
}

// changeReplays is a write that also tells the webhook's leader to look at the replays.
func (w Webhook) changeReplays(h *Hook, guards []kv.Guard, ops []kv.Op) kv.Write {
	return kv.Write{
		Verb:   "store",
		Guards: append([]kv.Guard{w.alive(h)}, guards...),
		Ops:    append(ops, kv.Op{Key: w.key(nudgeKey)}),
	}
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
