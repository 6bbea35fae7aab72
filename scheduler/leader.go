package scheduler

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/internal/wake"
)

// errRelisted ends a term whose feed has lost its place. A dispatcher built anew
// would not know of the writes that are in the air; a new term fences them off.
var errRelisted = errors.New("the queue's history was compacted under its leader")

// A leader is the loop around a queue's dispatcher, for one term: it feeds it the
// queue's keys, and commits its plans.
type leader struct {
	QueueRef
	gate   gate.Gate
	ahead  time.Duration
	fence  kv.Write
	log    *zap.Logger
	feed   *kv.Feed
	wake   wake.Signal
	writes sync.WaitGroup

	mu         sync.Mutex
	dispatcher *dispatch.Dispatcher
	scratch    dispatch.Job
	loaded     bool
	acting     bool // it has made a plan
	relisted   bool
	warned     bool  // of a clock that is ahead
	full       bool  // what the gate says
	gating     bool  // a write to the gate is out
	config     int64 // the revision of the queue's settings
	schedules  map[string]*scheduleEntry
	positions  map[string]positionEntry
}

// prepare loads a queue, while its last leader may still be at work.
func (s *Scheduler) prepare(ctx context.Context, g gate.Gate) (_ election.LeadFunc, release func(), _ error) {
	l := &leader{
		QueueRef: s.Queue(g.Name), gate: g, ahead: s.ahead(), wake: wake.New(), log: s.db.Process().Log.With(zap.String("queue", g.Name)),
		schedules: map[string]*scheduleEntry{}, positions: map[string]positionEntry{},
	}
	l.feed = s.db.Feeds().Feed(kv.Prefix(l.keys.root), l.apply)
	release = l.feed.Start()
	return l.lead, release, l.feed.Wait(ctx, 0)
}

func (l *leader) lead(ctx context.Context, term *election.Term) error {
	l.fence = kv.Reveal(term.Fence())
	ctx, cancel := context.WithCancel(telemetry.Resume(ctx, "")) // a tick starts its own trace
	defer l.writes.Wait()
	defer cancel()
	now, err := kv.RetryTransient(ctx, l.s.db.Process().Log, func() (gate.Gate, error) { return l.gate.Read(ctx) })
	if err == nil {
		err = l.feed.Wait(ctx, term.Revision()) // for all that earlier terms wrote
	}
	if err != nil {
		if ctx.Err() != nil || errors.Is(err, kv.ErrNotFound) {
			return nil // the term is over, or about to be
		}
		return err
	}
	l.mu.Lock()
	l.full, l.log = now.IsFull(), l.log.With(zap.Int64("token", term.Token()))
	l.mu.Unlock()
	defer l.s.db.Process().Telemetry.TrackDepth(l.name, l.depth)()
	defer l.s.allowance.follow(l.wake)()
	return l.run(ctx)
}

func (l *leader) run(ctx context.Context) error {
	for {
		next, err := l.step(ctx)
		if err != nil {
			return err
		}
		stop := clock.Alarm(l.s.cfg.Clock, next, l.wake)
		select {
		case <-l.wake:
			stop()
		case <-l.feed.Done():
			stop()
			return l.feed.Wait(ctx, math.MaxInt64)
		case <-ctx.Done():
			stop()
			return nil
		}
	}
}

func (l *leader) step(ctx context.Context) (stamp.Time, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.relisted:
		return 0, errRelisted
	case !l.loaded:
		return 0, nil
	}
	if !l.acting {
		l.acting = true
		l.remindWorkers(ctx)
	}
	now := l.s.now()
	l.dispatcher.SetAllowance(l.s.allowance.get())
	plan := l.dispatcher.Step(now)
	if plan.Ahead != 0 && !l.warned {
		l.warned = true
		l.log.Warn(`a clock far ahead of this node's has acted on the queue: set the nodes' clocks right, and run "tenure doctor"`,
			zap.Time("stored", plan.Ahead.Time()), zap.Time("now", now.Time()))
	}
	l.execute(ctx, plan, now)
	return plan.Wake, nil
}

func (l *leader) depth() (scheduled, ready, running int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.loaded {
		return 0, 0, 0
	}
	return l.dispatcher.Depth()
}

func (l *leader) apply(u kv.Update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.wake.Raise()
	if l.relisted = l.relisted || u.Reset && l.acting; l.relisted {
		return
	}
	if u.Reset {
		l.dispatcher, l.config = dispatch.New(u.Size), 0
		l.dispatcher.Ahead = l.ahead
		clear(l.schedules)
		clear(l.positions)
	}
	for _, e := range u.Entries {
		if err := l.take(e); err != nil {
			l.log.Error("corrupt record left out", zap.Int64("revision", e.Modified), zap.Error(err))
		}
	}
	l.loaded = u.Revision != 0
}

// take gives one key to the dispatcher. One that is corrupt counts as absent.
func (l *leader) take(e kv.Entry) error {
	d, rest := l.dispatcher, e.Key[len(l.keys.root):]
	dir, segment := rest[:strings.IndexByte(rest, '/')+1], rest[strings.IndexByte(rest, '/')+1:]
	name, named := kv.Unescape(segment)
	switch {
	case dir == jobsDir && named:
		return l.takeJob(name, e)
	case dir == workersDir:
		return l.takeWorker(segment, e)
	case dir == schedulesDir && named:
		return l.takeSchedule(name, e)
	case dir == positionsDir && named:
		position, unknown, err := kv.Decode[dispatch.Position](e) // a corrupt one is replaced
		if l.positions[name] = (positionEntry{e.Modified, unknown}); !e.Exists() {
			delete(l.positions, name)
		}
		d.SetPosition(name, position)
		return err
	case rest == configKey:
		limits, _, err := kv.Decode[dispatch.Limits](e)
		l.config = e.Revision()
		d.SetLimits(limits)
		return err
	case rest == rateKey:
		full, _, err := kv.Decode[stamp.Time](e)
		d.SetRate(full)
		return err
	}
	return nil
}

func (l *leader) takeJob(id string, e kv.Entry) error {
	err := decodeJobInto(&l.scratch, id, e)
	if err == nil {
		l.dispatcher.SetJob(l.scratch)
		return nil
	}
	if l.dispatcher.DropJob(id); !e.Exists() {
		return nil
	}
	return err
}

func (l *leader) takeWorker(segment string, e kv.Entry) error {
	id, ok := workerID(segment)
	switch {
	case !ok:
		return nil
	case !e.Exists():
		l.dispatcher.DropWorker(id)
		return nil
	}
	offer, _, err := kv.Decode[dispatch.Offer](e)
	l.dispatcher.SetWorker(dispatch.Worker{Offer: offer, ID: id, Revision: e.Modified, Lease: int64(e.Lease)})
	return err
}

func (l *leader) takeSchedule(name string, e kv.Entry) error {
	delete(l.schedules, name)
	l.dispatcher.SetSchedule(name, nil)
	if !e.Exists() {
		return nil
	}
	s, err := decodeSchedule(name, e)
	if err != nil {
		return err
	}
	calendar, err := s.calendar()
	if err != nil {
		return kv.Corrupt(e.Key, err)
	}
	spec := s.spec(calendar)
	if body := s.Job.encode(); len(body) <= maxInline {
		spec.Job = new(s.job(0).Record)
		spec.Job.Body = body
	}
	l.schedules[name] = &s
	l.dispatcher.SetSchedule(name, spec)
	return nil
}
