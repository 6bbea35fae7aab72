package leader

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/internal/telemetry"
)

// Config is what all of a process's leaders share.
type Config struct {
	DB    *kv.DB
	Clock clock.Clock
	// HeadStart is how long before its time a job may be assigned.
	HeadStart time.Duration
	// Lookahead is the same for a job that waits for a rate limit.
	Lookahead time.Duration
	Archive   *history.Follower
}

// A Leader leads one queue for one term.
type Leader struct {
	cfg   Config
	gate  gate.Gate
	queue schema.Queue
	log   *zap.Logger
	feed  *kv.Feed
	wake  wake.Signal

	mu            sync.Mutex
	mirror        mirror
	full          schema.Fullness // what the gate says
	settingGate   bool            // a write to the gate is in flight
	warnedOfClock bool
	gap           history.Gap // what this term has had to let go unarchived
}

// Prepare loads a queue, while its last leader may still be at work. The caller must call
// release, even after an error.
func Prepare(ctx context.Context, cfg Config, g gate.Gate) (_ *Leader, release func(), _ error) {
	l := &Leader{
		cfg:   cfg,
		gate:  g,
		queue: schema.NewQueue(cfg.DB.Root(), g.Name),
		log:   cfg.DB.Process().Log.With(zap.String("queue", g.Name)),
		wake:  wake.New(),
	}
	l.mirror = mirror{queue: l.queue, headStart: cfg.HeadStart, lookahead: cfg.Lookahead, log: l.log, telemetry: cfg.DB.Process().Telemetry}
	l.feed = cfg.DB.Feeds().Feed(l.queue.Span(), func(u kv.Update) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.mirror.apply(u)
		l.wake.Raise()
	})
	release = l.feed.Start()
	return l, release, l.feed.Wait(ctx, 0)
}

// Lead dispatches the queue's jobs until ctx ends.
func (l *Leader) Lead(ctx context.Context, term *election.Term) error {
	ctx, cancel := context.WithCancel(telemetry.Resume(ctx, "")) // a tick starts its own trace
	w := &writer{
		db:    l.cfg.DB,
		queue: l.queue,
		gate:  l.gate,
		clock: l.cfg.Clock,
		fence: kv.Reveal(term.Fence()),
		log:   l.log.With(zap.Int64("token", term.Token())),
	}
	flights := &inflight{leader: l, log: w.log}
	defer flights.wg.Wait()
	defer cancel()

	if err := l.catchUp(ctx, term); err != nil {
		if ctx.Err() != nil || errors.Is(err, kv.ErrNotFound) {
			return nil // the term is over, or about to be
		}
		return err
	}
	defer l.cfg.DB.Process().Telemetry.TrackDepth(l.queue.Name, l.depth)()
	defer l.cfg.DB.Process().Telemetry.TrackTenants(l.queue.Name, l.tenantDepths)()
	defer l.cfg.DB.Process().Telemetry.TrackStuck(l.queue.Name, l.stuck)()
	defer l.cfg.Archive.Follow(l.wake)()
	for {
		next, err := l.step(ctx, w, flights)
		if err != nil {
			return err
		}
		stopAlarm := clock.Alarm(l.cfg.Clock, next, l.wake)
		select {
		case <-l.wake:
			stopAlarm()
		case <-l.feed.Done():
			stopAlarm()
			return l.feed.Wait(ctx, math.MaxInt64) // which says why
		case <-ctx.Done():
			stopAlarm()
			return nil
		}
	}
}

// catchUp waits until the leader knows all that earlier terms wrote.
func (l *Leader) catchUp(ctx context.Context, term *election.Term) error {
	db := l.cfg.DB
	current, err := kv.RetryTransient(ctx, db.Process().Log, func() (gate.Gate, error) {
		return l.gate.Read(ctx, db.Reader())
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.full = schema.FullnessOf(current)
	l.mu.Unlock()
	return l.feed.Wait(ctx, term.Revision())
}

// step makes a plan and starts its commits. It returns when to step again, or zero.
func (l *Leader) step(ctx context.Context, w *writer, flights *inflight) (next stamp.Time, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := &l.mirror
	if m.err != nil || !m.loaded {
		return 0, m.err
	}
	if !m.inUse {
		m.inUse = true
		flights.start(ctx, l.reminders(w))
	}
	now := l.now()
	archive := l.cfg.Archive.Standing()
	m.dispatcher.SetArchive(archive)
	plan := m.dispatcher.Step(now)
	if plan.AwaitsArchive {
		l.cfg.Archive.AwaitMove(l.wake, archive.Position)
	}
	if plan.Ahead != 0 && !l.warnedOfClock {
		l.warnedOfClock = true
		w.log.Warn(`a clock far ahead of this node's has acted on the queue: set the nodes' clocks right, and run "tenure doctor"`,
			zap.Time("stored", plan.Ahead.Time()), zap.Time("now", now.Time()))
	}
	flights.start(ctx, l.commitsOf(plan, w, now))
	return plan.Wake, nil
}

func (l *Leader) now() stamp.Time { return stamp.Of(l.cfg.Clock.Now()) }

func (l *Leader) depth() (scheduled, ready, running int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mirror.loaded {
		return 0, 0, 0
	}
	return l.mirror.dispatcher.Depth()
}

func (l *Leader) stuck() (s telemetry.Stuck) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mirror.loaded {
		return s
	}
	d := l.mirror.dispatcher
	s.Paused = d.Paused()
	s.Blocked = d.Blocked()
	s.DeadLetters, s.DeadLetterFill = d.DeadLetters()
	return s
}

func (l *Leader) tenantDepths(report func(tenant string, waiting, running int)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mirror.loaded {
		l.mirror.dispatcher.TenantDepths(report)
	}
}
