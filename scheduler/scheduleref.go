package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A ScheduleRef refers to a stored schedule, by its queue and name. Its methods
// fail with [store.ErrNotFound] if there is none.
type ScheduleRef struct {
	name  string
	queue QueueRef
}

// Schedule refers to one of the queue's schedules.
func (q QueueRef) Schedule(name string) ScheduleRef { return ScheduleRef{name, q} }

// Name is the schedule's name.
func (r ScheduleRef) Name() string { return r.name }

func (r ScheduleRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s schedule %.300q in queue %.300q: %w", verb, r.name, r.queue.name, err)
}

// read returns the schedule and its position, at one revision.
func (r ScheduleRef) read(ctx context.Context) (scheduleEntry, kv.Entry, error) {
	if err := errors.Join(r.queue.check(), check.Name("the name", r.name)); err != nil {
		return scheduleEntry{}, kv.Entry{}, err
	}
	found, _, err := r.queue.s.db.Reader().GetAll(ctx, r.queue.keys.schedule(r.name), r.queue.keys.position(r.name))
	if err != nil {
		return scheduleEntry{}, kv.Entry{}, err
	}
	s, err := decodeSchedule(r.name, found[0])
	return s, found[1], err
}

// save stores the next generation of a schedule that is still as it was read.
func (r ScheduleRef) save(ctx context.Context, s scheduleEntry) error {
	k := r.queue.keys
	s.Generation++
	w := k.unchanged(s)
	w.Verb, w.Guards = "store", append(w.Guards, k.gate.Alive())
	w.Ops = []kv.Op{kv.Encode(k.schedule(s.name), s.storedSchedule, s.unknown)}
	_, err := r.queue.s.db.Committer().Commit(ctx, w)
	return err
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
		s, _, err := r.read(ctx)
		if err != nil || s.Paused == paused {
			return err
		}
		s.Paused, s.Since = paused, r.queue.s.now()
		return r.save(ctx, s)
	})
}

// Trigger enqueues the schedule's job now, even if it is paused. That is not a
// tick: it is never skipped, and does not count towards [Schedule.MaxTicks].
func (r ScheduleRef) Trigger(ctx context.Context) (Receipt, error) {
	s, _, err := r.read(ctx)
	if err != nil {
		return Receipt{}, r.wrap("trigger", err)
	}
	receipts, err := r.enqueue(ctx, s, s.job(r.queue.s.now()))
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
			s, position, err := r.read(ctx)
			if err != nil {
				return false, err
			}
			id = dispatch.TickID(r.name, s.incarnation, stamp.Of(instant))
			return !s.mayYetFire(stamp.Of(instant), position, r.queue.s.now()), nil
		}, kv.Span{Key: r.queue.keys.schedule(r.name)}, kv.Span{Key: r.queue.keys.position(r.name)})
	}
	if err != nil {
		return JobInfo{}, r.wrap("wait for a tick of", err)
	}
	return r.queue.Job(id).Wait(ctx)
}

func (s scheduleEntry) mayYetFire(instant stamp.Time, position kv.Entry, now stamp.Time) bool {
	p, _ := s.position(position)
	if s.Paused || s.isSpent(p) || instant <= s.Since || p.Passed(instant, now) {
		return false
	}
	calendar, err := s.calendar()
	return err == nil && calendar.Next(instant-1) == instant
}

// Backfill enqueues a job for each instant from one time to another, both
// included and in the past: at most 10,000. An instant whose job is still stored
// is a [store.Duplicate]. Like triggers, these jobs are not ticks.
func (r ScheduleRef) Backfill(ctx context.Context, from, to time.Time) ([]Receipt, error) {
	receipts, err := r.backfill(ctx, stamp.NotBefore(from), stamp.Of(to))
	return receipts, r.wrap("backfill", err)
}

func (r ScheduleRef) backfill(ctx context.Context, from, to stamp.Time) ([]Receipt, error) {
	s, _, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	calendar, err := s.calendar()
	now := r.queue.s.now()
	switch {
	case err != nil:
		return nil, err
	case from <= 0 || to < from || to > now:
		return nil, check.Refuse("the range must run forwards, and lie between 1970 and now")
	}
	n, _ := calendar.Walk(from-1, to, math.MaxInt64)
	if err := check.Between("the number of instants in the range", n, 0, maxBacklogTicks); err != nil {
		return nil, err
	}
	jobs := make([]dispatch.Job, n)
	for i, at := 0, from-1; i < len(jobs); i++ {
		at = calendar.Next(at)
		jobs[i] = s.tickJob(at, now)
	}
	return r.enqueue(ctx, s, jobs...)
}

func (r ScheduleRef) enqueue(ctx context.Context, s scheduleEntry, jobs ...dispatch.Job) ([]Receipt, error) {
	k := r.queue.keys
	receipts, writes := make([]Receipt, len(jobs)), make([]kv.Write, len(jobs))
	body := s.Job.encode() // one copy serves them all
	for i, j := range jobs {
		receipts[i].JobRef, writes[i] = r.queue.Job(j.ID), k.create(j, body, k.gate.Admit())
		writes[i].Guards = append(writes[i].Guards, kv.Created(k.schedule(s.name), s.incarnation))
	}
	return r.queue.s.commitJobs(ctx, receipts, writes)
}

// Delete removes the schedule, even a corrupt one, and its status. Its jobs stay,
// and it does not wait for them.
func (r ScheduleRef) Delete(ctx context.Context) error {
	return r.wrap("delete", r.deleteIf(ctx, func(scheduleEntry, dispatch.Position) bool { return true }))
}

func (r ScheduleRef) deleteIf(ctx context.Context, wanted func(scheduleEntry, dispatch.Position) bool) error {
	return kv.RetryOnConflict(ctx, func() error {
		s, position, err := r.read(ctx)
		p, _ := s.position(position)
		if err != nil && !errors.Is(err, kv.ErrCorrupt) || !wanted(s, p) {
			return err
		}
		w := r.queue.keys.unchanged(s)
		w.Verb, w.Ops = "delete", []kv.Op{kv.Delete(r.queue.keys.schedule(r.name)), kv.Delete(position.Key)}
		_, err = r.queue.s.db.Committer().Commit(ctx, w)
		return err
	})
}
