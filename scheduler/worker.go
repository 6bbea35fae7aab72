package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/wake"
)

// lastCall is how long a stop waits for handlers after ending their contexts.
const lastCall = 3 * time.Second

// A worker works one queue for this process, in one shift after another.
type worker struct {
	s       *Scheduler
	gate    gate.Gate
	keys    keys
	log     *zap.Logger
	stop    context.CancelFunc
	changed wake.Signal // the offer may have
	idle    wake.Signal // a task has ended

	mu    sync.Mutex
	tasks map[taskID]*task // of every shift: a handler can outlive its own
}

func newWorker(ctx context.Context, s *Scheduler, g gate.Gate) (_ *worker, run func() error) {
	w := &worker{
		s: s, gate: g, keys: keysOf(s.db, g.Name), log: s.db.Process().Log.With(zap.String("queue", g.Name)),
		changed: wake.New(), idle: wake.New(), tasks: map[taskID]*task{},
	}
	ctx, w.stop = context.WithCancel(ctx)
	return w, func() error { return w.run(ctx) }
}

func (w *worker) run(ctx context.Context) error {
	defer w.stop()
	var pace backoff.Loop
	for {
		sh, err := w.beginShift(ctx)
		if err == nil {
			pace.Reset()
			if err = sh.work(ctx); err == nil {
				return w.drain(sh)
			}
			w.log.Warn("worker lost its key", zap.String("worker", sh.id), zap.Error(err))
			sh.close(err)
		}
		if ctx.Err() == nil && rpc.Refused(err) && !kv.Transient(err) && !kv.LeaseGone(err) {
			return errors.Join(fmt.Errorf("work queue %q: %w", w.gate.Name, err), w.drain(nil))
		}
		if !pace.Wait(ctx) {
			return w.drain(nil)
		}
	}
}

// drain lets the jobs of a shift finish, ends those that do not, and closes it.
// Without a shift, every handler's context has ended already.
func (w *worker) drain(sh *shift) error {
	if sh != nil {
		grace, cancel := context.WithTimeout(sh.ctx, w.s.cfg.Grace)
		defer cancel()
		sh.withdraw(grace)
		w.settle(grace, false)
		sh.interrupt(ErrStopping)
	}
	last, cancel := context.WithTimeout(context.Background(), lastCall)
	defer cancel()
	if sh != nil {
		sh.withdraw(last) // in case the grace period was too short even for that
		w.settle(last, false)
		sh.close(ErrStopping)
	}
	w.settle(last, false)

	var stuck []error
	for _, id := range w.settle(context.Background(), true) {
		stuck = append(stuck, fmt.Errorf("job %q in queue %q: %w", id, w.gate.Name, ErrStuck))
	}
	return errors.Join(stuck...)
}

// settle waits until ctx ends or no task is left, or if it is to abandon
// handlers, none but those. It returns the jobs whose handlers are running.
func (w *worker) settle(ctx context.Context, abandon bool) []string {
	for {
		var handling []string
		w.mu.Lock()
		left := len(w.tasks)
		for id, t := range w.tasks {
			if t.handling.Load() {
				handling = append(handling, id.job)
			}
		}
		w.mu.Unlock()
		if left == 0 || abandon && left == len(handling) {
			return handling
		}
		select {
		case <-w.idle:
		case <-ctx.Done():
			return handling
		}
	}
}
