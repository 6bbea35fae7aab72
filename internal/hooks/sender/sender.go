package sender

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/deliver"
	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// LastSave is how long a leader has, after the grace period, to save its cursor.
const LastSave = 2 * time.Second

// Config is what all of a process's senders share.
type Config struct {
	Caller
	DB      *kv.DB
	Mirror  *mirror.Mirror
	Cache   *Cache
	Archive *history.Follower
	// Grace is how long calls get to finish when a term is handed over.
	Grace time.Duration
}

// A sender leads a webhook for one term. One goroutine owns all of it. Each call runs in
// another, and reports back.
type sender struct {
	Config
	webhook   schema.Webhook
	term      *election.Term
	deliverer *deliver.Deliverer
	follower  follower
	calls     calls
	began     time.Time
	draining  bool

	changed    wake.Signal
	timer      *time.Timer // raises changed at timerAt
	timerAt    time.Duration
	prefetches sync.WaitGroup
}

var errMakingWay = errors.New("another process may be able to call the webhook")

// Lead delivers to one incarnation of a webhook until ctx ends. It then lets the calls under
// way finish, and saves.
func Lead(ctx context.Context, cfg Config, name string, incarnation int64, term *election.Term) error {
	s := &sender{
		Config:  cfg,
		webhook: schema.NewWebhook(cfg.DB.Root(), name),
		term:    term,
		began:   time.Now().Add(-1), // so that no elapsed time is zero
		changed: wake.New(),
	}
	s.deliverer = deliver.New(deliver.Config{
		Token:   term.Token(),
		Reach:   cfg.Reach(),
		Began:   s.now().Wall,
		Backoff: backoff.Delay,
	})
	s.follower = follower{sender: s, hook: &schema.Hook{Incarnation: incarnation}}
	s.timer = time.AfterFunc(math.MaxInt64, s.changed.Raise)
	defer s.timer.Stop()
	defer cfg.Mirror.FollowWebhook(name, s.changed)()

	// Calls and saves outlast ctx, each by its allowance, but not the term.
	callCtx, endCalls := outlast(ctx, term, cfg.Grace)
	saveCtx, endSaves := outlast(ctx, term, cfg.Grace+LastSave)
	s.calls = newCalls(callCtx, term.Token())
	defer func() {
		endCalls()
		endSaves()
		s.prefetches.Wait()
		s.calls.waitForAll()
	}()
	// The last leader may have saved after this one joined the election.
	if err := cfg.Mirror.Feed.Wait(ctx, term.Revision()); err != nil {
		return err
	}
	err := s.run(ctx, saveCtx)
	if saveCtx.Err() != nil || errors.Is(err, kv.ErrFenced) || errors.Is(err, errMakingWay) {
		return nil
	}
	return err
}

// outlast returns a context that ends with the term, or a while after ctx.
func outlast(ctx context.Context, term *election.Term, by time.Duration) (_ context.Context, release func()) {
	longer, cancel := context.WithCancel(term.Context())
	timer := time.AfterFunc(math.MaxInt64, cancel)
	armed := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		timer.Reset(by)
		close(armed)
	})
	return longer, func() {
		if !disarm() {
			<-armed
		}
		timer.Stop()
		cancel()
	}
}

func (s *sender) run(ctx, saveCtx context.Context) error {
	stopping := ctx.Done()
	for {
		if ctx.Err() != nil {
			s.draining = true
			s.deliverer.Drain()
			stopping = nil
		}
		if err := s.follower.follow(); err != nil {
			return err
		}
		archive := s.Archive.Standing()
		s.deliverer.SetArchived(archive.Attached && !archive.Short)
		plan := s.deliverer.Step(s.now())
		s.calls.cutOff(plan.CutOff)
		s.calls.start(s.follower.endpoint, plan.Calls)
		s.prefetch(plan.Prefetch)
		switch {
		case plan.Done:
			return nil
		case plan.Request == nil:
			s.wait(&plan, stopping)
		default:
			if err := s.serve(ctx, saveCtx, plan.Request); err != nil {
				return err
			}
		}
	}
}

// wait returns when something has happened. If that is a call's answer, it reports that.
//
// An idle webhook rests here, so keep this frame and its callers' small. Go halves a stack of 16 KiB only
// if they take less than 3.2 KiB together.
func (s *sender) wait(plan *deliver.Plan, stopping <-chan struct{}) {
	defer clock.Alarm(s.Clock, plan.Wake, s.changed)()
	if plan.WakeElapsed != 0 && plan.WakeElapsed != s.timerAt {
		s.timerAt = plan.WakeElapsed
		s.timer.Reset(s.timerAt - time.Since(s.began))
	}
	select {
	case a := <-s.calls.answers:
		s.answered(a)
	case <-s.changed:
	case <-stopping:
	}
}

func (s *sender) answered(a *answer) {
	v := s.calls.finish(a)
	effect := s.deliverer.Answered(a.call, v, s.now())
	if effect.NewlyBlocked {
		s.log().Warn("this node cannot call the webhook, and leaves it to one that can", zap.String("reason", v.Excerpt))
	}
	if effect.Failures > 0 {
		s.log().Debug("call failed", zap.Int64("event", v.Number), zap.Int("attempt", effect.Failures), zap.String("error", payload.Redact(v.Summary())))
	}
}

func (s *sender) now() deliver.Time {
	return deliver.Time{Wall: stamp.Of(s.Clock.Now()), Elapsed: time.Since(s.began)}
}

func (s *sender) log() *zap.Logger {
	return s.DB.Process().Log.With(
		zap.String("webhook", s.webhook.Name),
		zap.Int64("token", s.term.Token()),
		zap.Int64("generation", s.follower.hook.Generation))
}
