package browser

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
)

func TestCalendarsAndTheTicksThatMadeNoJob(t *testing.T) {
	st, ctx := Start(t).Store("ui"), Context(t)
	clock := schedulertest.NewClock(time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC))
	jobs := Must(scheduler.New(st, scheduler.Config{Clock: clock}))(t)
	kind := scheduler.NewKind[int]("report")
	require.NoError(t, scheduler.Handle(jobs, kind, func(_ context.Context, job *scheduler.Attempt, _ int) error {
		if job.ScheduledAt().Minute() == 30 {
			return scheduler.Permanent(errors.New("a tick fails"))
		}
		return nil
	}))
	Run(t, jobs.Run)
	b := open(t, st, admin.Config{Writes: true, Jobs: jobs})

	upload := func(text string) {
		b.sees("Add those of a file")
		b.eval(`[new DataTransfer()].map(d => (d.items.add(new File([%s], 'days.ics')), document.querySelector('[name=file]').files = d.files))`, text)
	}
	b.visit("calendars", "This queue has no calendars")
	b.click("New calendar", "")
	upload("BEGIN:VCALENDAR\r\nVERSION:2.0\r\nBEGIN:VEVENT\r\nUID:1\r\nDTSTART;VALUE=DATE:20991225\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n")
	b.fill("dates", "2020-01-02", "name", "holidays\r")
	b.sees("saved, with 1 date from the file")
	b.visit("calendar?name=holidays&month=2099-11", "November 2099")
	b.click("Later month", "")
	b.sees("December 2099", "25 all day")
	require.Equal(t, "2", b.eval("document.querySelector('ol.month li').style.gridColumnStart"), "it begins on a Tuesday")
	b.click("Edit", "")
	upload("no date at all\nnor here\n")
	b.click("Save", "")
	Until(t, "the error is beside the file", func() bool { return b.eval("document.querySelector('[aria-invalid]')?.name") == "file" })
	b.eval("document.querySelector('[name=file]').value = ''")
	b.fill("dates", "2020-01-02\r2099-12-31T10:00:00Z..2099-12-31T11:30:00Z")
	b.click("Save", "")
	b.sees("31 10:00 to 11:30 UTC")

	require.NoError(t, jobs.PutSchedule(ctx, scheduler.Schedule{Name: "daily", Cron: "30 12 * * *", Zone: "Asia/Tokyo", Calendar: "holidays", Jitter: time.Second, Job: kind.Job(0)}))
	daily := jobs.Queue("").Schedule("daily")
	settle := func() {
		Until(t, "the leader has seen it", func() bool { return Must(daily.Get(ctx))(t).Status.Fresh })
	}
	settle()
	clock.Advance(24 * time.Hour)
	b.visit("schedule?name=daily", "1 lately blocked", "It fell on the calendar", "12:30:00 PM GMT+9", "Jitter 1s")
	b.click("Backfill a period", "")
	b.fill("from", "2020-01-02T00:00:00Z", "to", "2020-01-02T11:00:00Z\r")
	b.sees("once those that calendar holidays blocks")
	b.click("Back", "")

	require.NoError(t, daily.Pause(ctx))
	settle()
	clock.Advance(48 * time.Hour)
	require.NoError(t, daily.Resume(ctx))
	b.click("Backfill these", "paused")
	b.click("Backfill these", "2 paused ticks")
	b.sees("2 jobs enqueued")
	Until(t, "both have ended", func() bool {
		return b.eval("document.querySelectorAll('td[data-title=State] .badge.red').length") == "2"
	})

	clock.Advance(24 * time.Hour)
	b.visit("schedules", "failing")
	Until(t, "the tick has failed", func() bool { return Must(daily.Get(ctx))(t).Status.LastJobOutcome == scheduler.Failed })
	b.click("Run now", "")
	b.sees("Tokyo", "holidays says active")
	require.Contains(t, b.text(`td[data-title="Last tick"]`), "failed")

	b.click("Edit", "")
	b.click("More settings", "")
	b.fill("start", "2099-06-01T00:00:00Z", "max_ticks", "3")
	Until(t, "the preview has what is left of three ticks", func() bool {
		return b.eval("document.querySelector('.preview').innerText.match(/6\\/.\\/2099, 12:30:00.PM GMT\\+9/g)?.length") == "2"
	})

	b.visit("search?search=holi", "holidays calendar")
	b.click("holidays", "")
	b.sees("Used by daily")
	b.click("daily", "")
	b.sees("Calendar holidays")
}
