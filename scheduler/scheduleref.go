package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A ScheduleRef refers to a stored schedule, by its queue and name. Its methods
// fail with [store.ErrNotFound] if there is none.
type ScheduleRef struct {
	name  string
	queue QueueRef
	seen  kv.Seen
}

// AsSeen returns the reference with a condition. Its methods fail with [store.ErrConflict] unless the schedule
// still has that [ScheduleInfo.Incarnation].
func (r ScheduleRef) AsSeen(incarnation int64) ScheduleRef {
	r.seen = kv.Seen{Incarnation: incarnation}
	return r
}

// Schedule refers to one of the queue's schedules.
func (q QueueRef) Schedule(name string) ScheduleRef { return ScheduleRef{name: name, queue: q} }

// Name is the schedule's name.
func (r ScheduleRef) Name() string { return r.name }

func (r ScheduleRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s schedule %.300q in queue %.300q: %w", verb, r.name, r.queue.name, err)
}

// read returns the schedule's identity even if it fails because that is corrupt or missing.
func (r ScheduleRef) read(ctx context.Context) (schema.ScheduleState, error) {
	if err := errors.Join(r.queue.check(), check.Name("the name", r.name)); err != nil {
		return schema.ScheduleState{}, err
	}
	states, err := r.queue.stored.ReadSchedules(ctx, r.queue.s.db.Reader(), r.name)
	if err != nil {
		return schema.ScheduleState{}, err
	}
	s := states[0]
	if s.Revision == 0 {
		return s, s.Err
	}
	return s, cmp.Or(r.seen.Check(s.Incarnation, ""), s.Err)
}

// Pause stops the schedule's ticks, until [ScheduleRef.Resume]. Putting it again
// does not resume it.
func (r ScheduleRef) Pause(ctx context.Context) error { return r.wrap("pause", r.setPaused(ctx, true)) }

// Resume lets the next tick fire. Those of the pause are not made up.
func (r ScheduleRef) Resume(ctx context.Context) error {
	return r.wrap("resume", r.setPaused(ctx, false))
}

func (r ScheduleRef) setPaused(ctx context.Context, paused bool) error {
	return kv.RetryOnConflict(ctx, func() error {
		s, err := r.read(ctx)
		if err != nil || s.Paused == paused {
			return err
		}
		return r.queue.s.commit(ctx, r.queue.stored.SetSchedulePaused(s.Schedule, paused, r.queue.s.now()))
	})
}

// Trigger enqueues the schedule's job now, even if it is paused. That is not a
// tick: it is never skipped, and does not count towards [Schedule.MaxTicks].
// Unless the policy is [OverlapAllow], the job shares a concurrency key with the schedule's
// other jobs, and so waits for those that are unfinished.
func (r ScheduleRef) Trigger(ctx context.Context) (Receipt, error) {
	s, err := r.read(ctx)
	if err != nil {
		return Receipt{}, r.wrap("trigger", err)
	}
	receipts, err := r.enqueue(ctx, &s.Schedule, s.NewJob(r.queue.s.now()))
	return receipts[0], r.wrap("trigger", err)
}

// WaitTick returns the job of the tick at an instant, once it has an outcome. It fails with
// [store.ErrNotFound] if there is no such job, and none will come as the schedule stands: the
// instant is no tick, or was passed over, or the schedule is paused or has ended.
func (r ScheduleRef) WaitTick(ctx context.Context, instant time.Time) (JobInfo, error) {
	var id string
	err := r.queue.check()
	if err == nil {
		err = r.queue.s.db.Feeds().Await(ctx, func() (bool, error) {
			s, err := r.read(ctx)
			if err != nil {
				return false, err
			}
			id = schema.TickID(r.name, s.Incarnation, stamp.Of(instant))
			return !mayYetFire(&s, stamp.Of(instant), r.queue.s.now()), nil
		}, r.queue.stored.ScheduleSpans(r.name)...)
	}
	if err != nil {
		return JobInfo{}, r.wrap("wait for a tick of", err)
	}
	return r.queue.Job(id).Wait(ctx)
}

func mayYetFire(s *schema.ScheduleState, instant, now stamp.Time) bool {
	if s.Paused || s.IsSpent() || instant <= s.Since || dispatch.Passed(&s.Position, instant, now) {
		return false
	}
	instants, err := dispatch.NewSchedule(&s.Schedule, s.Calendar)
	return err == nil && instants.Next(instant-1) == instant
}

// Backfill enqueues a job for each instant from one time to another, both
// included and in the past: at most 10,000. An instant whose job is still stored
// is a [store.Duplicate]. Like triggers, these jobs are not ticks.
func (r ScheduleRef) Backfill(ctx context.Context, from, to time.Time) ([]Receipt, error) {
	receipts, err := r.backfill(ctx, stamp.NotBefore(from), stamp.Of(to))
	return receipts, r.wrap("backfill", err)
}

func (r ScheduleRef) backfill(ctx context.Context, from, to stamp.Time) ([]Receipt, error) {
	s, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	instants, err := dispatch.NewSchedule(&s.Schedule, s.Calendar)
	now := r.queue.s.now()
	switch {
	case err != nil:
		return nil, err
	case from <= 0 || to < from || to > now:
		return nil, check.Refuse("the range must run forwards, and lie between 1970 and now")
	}
	n, _ := instants.Walk(from-1, to, math.MaxInt64)
	if err := check.Between("the number of instants in the range", n, 0, maxBacklogTicks); err != nil {
		return nil, err
	}
	jobs := make([]schema.Job, n)
	at := from - 1
	for i := range jobs {
		at = instants.Next(at)
		jobs[i] = s.TickJob(at, now)
	}
	return r.enqueue(ctx, &s.Schedule, jobs...)
}

func (r ScheduleRef) enqueue(ctx context.Context, s *schema.Schedule, jobs ...schema.Job) ([]Receipt, error) {
	receipts := make([]Receipt, len(jobs))
	for i, j := range jobs {
		receipts[i].JobRef = r.queue.Job(j.ID)
	}
	return r.queue.s.commitJobs(ctx, receipts, r.queue.stored.EnqueueScheduled(s, jobs))
}

// Delete removes the schedule, even a corrupt one, and its status. Its jobs stay,
// and it does not wait for them.
func (r ScheduleRef) Delete(ctx context.Context) error {
	return r.wrap("delete", r.deleteIf(ctx, func(*schema.ScheduleState) bool { return true }))
}

func (r ScheduleRef) deleteIf(ctx context.Context, wanted func(*schema.ScheduleState) bool) error {
	return kv.RetryOnConflict(ctx, func() error {
		s, err := r.read(ctx)
		if err != nil && !errors.Is(err, kv.ErrCorrupt) || !wanted(&s) {
			return err
		}
		return r.queue.s.commit(ctx, r.queue.stored.DeleteSchedule(s.Schedule))
	})
}
