package admin

import (
	"context"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/search"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A backfill is the body of schedules/backfill.
type backfill struct {
	inQueue
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// A scheduleUpdate is the body of schedules/update.
type scheduleUpdate struct {
	wire.ScheduleSpec
	Incarnation int64 `json:"incarnation"`
	Generation  int64 `json:"generation"`
}

// A preview is what an expression means, without a calendar.
type preview struct {
	Description string      `json:"description"`
	Upcoming    []time.Time `json:"upcoming"`
	wire.Warnings
}

func previewSchedule(_ context.Context, q query) (preview, error) {
	s := wire.ScheduleSpec{Name: q.name, Cron: q.Get("cron"), TZ: q.Get("tz"), Dialect: q.Get("dialect")}.Schedule()
	ticks, err := s.Preview(time.Now().Truncate(time.Second), 5)
	return preview{Description: s.Describe(), Upcoming: append([]time.Time{}, ticks...), Warnings: wire.Warnings{Warnings: s.Warnings()}}, err
}

func (h *Handler) scheduleRoutes() map[string]route {
	ref := func(s inQueue) scheduler.ScheduleRef {
		return h.jobs.Queue(s.Queue).Schedule(s.Name).AsSeen(s.IfIncarnation)
	}
	on := func(do func(scheduler.ScheduleRef, context.Context) error) route {
		return act(func(ctx context.Context, s inQueue) error { return do(ref(s), ctx) })
	}
	return map[string]route{
		"schedules/list":    list(h.listSchedules, "queue", "search", "state"),
		"schedules/preview": read(previewSchedule, "name", "cron", "tz", "dialect"),
		"schedules/get": read(func(ctx context.Context, q query) (wire.Schedule, error) {
			info, err := ref(inQueue{Queue: q.queue, Name: q.name}).Get(ctx)
			return wire.ScheduleOf(info, nil), err
		}, "queue", "name"),
		"schedules/put": write(func(ctx context.Context, s wire.ScheduleSpec) (wire.Warnings, error) {
			return h.storeSchedule(ctx, s, h.jobs.PutSchedule)
		}),
		"schedules/create": write(func(ctx context.Context, s wire.ScheduleSpec) (wire.Warnings, error) {
			return h.storeSchedule(ctx, s, h.jobs.CreateSchedule)
		}),
		"schedules/update": write(func(ctx context.Context, u scheduleUpdate) (wire.Warnings, error) {
			return h.storeSchedule(ctx, u.ScheduleSpec, func(ctx context.Context, s scheduler.Schedule) error {
				return h.jobs.UpdateSchedule(ctx, scheduler.ScheduleInfo{Schedule: s, Incarnation: u.Incarnation, Generation: u.Generation})
			})
		}),
		"schedules/pause":  on(scheduler.ScheduleRef.Pause),
		"schedules/resume": on(scheduler.ScheduleRef.Resume),
		"schedules/delete": on(scheduler.ScheduleRef.Delete),
		"schedules/trigger": write(func(ctx context.Context, s inQueue) (wire.Receipt, error) {
			receipt, err := ref(s).Trigger(ctx)
			return wire.ReceiptsOf(receipt)[0], err
		}),
		"schedules/backfill": write(func(ctx context.Context, b backfill) ([]wire.Receipt, error) {
			receipts, err := ref(b.inQueue).Backfill(ctx, b.From, b.To)
			return wire.ReceiptsOf(receipts...), err
		}),
	}
}

func (h *Handler) storeSchedule(ctx context.Context, spec wire.ScheduleSpec, put func(context.Context, scheduler.Schedule) error) (wire.Warnings, error) {
	s, err := wire.RestoredSchedule(ctx, h.jobs, spec)
	if err != nil {
		return wire.Warnings{}, err
	}
	return wire.Warnings{Warnings: s.Warnings()}, put(ctx, s)
}

// listSchedules yields those of one queue or, if none is named, of all.
func (h *Handler) listSchedules(ctx context.Context, q query) iter.Seq2[wire.Schedule, error] {
	states, err := choose(q, "state",
		wire.ScheduleActive, wire.ScheduleFailing, wire.ScheduleOverdue, wire.SchedulePaused, wire.ScheduleEnded, wire.ScheduleCorrupt)
	if err != nil {
		return each[wire.Schedule](nil, err)
	}
	text := search.For(q.search)
	return func(yield func(wire.Schedule, error) bool) {
		queues, err := h.queuesWithSchedules(ctx)
		if err != nil {
			yield(wire.Schedule{}, err)
		}
		for _, queue := range queues {
			if q.queue != "" && q.queue != queue.Name() {
				continue
			}
			for s, err := range wire.Map(queue.Schedules(ctx), wire.ScheduleOf) {
				s.Queue = queue.Name()
				if (err != nil || text.Matches(s.Name) && states.has(s.State)) && !yield(s, err) {
					return
				}
			}
		}
	}
}

func (h *Handler) calendarRoutes() map[string]route {
	return map[string]route{
		"calendars/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Calendar, error] {
			infos, err := h.jobs.Queue(q.queue).Calendars(ctx)
			return each(wire.CalendarsOf(infos...), err)
		}, "queue"),
		"calendars/get": read(func(ctx context.Context, q query) (wire.Calendar, error) {
			info, err := h.jobs.Queue(q.queue).Calendar(q.name).Get(ctx)
			return wire.CalendarsOf(info)[0], err
		}, "queue", "name"),
		"calendars/put": act(func(ctx context.Context, spec wire.CalendarSpec) error {
			c, err := spec.Calendar()
			if err != nil {
				return err
			}
			return h.jobs.Queue(spec.Queue).Calendar(spec.Name).Put(ctx, c)
		}),
		"calendars/delete": act(func(ctx context.Context, c inQueue) error {
			return h.jobs.Queue(c.Queue).Calendar(c.Name).AsSeen(c.IfIncarnation).Delete(ctx)
		}),
	}
}
