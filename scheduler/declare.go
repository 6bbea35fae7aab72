package scheduler

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// PutSchedule creates a schedule in its job's queue, or edits the one of that
// name. Every process can call it at start: putting the same again changes
// nothing, and no put undoes a pause. A change to when it fires takes effect from
// now, by this process's clock, and never fires for the past.
func (s *Scheduler) PutSchedule(ctx context.Context, schedule Schedule) error {
	r := s.Queue(schedule.Job.Queue).Schedule(schedule.Name)
	stored, err := schedule.stored("")
	if err == nil {
		err = r.put(ctx, stored)
	}
	return r.wrap("put", err)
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
	type place struct{ queue, name string }
	declared := map[place]storedSchedule{}
	err := check.Name("the owner", owner)
	for _, schedule := range schedules {
		r := s.Queue(schedule.Job.Queue).Schedule(schedule.Name)
		stored, invalid := schedule.stored(owner)
		if _, twice := declared[place{r.queue.name, r.name}]; twice {
			invalid = errors.Join(invalid, check.Refuse("it is declared twice"))
		}
		declared[place{r.queue.name, r.name}], err = stored, errors.Join(err, r.wrap("declare", invalid))
	}
	if err != nil {
		return err
	}
	puts, putting := errgroup.WithContext(ctx)
	puts.SetLimit(64) // side by side, they share requests
	for at, stored := range declared {
		r := s.Queue(at.queue).Schedule(at.name)
		puts.Go(func() error { return r.wrap("declare", r.put(putting, stored)) })
	}
	if err := puts.Wait(); err != nil {
		return err
	}
	queues, err := s.Queues(ctx)
	for _, q := range queues {
		for info, err := range q.Schedules(ctx) {
			if _, kept := declared[place{q.name, info.Name}]; err == nil && info.Owner == owner && !kept {
				err = q.Schedule(info.Name).deleteIf(ctx, func(now scheduleEntry, p dispatch.Position) bool {
					return now.Owner == owner && !now.Paused && !now.isSpent(p)
				})
			}
			if err != nil && !errors.Is(err, kv.ErrCorrupt) && !errors.Is(err, kv.ErrNotFound) {
				return fmt.Errorf("drop the schedules that %q no longer declares: %w", owner, err)
			}
		}
	}
	return err
}

func (r ScheduleRef) put(ctx context.Context, wanted storedSchedule) error {
	return kv.RetryOnConflict(ctx, func() error {
		s, _, err := r.read(ctx)
		if err != nil && !errors.Is(err, kv.ErrNotFound) && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
		old, now := s.storedSchedule, r.queue.s.now()
		s.Timetable, s.Overlap, s.Job, s.Owner = wanted.Timetable, wanted.Overlap, wanted.Job, cmp.Or(wanted.Owner, old.Owner)
		if s.Timetable != old.Timetable {
			s.Since = now
		}
		if s.Cron != old.Cron {
			s.Anchor = stamp.Of(now.Time().Truncate(time.Millisecond))
		}
		if bytes.Equal(kv.Encode("", s.storedSchedule, nil).Value, kv.Encode("", old, nil).Value) {
			return nil
		}
		return r.save(ctx, s)
	})
}
