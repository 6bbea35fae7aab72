package scheduler

import (
	"context"
	"errors"
	"sync"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/leader"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/worker"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/store"
)

// Run works jobs, and takes a share of leading the queues, until ctx ends. It sits
// out outages of etcd, and fails early only if the store is closed or etcd denies
// it.
//
// To stop, it takes no more jobs and hands over its queues. Running jobs get
// [Config.Grace] to finish; then their contexts end, and those that return are
// handed back without using up an attempt. After [Config.StopWait] it revokes its
// leases and returns: nil, or [ErrStuck] for each handler that is still running.
// A scheduler can run again after it has stopped.
func (s *Scheduler) Run(ctx context.Context) error {
	remote := kv.Reveal(s.cfg)
	group, err := election.NewGroup((*store.Store)(s.db), "tenure.queues", election.GroupConfig{})
	if err != nil {
		return err
	}
	if s.running.Swap(true) {
		return check.Refuse("the scheduler is already running")
	}
	defer s.running.Store(false)

	archive := history.NewFollower(s.db)
	leading := leader.Config{DB: s.db, Clock: s.cfg.Clock, HeadStart: s.headStart(), Lookahead: s.lookahead(), Archive: archive}
	pool := worker.NewPool(worker.Config{
		DB:            s.db,
		Registry:      s.registry,
		Clock:         s.cfg.Clock,
		HeadStart:     s.headStart(),
		Lookahead:     s.lookahead(),
		TotalCapacity: s.cfg.TotalCapacity,
		Grace:         s.cfg.Grace,
		StopWait:      s.cfg.StopWait,
		Remote:        remote,
	})
	s.pool.Store(pool)
	defer s.pool.Store(nil)
	queues := schema.Gates(s.db.Root()).Mirror(s.db.Feeds(), func(g gate.Gate) {
		pool.SetQueue(g)
		if g.Incarnation != 0 && remote == nil { // the group drops the election of a queue that is gone
			campaign(group, leading, g)
		}
	})

	// The first part to fail stops the others. Handlers that are stuck stop nothing.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts := []func(context.Context) error{queues.Run, s.payloads().Run}
	if remote == nil {
		parts = append(parts, archive.Run, group.Run)
	}
	errs := make([]error, len(parts))
	var wg sync.WaitGroup
	for i, run := range parts {
		wg.Go(func() {
			errs[i] = run(ctx)
			if errs[i] != nil && !errors.Is(errs[i], ErrStuck) {
				stop()
			}
		})
	}
	err = pool.Run(ctx, stop)
	wg.Wait()
	return errors.Join(append(errs, err)...)
}

// campaign enters this process in the election of a queue's leader.
func campaign(group *election.Group, cfg leader.Config, g gate.Gate) {
	prepare := func(ctx context.Context) (election.LeadFunc, func(), error) {
		l, release, err := leader.Prepare(ctx, cfg, g)
		return l.Lead, release, err
	}
	_ = group.Add(dispatchElection(cfg.DB, g), election.Duty{Prepare: prepare}) // fails only with the store
}

func dispatchElection(db *kv.DB, g gate.Gate) *election.Election {
	return election.Bound(kv.Hide[store.Owner](g.Ref(db)), "dispatch")
}
