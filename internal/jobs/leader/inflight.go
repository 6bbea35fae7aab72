package leader

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv"
)

// A commit is one write of a plan.
type commit struct {
	send func(context.Context) (revision int64, err error)
	// settle tells the dispatcher that the commit is over. It runs under the leader's mutex.
	settle func()
}

// inflight runs a term's commits. The dispatcher bounds how many there are at once.
type inflight struct {
	leader *Leader
	log    *zap.Logger
	wg     sync.WaitGroup
}

// start sends each commit, and settles it once the mirror shows its effect, or what stood in
// its way. The caller holds the leader's mutex.
func (f *inflight) start(ctx context.Context, commits []commit) {
	l := f.leader
	for _, c := range commits {
		f.wg.Go(func() {
			revision, err := c.send(ctx)
			if f.waitForMirror(ctx, revision, err) != nil {
				return // the term is over
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			c.settle()
			l.wake.Raise()
		})
	}
}

func (f *inflight) waitForMirror(ctx context.Context, revision int64, commitErr error) error {
	feed := f.leader.feed
	if commitErr == nil {
		return feed.Expect(ctx, revision)
	}
	if refusal, ok := errors.AsType[*kv.Refusal](commitErr); ok && refusal.Revision != 0 {
		return feed.Wait(ctx, refusal.Revision)
	}
	if ctx.Err() != nil {
		return commitErr
	}
	f.log.Error("the leader's commit failed", zap.Error(commitErr))
	backoff.Sleep(ctx, time.Second)
	db := f.leader.cfg.DB
	current, err := kv.RetryTransient(ctx, db.Process().Log, func() (int64, error) { return db.Reader().Now(ctx) })
	if err != nil {
		return err
	}
	return feed.Wait(ctx, current)
}
