package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (s *Service) addQueues() {
	listAll(s, api.QueuesList, func(ctx context.Context, _ api.Paging) ([]api.Queue, error) {
		statuses, err := s.statuses(ctx)
		queues := queuesOf(statuses)
		for i, q := range queues {
			if q.Paused && err == nil {
				queues[i].LastAct, err = s.lastAct(ctx, "queues", "", q.Name, q.Incarnation)
			}
		}
		return queues, err
	})
	listAll(s, api.QueuesNames, func(ctx context.Context, _ api.Paging) ([]string, error) { return namesOf(s.Jobs.Queues(ctx)) })
	handle(s, api.QueuesConfig, s.queueSettings)
	act(s, api.QueuesPut, func(ctx context.Context, spec api.QueueSpec) error { return s.putQueue(ctx, spec, nil) })
	act(s, api.QueuesUpdate, func(ctx context.Context, u api.QueueUpdate) error {
		if err := check.Name("Name", u.Name); err != nil {
			return err
		}
		return s.Jobs.Queue(u.Name).Reconfigure(ctx, u.Was.Config(), u.Config())
	})
	act(s, api.QueuesPause, func(ctx context.Context, p api.QueuePause) error { return s.onQueue(ctx, p, scheduler.QueueRef.Pause) })
	act(s, api.QueuesResume, func(ctx context.Context, p api.QueuePause) error { return s.onQueue(ctx, p, scheduler.QueueRef.Resume) })
	handle(s, api.QueuesDelete, s.deleteQueue)
}

func (s *Service) statuses(ctx context.Context) ([]scheduler.QueueStatus, error) {
	if m := s.mirror.Load(); m != nil {
		return m.Statuses(ctx)
	}
	return s.Jobs.Statuses(ctx)
}

func namesOf[T interface{ Name() string }](all []T, err error) ([]string, error) {
	names := make([]string, len(all))
	for i, one := range all {
		names[i] = one.Name()
	}
	return names, err
}

func queueSpecOf(name string, c scheduler.QueueConfig) api.QueueSpec {
	spec := bind.Out[api.QueueSpec](c)
	spec.Name = name
	return spec
}

func queuesOf(statuses []scheduler.QueueStatus) []api.Queue {
	queues := make([]api.Queue, len(statuses))
	for i, status := range statuses {
		q := bind.Out[api.Queue](status.Info)
		q.QueueSpec = queueSpecOf(q.Name, status.Info.Config)
		q.Counts = status.Counts.States
		q.Partial = status.Counts.Partial
		q.Unserved = status.Counts.Unserved
		q.Corrupt = problem(status.Err)
		queues[i] = q
	}
	return queues
}

// queueSettings are all at their defaults for a queue that is new or corrupt.
func (s *Service) queueSettings(ctx context.Context, n api.Named) (api.QueueSpec, error) {
	if err := check.Name("Name", n.Name); err != nil { // the library would take it for the default queue
		return api.QueueSpec{}, err
	}
	info, err := s.Jobs.Queue(n.Name).Get(ctx)
	return queueSpecOf(n.Name, info.Config), unlessAbsent(err)
}

// withRetentionOf keeps the settings for finished jobs that a spec leaves out, since a default could delete jobs. zeros is
// the keys that it sets to zero on purpose.
func withRetentionOf(stored, spec api.QueueSpec, zeros []string) api.QueueSpec {
	whole := queueSpecOf(spec.Name, spec.Config().WithRetentionOf(stored.Config()))
	for _, key := range zeros {
		field.Find(field.Of(&whole), key).Clear()
	}
	return whole
}

func (s *Service) putQueue(ctx context.Context, spec api.QueueSpec, zeros []string) error {
	return kv.RetryOnConflict(ctx, func() error {
		stored, err := s.queueSettings(ctx, api.Named{Name: spec.Name})
		if err != nil {
			return err
		}
		return s.Jobs.Queue(spec.Name).Reconfigure(ctx, stored.Config(), withRetentionOf(stored, spec, zeros).Config())
	})
}

// onQueue keeps a mistyped name from seeming to have stopped the work.
func (s *Service) onQueue(ctx context.Context, p api.QueuePause, do func(scheduler.QueueRef, context.Context) error) error {
	err := check.Name("Name", p.Name)
	if err == nil && !p.New {
		err = s.checkQueueExists(ctx, p.Name)
	}
	if err != nil {
		return err
	}
	return do(s.Jobs.Queue(p.Name), ctx)
}

func (s *Service) checkQueueExists(ctx context.Context, name string) error {
	names, err := namesOf(s.Jobs.Queues(ctx))
	names = slices.DeleteFunc(names, func(other string) bool {
		return other != cmp.Or(name, scheduler.DefaultQueue) && !visitOf(ctx).knowsOf(other)
	})
	return cmp.Or(err, checkKnown("queue", s.Jobs.Queue(name).Name(), names))
}

func checkKnown(noun, name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	return fmt.Errorf("%s %.300q is %w (for one that is yet to be used, give New)%s", noun, name, store.ErrNotFound, search.Suggest(name, known))
}

func (s *Service) deleteQueue(ctx context.Context, d api.QueueDeletion) (api.Count, error) {
	queue := s.Jobs.Queue(d.Name).AsSeen(d.IfIncarnation)
	err := check.Name("Name", d.Name)
	if err == nil && !d.Force {
		err = checkQueueIsIdle(ctx, queue)
	}
	if err != nil {
		return api.Count{}, err
	}
	return s.actions.do(ctx, api.QueuesDelete.Route, d.Name, d.Long, func(ctx context.Context) (int, error) {
		err := queue.Delete(ctx)
		return progress.Count(ctx), err
	})
}

// checkQueueIsIdle fails if deleting the queue would lose work.
func checkQueueIsIdle(ctx context.Context, q scheduler.QueueRef) error {
	counts, err := q.Counts(ctx)
	if err != nil {
		return err
	}
	if counts.Partial {
		return hasWork(fmt.Sprintf("the archive cannot be read, and may have dead letters of queue %q, which a delete would lose", q.Name()))
	}
	schedules := 0
	for _, err := range q.Schedules(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		schedules++
	}
	states := counts.States
	unfinished := states[scheduler.Scheduled] + states[scheduler.Ready] + states[scheduler.Running] + states[scheduler.Waiting]
	if unfinished+schedules+states[scheduler.Failed] == 0 {
		return nil
	}
	return hasWork(fmt.Sprintf("queue %q has %d unfinished jobs, %d schedules and %d dead letters, which a delete would lose",
		q.Name(), unfinished, schedules, states[scheduler.Failed]))
}

func hasWork(loss string) error {
	return &api.Error{Code: api.HasWork, Message: loss + "; to go ahead, give Force"}
}
