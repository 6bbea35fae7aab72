package scheduler

import (
	"context"
	"errors"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// Run works jobs, and takes a share of leading the queues, until ctx ends. It sits
// out outages of etcd, and fails early only if the store is closed or etcd denies
// it.
//
// To stop, it takes no more jobs and hands over its queues. Running jobs get
// [Config.Grace] to finish; then their contexts end, and those that return are
// handed back without using up an attempt. Three seconds later it revokes its
// leases and returns: nil, or [ErrStuck] for each handler that is still running.
// A scheduler can run again after it has stopped.
func (s *Scheduler) Run(ctx context.Context) error {
	group, err := election.NewGroup((*store.Store)(s.db), "tenure.queues", election.GroupConfig{})
	if err != nil {
		return err
	}
	if s.running.Swap(true) {
		return check.Refuse("the scheduler is already running")
	}
	defer s.running.Store(false)

	c := &crew{s: s, queues: map[string]gate.Gate{}, workers: map[string]*worker{}}
	c.tasks, ctx = errgroup.WithContext(ctx)
	mirror := gates(s.db).Mirror(func(g gate.Gate) {
		c.note(g)
		if g.Incarnation != 0 { // the group drops the election of a queue that is gone
			e := election.Bound(kv.Hide[store.Owner](g.Ref()), "dispatch")
			prepare := func(ctx context.Context) (election.LeadFunc, func(), error) { return s.prepare(ctx, g) }
			_ = group.Add(e, election.Duty{Prepare: prepare}) // fails only with the store
		}
	})
	c.spawn(func() error { return mirror.Run(ctx) })
	s.allowance.set(0) // an earlier run may have left one
	c.spawn(func() error { return s.db.Feeds().Allowance(s.allowance.set).Run(ctx) })
	c.spawn(func() error { return group.Run(ctx) })
	for ctx.Err() == nil {
		c.adjust(ctx)
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	_ = c.tasks.Wait() // errs has them all
	return errors.Join(c.errs...)
}

// A crew is the workers of one run: one for each queue that the process works.
type crew struct {
	s       *Scheduler
	tasks   *errgroup.Group
	workers map[string]*worker // those that have not been told to stop

	mu     sync.Mutex
	queues map[string]gate.Gate
	errs   []error
}

func (c *crew) note(g gate.Gate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queues[g.Name] = g; g.Incarnation == 0 {
		delete(c.queues, g.Name)
	}
	c.s.changed.Raise()
}

// spawn runs a task whose error ends the run, unless it is only of a handler that
// is stuck.
func (c *crew) spawn(task func() error) {
	c.tasks.Go(func() error {
		err := task()
		if err == nil {
			return nil
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.errs = append(c.errs, err); errors.Is(err, ErrStuck) {
			return nil
		}
		return err
	})
}

func (c *crew) adjust(ctx context.Context) {
	c.mu.Lock()
	queues := maps.Clone(c.queues)
	c.mu.Unlock()
	for name, w := range c.workers {
		if queues[name].Incarnation != w.gate.Incarnation || c.s.offer(name).Capacity == 0 {
			w.stop()
			delete(c.workers, name)
		}
		w.changed.Raise()
	}
	for name, g := range queues {
		if offer := c.s.offer(name); c.workers[name] == nil && offer.Capacity > 0 && len(offer.Kinds) > 0 {
			w, run := newWorker(ctx, c.s, g)
			c.workers[name] = w
			c.spawn(run)
		}
	}
}
