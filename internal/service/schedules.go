package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/internal/service/kinds"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (s *Service) addSchedules() {
	list(s, api.SchedulesList, s.listSchedules)
	handle(s, api.SchedulesGet, func(ctx context.Context, n api.NamedInQueue) (api.Schedule, error) {
		info, err := s.Jobs.Queue(n.Queue).Schedule(n.Name).Get(ctx)
		schedule := scheduleOf(info, nil)
		if visitOf(ctx).Role != api.ViewerRole {
			err = cmp.Or(err, unlessDamaged(info.Omitted)) // an edit of what is shown would store it without its arguments
		}
		if err == nil {
			schedule.LastAct, err = s.lastAct(ctx, "schedules", schedule.Queue, n.Name, info.Incarnation)
		}
		return schedule, err
	})
	list(s, api.SchedulesHistory, func(ctx context.Context, q api.TickQuery) iter.Seq2[api.TickStretch, error] {
		return views(s.Jobs.Queue(q.Queue).Schedule(q.Name).History(ctx), func(t scheduler.TickStretch, _ error) api.TickStretch { return bind.Out[api.TickStretch](t) })
	})
	handle(s, api.SchedulesPreview, preview)
	handle(s, api.SchedulesPut, func(ctx context.Context, spec api.ScheduleSpec) (api.Warnings, error) {
		return s.storeSchedule(ctx, spec, s.Jobs.PutSchedule)
	})
	handle(s, api.SchedulesCreate, func(ctx context.Context, spec api.ScheduleSpec) (api.Warnings, error) {
		return s.storeSchedule(ctx, spec, s.Jobs.CreateSchedule)
	})
	handle(s, api.SchedulesUpdate, func(ctx context.Context, u api.ScheduleUpdate) (api.Warnings, error) {
		return s.storeSchedule(ctx, u.ScheduleSpec, func(ctx context.Context, schedule scheduler.Schedule) error {
			return s.Jobs.UpdateSchedule(ctx, scheduler.ScheduleInfo{Schedule: schedule, Incarnation: u.Incarnation, Generation: u.Generation})
		})
	})
	actOn(s, api.SchedulesPause, s.schedule, scheduler.ScheduleRef.Pause)
	actOn(s, api.SchedulesResume, s.schedule, scheduler.ScheduleRef.Resume)
	actOn(s, api.SchedulesDelete, s.schedule, scheduler.ScheduleRef.Delete)
	handle(s, api.SchedulesTrigger, func(ctx context.Context, r api.RefInQueue) (api.Receipt, error) {
		receipt, err := s.schedule(r).Trigger(ctx)
		return receiptOf(receipt, r.Queue), err
	})
	handle(s, api.SchedulesBackfill, func(ctx context.Context, b api.Backfill) ([]api.Receipt, error) {
		stored, err := s.schedule(b.RefInQueue).Backfill(ctx, b.From, cmp.Or(b.To, time.Now()))
		receipts := make([]api.Receipt, len(stored))
		for i, r := range stored {
			receipts[i] = receiptOf(r, b.Queue)
		}
		return receipts, err
	})
}

func (s *Service) schedule(r api.RefInQueue) scheduler.ScheduleRef {
	return s.Jobs.Queue(r.Queue).Schedule(r.Name).AsSeen(r.IfIncarnation)
}

func preview(_ context.Context, e api.Expression) (api.Preview, error) {
	s := bind.In[scheduler.Schedule](e)
	ticks, err := s.Preview(time.Now().Truncate(time.Second), 5)
	return api.Preview{Description: s.Describe(), Upcoming: append([]time.Time{}, ticks...), Warnings: api.Warnings{Warnings: s.Warnings()}}, err
}

// wholeSchedule fills in what a spec hides from the schedule that is stored, and what it leaves out from its kind's defaults.
func (s *Service) wholeSchedule(ctx context.Context, spec api.ScheduleSpec) (scheduler.Schedule, error) {
	if err := cmp.Or(kinds.CheckNesting(&spec.Work), spec.Schedule().Validate()); err != nil {
		return scheduler.Schedule{}, err
	}
	queue := s.Jobs.Queue(spec.Queue)
	stored, unread := queue.Schedule(spec.Name).Get(ctx)
	if unlessAbsent(unread) != nil {
		return scheduler.Schedule{}, unread
	}
	if err := restore(&spec.Work, new(api.NewJobOf(stored.Job).Work)); err != nil {
		return scheduler.Schedule{}, err
	}
	schedule := spec.Schedule()
	job, err := s.kinds(ctx).Complete(ctx, schedule.Job, "")
	// The queue is part of a schedule's name, so it is never chosen silently.
	if err == nil && spec.Queue == "" && s.Jobs.Queue(job.Queue).Name() != queue.Name() && errors.Is(unread, store.ErrNotFound) {
		err = check.Invalid(fmt.Errorf("kind %q belongs to queue %q: name the schedule's queue, with Queue", job.Kind, job.Queue))
	}
	schedule.Job = job
	schedule.Job.Queue = queue.Name()
	return schedule, err
}

func (s *Service) storeSchedule(ctx context.Context, spec api.ScheduleSpec, put func(context.Context, scheduler.Schedule) error) (api.Warnings, error) {
	schedule, err := s.wholeSchedule(ctx, spec)
	if err != nil {
		return api.Warnings{}, err
	}
	return api.Warnings{Warnings: schedule.Warnings()}, put(ctx, schedule)
}

func (s *Service) listSchedules(ctx context.Context, q api.ScheduleQuery) iter.Seq2[api.Schedule, error] {
	text := search.For(q.Search)
	return func(yield func(api.Schedule, error) bool) {
		queues, err := s.queuesWithSchedules(ctx, q.Queue)
		if err != nil {
			yield(api.Schedule{}, err)
			return
		}
		for _, queue := range queues {
			for one, err := range views(s.Jobs.Queue(queue).Schedules(ctx), scheduleOf) {
				one.Queue = queue
				if (err != nil || text.Matches(one.Name) && isAmong(one.State, q.States)) && !yield(one, err) {
					return
				}
			}
		}
	}
}

// queuesWithSchedules returns the one that is named, or else all, unless the index can tell which have none.
func (s *Service) queuesWithSchedules(ctx context.Context, named string) (queues []string, _ error) {
	m := s.mirror.Load()
	switch {
	case named != "":
		return []string{named}, nil
	case m == nil:
		return namesOf(s.Jobs.Queues(ctx))
	}
	statuses, err := m.Statuses(ctx)
	for _, status := range statuses {
		if status.Schedules > 0 {
			queues = append(queues, status.Info.Name)
		}
	}
	return queues, err
}

// scheduleSpecOf spells defaults as a stored schedule does.
func scheduleSpecOf(s scheduler.Schedule) api.ScheduleSpec {
	if s.Blocked == scheduler.BlockedSkip {
		s.Blocked = ""
	}
	s.Missed = cmp.Or(s.Missed, scheduler.MissedLatest)
	s.Overlap = cmp.Or(s.Overlap, scheduler.OverlapSkip)
	spec := bind.Out[api.ScheduleSpec](s)
	for w := range spec.All() {
		w.Queue = cmp.Or(w.Queue, scheduler.DefaultQueue)
	}
	return spec
}

// scheduleOf converts a schedule, and the error of one that is corrupt.
func scheduleOf(info scheduler.ScheduleInfo, corrupt error) api.Schedule {
	s := bind.Out[api.Schedule](info)
	s.ScheduleSpec = scheduleSpecOf(info.Schedule)
	prepareToShow(&s.Work, mask.ForScreen)
	s.State = scheduleStateOf(&info, corrupt)
	s.Description = info.Describe()
	s.Warnings = info.Warnings()
	s.Corrupt = problem(corrupt)
	return s
}

func scheduleStateOf(info *scheduler.ScheduleInfo, corrupt error) api.ScheduleState {
	s := &info.Status
	switch {
	case corrupt != nil:
		return api.ScheduleCorrupt
	case info.Paused:
		return api.SchedulePaused
	case s.Fresh && s.Next.IsZero():
		return api.ScheduleEnded
	case !s.Overdue.IsZero() && time.Since(s.Overdue) > info.Jitter+health.TickPatience:
		return api.ScheduleOverdue
	case s.LastOutcome == scheduler.Failed || s.LastOutcome == scheduler.Expired:
		return api.ScheduleFailing
	}
	return api.ScheduleActive
}

// unlessDamaged passes over content that is lost for good, so that a person can still see and replace what had it.
func unlessDamaged(omitted error) error {
	if errors.Is(omitted, store.ErrCorrupt) {
		return nil
	}
	return omitted
}
