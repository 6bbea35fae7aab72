package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/payload"
)

// finalWait is how long a stop waits for a commit.
const finalWait = 3 * time.Second

// A worker works one queue for this process, in one session after another.
type worker struct {
	Config
	pool         *Pool
	gate         gate.Gate
	queue        schema.Queue
	payloads     *payload.Keeper
	log          *zap.Logger
	stop         context.CancelFunc
	offerChanged wake.Signal
	slotUser     slotUser
	attempts     *attemptSet // of every session, since a handler can outlive its own
}

func newWorker(p *Pool, g gate.Gate, stop context.CancelFunc) *worker {
	offerChanged := wake.New()
	return &worker{
		Config:       p.cfg,
		pool:         p,
		gate:         g,
		queue:        schema.NewQueue(p.cfg.DB.Root(), g.Name),
		payloads:     payload.Of(p.cfg.DB),
		log:          p.cfg.DB.Process().Log.With(zap.String("queue", g.Name)),
		stop:         stop,
		offerChanged: offerChanged,
		slotUser:     slotUser{offerChanged: offerChanged},
		attempts:     newAttemptSet(),
	}
}

func (w *worker) now() stamp.Time { return stamp.Of(w.Clock.Now()) }

// run opens a new session whenever the last is lost, until ctx ends, or etcd denies the worker.
func (w *worker) run(ctx context.Context) error {
	var pace backoff.Loop
	for {
		s, err := openSession(ctx, w)
		if err == nil {
			pace.Reset()
			err = s.keepOfferCurrent(ctx)
			if err == nil {
				return w.drain(s)
			}
			w.log.Warn("worker lost its key", zap.String("worker", s.stored.ID), zap.Error(err))
			s.close(err)
		}
		denied := ctx.Err() == nil && rpc.Refused(err) && !kv.Transient(err) && !kv.LeaseGone(err)
		if denied {
			return errors.Join(fmt.Errorf("work queue %q: %w", w.queue.Name, err), w.drain(nil))
		}
		if !pace.Wait(ctx) {
			return w.drain(nil)
		}
	}
}

// drain lets the jobs of a session finish, interrupts those that do not, and closes it.
// Without a session, every handler's context has ended already.
func (w *worker) drain(s *session) error {
	if s != nil {
		grace, cancel := context.WithTimeout(s.ctx, w.Grace)
		defer cancel()
		if w.Remote != nil {
			defer context.AfterFunc(w.Remote.Patient, cancel)()
		}
		s.withdraw(grace)
		w.attempts.waitForAll(grace)
		s.interruptHandlers(ErrStopping)
	}
	final, cancel := context.WithTimeout(context.Background(), max(w.StopWait, finalWait))
	defer cancel()
	if s != nil {
		s.withdraw(final) // in case the grace period was too short even for that
		w.attempts.waitForAll(final)
		s.close(ErrStopping)
	}
	w.attempts.waitForAll(final)

	var stuck []error
	for _, id := range w.attempts.waitForAllButHandlers() {
		stuck = append(stuck, fmt.Errorf("job %q in queue %q: %w", id, w.queue.Name, callback.ErrStuck))
	}
	return errors.Join(stuck...)
}
