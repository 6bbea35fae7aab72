//go:build linux

package main

import (
	"context"
	"time"

	"github.com/tenure/tenure/scheduler"
)

var kind = scheduler.NewKind[payload]("nothing")

// A tenureQueue is Tenure on a new etcd, with as many nodes as that has members.
type tenureQueue struct {
	*site
	slots  int
	handle func(due time.Time)
}

func (l *lab) onTenure(members int) contender {
	return func(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
		return onEtcd(ctx, l, members, func(s *site) (float64, error) {
			return measure(tenureQueue{
				site:   s,
				slots:  slots,
				handle: handle,
			})
		})
	}
}

func (s *site) enqueue(ctx context.Context) error {
	_, err := s.jobs.Enqueue(ctx, kind.Job(hundredBytes))
	return err
}

func jobsDue(due []time.Time) []scheduler.Job {
	jobs := make([]scheduler.Job, len(due))
	for i, at := range due {
		jobs[i] = kind.Job(hundredBytes).With(scheduler.Options{At: at})
	}
	return jobs
}

func (s *site) fill(ctx context.Context, due []time.Time) error {
	_, err := s.jobs.EnqueueMany(ctx, jobsDue(due))
	return err
}

// start also has later jobs enqueued by a node that works them, as River's are.
func (q tenureQueue) start(ctx context.Context) error {
	for range q.Members {
		st, err := q.open(ctx)
		if err != nil {
			return err
		}
		q.jobs, err = scheduler.New(st, scheduler.Config{Capacity: q.slots})
		if err != nil {
			return err
		}
		err = scheduler.Handle(q.jobs, kind, func(_ context.Context, job *scheduler.Attempt, args payload) error {
			q.handle(args.due(job.ScheduledAt()))
			return nil
		})
		if err != nil {
			return err
		}
		q.background(ctx, q.jobs.Run)
	}
	return nil
}

func (s *site) finished(ctx context.Context) (time.Time, error) { return s.lastRecord(ctx) }

func (s *site) count(ctx context.Context) (stored, succeeded int, err error) {
	counts, err := s.jobs.Queue("").Counts(ctx)
	for _, n := range counts.States {
		stored += n
	}
	return stored, counts.States[scheduler.Succeeded], err
}
