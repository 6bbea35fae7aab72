package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// maxReplays is how many replays of a webhook may be waiting.
const maxReplays = 10_000

// replaysPerCommit is how many one commit adds or drops.
const replaysPerCommit = 50

// A replayBasis is what a new replay needs.
type replayBasis struct {
	hook     schema.Hook
	topic    schema.TopicState
	revision int64
}

// prepareReplay fails if too many replays are waiting.
func (w Ref) prepareReplay(ctx context.Context) (replayBasis, error) {
	h, err := w.read(ctx)
	if err != nil {
		return replayBasis{}, err
	}
	topic, err := w.r.Topic(h.Topic).read(ctx)
	if err != nil {
		return replayBasis{}, err
	}
	waiting, err := w.r.db.Reader().Page(ctx, w.stored().ReplaysSpan(), 1, 0)
	if err != nil {
		return replayBasis{}, err
	}
	tooMany := check.Between("the number of replays waiting", waiting.Count, 0, maxReplays-1)
	return replayBasis{hook: h, topic: topic, revision: waiting.Revision}, tooMany
}

// Replay sends the events from one number to another again, both included, without
// moving the cursor. They must be retained. They go beside the webhook's other
// calls, with the same ids, under the same filter and limits. A replay does not
// hold its topic back: what is trimmed first is given up.
func (w Ref) Replay(ctx context.Context, first, last int64) error {
	return w.wrap("replay to", w.replay(ctx, first, last))
}

func (w Ref) replay(ctx context.Context, first, last int64) error {
	b, err := w.prepareReplay(ctx)
	if err != nil {
		return err
	}
	if last < first {
		return check.Invalid(fmt.Errorf("the range runs backwards, from %d to %d", first, last))
	}
	end := b.topic.End()
	if err := cmp.Or(checkRetained(b.topic, first, end), checkRetained(b.topic, last, end)); err != nil {
		return err
	}
	return w.r.commit(ctx, w.stored().AddReplay(&b.hook, b.revision, first, last))
}

// CancelReplays drops the replays that are waiting or under way. What is left of those
// from [Ref.RetryGivenUp] is given up again. It takes many commits, so it can fail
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
	h, cursor, err := w.readWithCursor(ctx)
	if err != nil {
		return false, err
	}
	page, err := w.r.db.Reader().Page(ctx, w.stored().ReplaysSpan(), replaysPerCommit, 0)
	if err != nil || len(page.Entries) == 0 {
		return false, err
	}
	writes, err := w.stored().CancelReplays(&h, cursor, page.Entries, w.r.now())
	if err != nil {
		return false, err
	}
	return page.More, w.r.commit(ctx, writes...)
}

// RetryGivenUp replays the events that the webhook gave up and the topic still
// retains, and returns how many. They leave [Ref.GivenUp], and return to it if
// they fail again. It takes many commits, so it can fail part-way.
func (w Ref) RetryGivenUp(ctx context.Context) (events int64, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		b, err := w.prepareReplay(ctx)
		if err != nil {
			return err
		}
		for page, err := range w.r.db.Reader().Pages(ctx, w.stored().LossesSpan()) {
			if err != nil {
				return err
			}
			for records := range slices.Chunk(page.Entries, replaysPerCommit) {
				retry, n := w.stored().RetryLosses(&b.hook, records, b.topic.First, b.revision)
				if n == 0 {
					continue
				}
				if err := w.r.commit(ctx, retry); err != nil {
					return err
				}
				events += n
			}
		}
		return nil
	})
	return events, w.wrap("retry what was given up by", err)
}
