package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/kv"
)

// maxReplays is how many replays of a webhook may be waiting.
const maxReplays = 10_000

// A replay is a run of events to be sent again.
type replay struct {
	progress
	Last int64 `json:"last"`
	// Retry says that the events were given up, and are recorded nowhere else.
	Retry bool `json:"retry,omitempty"`
}

// queue is the put of a replay. Replays are sent in the order of their keys: that
// of the revisions at which they were asked for.
func (w Ref) queue(revision, first, last int64, retry bool) kv.Op {
	key := numbered(numbered(w.replaysDir(), revision)+"-", first) + "-" + kv.Nonce()
	return kv.Encode(key, replay{progress{Next: first}, last, retry}, nil)
}

// nudge commits a change to the replays, and tells the leader.
func (w Ref) nudge(ctx context.Context, h hook, change kv.Write, with ...kv.Write) error {
	change.Verb = "store"
	change.Guards = append([]kv.Guard{w.alive(h)}, change.Guards...)
	change.Ops = append(change.Ops, kv.Op{Key: w.key(nudgeKey)})
	_, err := w.r.db.Committer().Commit(ctx, append([]kv.Write{change}, with...)...)
	return err
}

// replayable reads what a new replay needs, and fails if too many are waiting.
func (w Ref) replayable(ctx context.Context) (h hook, e extent, revision int64, err error) {
	if h, err = w.read(ctx); err != nil {
		return h, e, 0, err
	}
	e, err = w.r.Topic(h.Topic).extent(ctx)
	if err != nil {
		return h, e, 0, err
	}
	queued, err := w.r.db.Reader().Page(ctx, kv.Prefix(w.replaysDir()), 1, 0)
	return h, e, queued.Revision, errors.Join(err, check.Between("the number of replays waiting", queued.Count, 0, maxReplays-1))
}

// Replay sends the events from one number to another again, both included, without
// moving the cursor. They must be retained. They go beside the webhook's other
// calls, with the same ids, under the same filter and limits. A replay does not
// hold its topic back: what is trimmed first is given up.
func (w Ref) Replay(ctx context.Context, first, last int64) error {
	h, e, revision, err := w.replayable(ctx)
	switch {
	case err != nil:
	case last < first:
		err = check.Invalid(fmt.Errorf("the range runs backwards, from %d to %d", first, last))
	default:
		if err = cmp.Or(e.holds(first, e.end()), e.holds(last, e.end())); err == nil {
			err = w.nudge(ctx, h, kv.Write{Ops: []kv.Op{w.queue(revision, first, last, false)}})
		}
	}
	return w.wrap("replay to", err)
}

// CancelReplays drops the replays that are waiting or under way. What is left of those
// from [Ref.RetryGivenUp] is given up again. It works in batches, so it can fail
// part-way.
func (w Ref) CancelReplays(ctx context.Context) error {
	return w.wrap("cancel the replays of", kv.RetryOnConflict(ctx, func() (err error) {
		for more := true; more && err == nil; {
			more, err = w.cancelSome(ctx)
		}
		return err
	}))
}

func (w Ref) cancelSome(ctx context.Context) (more bool, err error) {
	h, found, err := w.load(ctx, w.key(cursorKey))
	if err != nil {
		return false, err
	}
	page, err := w.r.db.Reader().Page(ctx, kv.Prefix(w.replaysDir()), 50, 0)
	if err != nil || len(page.Entries) == 0 {
		return false, err
	}
	var change kv.Write
	var runs []loss
	for _, e := range page.Entries {
		change.Guards, change.Ops = append(change.Guards, kv.Present(e.Key).Or(kv.ErrConflict)), append(change.Ops, kv.Delete(e.Key))
		if r, _, _ := kv.Decode[replay](e); r.Retry {
			runs = append(runs, loss{First: r.floor() + 1, Last: r.Last, Reason: Skipped})
		}
	}
	if len(runs) == 0 {
		return page.More, w.nudge(ctx, h, change)
	}
	m, corrupt := decodeMark(found[0])
	if corrupt != nil {
		return false, corrupt
	}
	records := w.giveUp(h, &m.cursor, runs)
	return page.More, w.nudge(ctx, h, change, append(records, w.move(m))...)
}

// RetryGivenUp replays the events that the webhook gave up and the topic still
// retains, and returns how many. They leave [Ref.GivenUp], and return to it if
// they fail again. It works in batches, so it can fail part-way.
func (w Ref) RetryGivenUp(ctx context.Context) (events int64, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		h, e, revision, err := w.replayable(ctx)
		if err != nil {
			return err
		}
		for page, err := range w.r.db.Reader().Pages(ctx, kv.Prefix(w.givenUpDir())) {
			if err != nil {
				return err
			}
			for records := range slices.Chunk(page.Entries, 50) {
				change, n := w.retry(records, e.First, revision)
				if n == 0 {
					continue
				}
				if err := w.nudge(ctx, h, change); err != nil {
					return err
				}
				events += n
			}
		}
		return nil
	})
	return events, w.wrap("retry what was given up by", err)
}

// retry turns into replays what records hold from the first retained event on.
func (w Ref) retry(records []kv.Entry, retained, revision int64) (change kv.Write, events int64) {
	for _, e := range records {
		l, unknown, corrupt := kv.Decode[loss](e)
		first := max(l.First, retained)
		if corrupt != nil || first > l.Last {
			continue
		}
		events += l.Last - first + 1
		change.Guards = append(change.Guards, kv.Modified(e.Key, e.Modified))
		change.Ops = append(change.Ops, w.queue(revision, first, l.Last, true), kv.Delete(e.Key))
		if l.Last = first - 1; l.First <= l.Last {
			change.Ops[len(change.Ops)-1] = kv.Encode(e.Key, l, unknown)
		}
	}
	return change, events
}
