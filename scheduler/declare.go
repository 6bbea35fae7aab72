package scheduler

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// PutSchedule creates a schedule in its job's queue, or edits the one of that
// name. Every process can call it at start: putting the same again changes
// nothing, and no put undoes a pause. A change to when it fires takes effect from
// now, by this process's clock, and never fires for the past.
func (s *Scheduler) PutSchedule(ctx context.Context, schedule Schedule) error {
	return s.putSchedule(ctx, "put", schedule, anyState)
}

// CreateSchedule is [Scheduler.PutSchedule] for a new schedule. It fails with [store.ErrExists].
func (s *Scheduler) CreateSchedule(ctx context.Context, schedule Schedule) error {
	return s.putSchedule(ctx, "create", schedule, func(stored *schema.ScheduleState) error {
		if stored.Revision != 0 {
			return kv.ErrExists
		}
		return nil
	})
}

// UpdateSchedule puts info.Schedule, if the schedule is as it was read. It fails with [store.ErrConflict] or
// [store.ErrNotFound], so that two editors cannot undo each other.
func (s *Scheduler) UpdateSchedule(ctx context.Context, info ScheduleInfo) error {
	return s.putSchedule(ctx, "update", info.Schedule, func(stored *schema.ScheduleState) error {
		switch {
		case stored.Revision == 0:
			return kv.ErrNotFound
		case stored.Incarnation != info.Incarnation || stored.Generation != info.Generation:
			return kv.Stale("someone has edited the schedule")
		}
		return nil
	})
}

// A putCondition returns why a schedule, as it is stored, must not be replaced.
type putCondition func(*schema.ScheduleState) error

func anyState(*schema.ScheduleState) error { return nil }

func (s *Scheduler) putSchedule(ctx context.Context, verb string, schedule Schedule, condition putCondition) error {
	r := s.Queue(schedule.Job.Queue).Schedule(schedule.Name)
	stored, err := schedule.stored("")
	if err == nil {
		err = r.put(ctx, stored, condition)
	}
	if err == nil {
		r.logWarnings(schedule)
	}
	return r.wrap(verb, err)
}

// DeclareSchedules makes the given schedules the whole set of an owner, such as a
// service: it puts each, and deletes those, in any queue, that the owner declared
// before and now leaves out. It checks them all first. If it fails part-way, call
// it again.
//
// It does not delete a schedule that is paused, or has made its MaxTicks. During a rolling
// deploy an older process leaves out what a newer one declares, and the schedule would come
// back running. Such a schedule fires nothing, and can be deleted by hand.
func (s *Scheduler) DeclareSchedules(ctx context.Context, owner string, schedules ...Schedule) error {
	declared := map[scheduleID]schema.ScheduleSpec{}
	errs := []error{check.Name("the owner", owner)}
	for _, schedule := range schedules {
		r := s.Queue(schedule.Job.Queue).Schedule(schedule.Name)
		id := scheduleID{queue: r.queue.name, name: r.name}
		spec, invalid := schedule.stored(owner)
		if _, twice := declared[id]; twice {
			invalid = errors.Join(invalid, check.Refuse("it is declared twice"))
		}
		r.logWarnings(schedule)
		declared[id] = spec
		errs = append(errs, r.wrap("declare", invalid))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	puts, putCtx := errgroup.WithContext(ctx)
	puts.SetLimit(64) // side by side, they share requests
	for id, spec := range declared {
		r := s.Queue(id.queue).Schedule(id.name)
		puts.Go(func() error { return r.wrap("declare", r.put(putCtx, spec, anyState)) })
	}
	if err := puts.Wait(); err != nil {
		return err
	}
	return s.dropUndeclared(ctx, owner, declared)
}

type scheduleID struct{ queue, name string }

func (s *Scheduler) dropUndeclared(ctx context.Context, owner string, declared map[scheduleID]schema.ScheduleSpec) error {
	queues, err := s.Queues(ctx)
	if err != nil {
		return err
	}
	droppable := func(current *schema.ScheduleState) bool {
		return current.Owner == owner && !current.Paused && !current.IsSpent()
	}
	for _, q := range queues {
		for info, err := range q.Schedules(ctx) {
			_, kept := declared[scheduleID{queue: q.name, name: info.Name}]
			if err == nil && info.Owner == owner && !kept {
				err = q.Schedule(info.Name).deleteIf(ctx, droppable)
			}
			if err != nil && !errors.Is(err, kv.ErrCorrupt) && !errors.Is(err, kv.ErrNotFound) {
				return fmt.Errorf("drop the schedules that %q no longer declares: %w", owner, err)
			}
		}
	}
	return nil
}

func (r ScheduleRef) logWarnings(s Schedule) {
	for _, warning := range s.Warnings() {
		r.queue.s.db.Process().Log.Warn("a schedule may not mean what its author meant",
			zap.String("queue", r.queue.name), zap.String("schedule", r.name), zap.String("why", warning))
	}
}

func (r ScheduleRef) put(ctx context.Context, wanted schema.ScheduleSpec, condition putCondition) error {
	return kv.RetryOnConflict(ctx, func() error {
		s, err := r.read(ctx)
		if err != nil && !errors.Is(err, kv.ErrNotFound) && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
		if err := condition(&s); err != nil {
			return err
		}
		if wanted.ZoneErr != nil && s.Revision == 0 {
			return wanted.ZoneErr // one that format 1 has stored can still be put at each start
		}
		if wanted.Doubt != nil && (s.Cron != wanted.Cron || s.Dialect != wanted.Dialect) {
			return wanted.Doubt // one that is stored can be put at each start, also once its years are past
		}
		return r.queue.s.payloads().Commit(ctx, func(seal *payload.Sealer) (kv.Write, bool) {
			stored := wanted
			stored.Job = *wanted.Job.Sealed(seal, &s.Job)
			return r.queue.stored.PutSchedule(s.Schedule, stored, r.queue.s.now())
		})
	})
}
