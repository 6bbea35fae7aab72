package service

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/cron/datefile"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/scheduler"
)

func (s *Service) addCalendars() {
	list(s, api.CalendarsList, func(ctx context.Context, q api.CalendarQuery) iter.Seq2[api.Calendar, error] {
		return views(seq.Of(s.Jobs.Queue(q.Queue).Calendars(ctx)), calendarOf)
	})
	handle(s, api.CalendarsGet, func(ctx context.Context, n api.NamedInQueue) (api.Calendar, error) {
		info, err := s.Jobs.Queue(n.Queue).Calendar(n.Name).Get(ctx)
		return calendarOf(info, nil), err
	})
	handle(s, api.CalendarsPut, s.putCalendar)
	handle(s, api.CalendarsCreate, func(ctx context.Context, spec api.CalendarSpec) (api.Warnings, error) {
		return s.storeCalendar(ctx, spec, scheduler.CalendarRef.Create)
	})
	handle(s, api.CalendarsUpdate, func(ctx context.Context, u api.CalendarUpdate) (api.Warnings, error) {
		return s.storeCalendar(ctx, u.CalendarSpec, func(r scheduler.CalendarRef, ctx context.Context, c scheduler.Calendar) error {
			return r.Update(ctx, u.EditedAt, c)
		})
	})
	handle(s, api.CalendarsRead, readCalendarFile)
	act(s, api.CalendarsDelete, func(ctx context.Context, r api.RefInQueue) error {
		return s.Jobs.Queue(r.Queue).Calendar(r.Name).AsSeen(r.IfIncarnation).Delete(ctx)
	})
}

func (s *Service) putCalendar(ctx context.Context, spec api.CalendarSpec) (api.Warnings, error) {
	return s.storeCalendar(ctx, spec, scheduler.CalendarRef.Put)
}

func (s *Service) storeCalendar(ctx context.Context, spec api.CalendarSpec, put func(scheduler.CalendarRef, context.Context, scheduler.Calendar) error) (api.Warnings, error) {
	c, err := spec.Calendar()
	if err != nil {
		return api.Warnings{}, err
	}
	return api.Warnings{Warnings: health.CalendarWarnings(c, time.Now())}, put(s.Jobs.Queue(spec.Queue).Calendar(spec.Name), ctx, c)
}

func readCalendarFile(_ context.Context, f api.CalendarFile) (api.CalendarDates, error) {
	name := fmt.Sprintf("%.200s", cmp.Or(f.File, "the file"))
	if err := check.Size(name, len(f.Content), datefile.MaxBytes); err != nil {
		return api.CalendarDates{}, err
	}
	text, err := textfile.Decode(name, f.Content)
	if err != nil {
		return api.CalendarDates{}, check.Invalid(err)
	}
	dates, err := datefile.Parse(name, text, datefile.Options{Zone: f.TZ, Now: time.Now()})
	return api.CalendarDates{Dates: append([]string{}, dates...)}, check.Invalid(err)
}

// calendarSpecOf spells a calendar as a stored one is.
func calendarSpecOf(queue, name string, c scheduler.Calendar) api.CalendarSpec {
	spec := api.CalendarSpec{Name: name, Queue: cmp.Or(queue, scheduler.DefaultQueue), Dates: append([]string{}, c.Dates...)}
	for _, r := range c.Ranges {
		spec.Dates = append(spec.Dates, r.From.UTC().Format(time.RFC3339Nano)+".."+r.To.UTC().Format(time.RFC3339Nano))
	}
	slices.Sort(spec.Dates)
	spec.Dates = slices.Compact(spec.Dates)
	return spec
}

func calendarOf(info scheduler.CalendarInfo, _ error) api.Calendar {
	c := bind.Out[api.Calendar](info)
	c.CalendarSpec = calendarSpecOf(info.Queue, info.Name, info.Calendar)
	return c
}
