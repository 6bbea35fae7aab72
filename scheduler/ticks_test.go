package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func TestTicksThatMakeNoJobLeaveATrace(t *testing.T) {
	t.Parallel()
	ctx := Context(t)
	clock := schedulertest.NewClock(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
	jobs := Must(scheduler.New(Start(t).Store("a"), scheduler.Config{Clock: clock}))(t)
	kind := scheduler.NewKind[int]("report")
	require.NoError(t, scheduler.Handle(jobs, kind, func(_ context.Context, job *scheduler.Attempt, _ int) error {
		if job.ScheduledAt().Hour() == 0 {
			return scheduler.Permanent(errors.New("a tick fails"))
		}
		return nil
	}))
	Run(t, jobs.Run)
	holidays := jobs.Queue("").Calendar("holidays")
	require.NoError(t, holidays.Create(ctx, scheduler.Calendar{Dates: []string{"2030-01-02"}}))
	require.ErrorIs(t, holidays.Create(ctx, scheduler.Calendar{}), store.ErrExists)
	require.ErrorIs(t, holidays.Update(ctx, clock.Now().Add(-time.Second), scheduler.Calendar{}), store.ErrConflict)
	require.NoError(t, jobs.PutSchedule(ctx, scheduler.Schedule{Name: "daily", Cron: "@daily", Calendar: "holidays", Job: kind.Job(0)}))
	daily := jobs.Queue("").Schedule("daily")
	shows := func(want string) {
		t.Helper()
		Until(t, "its ticks are "+want, func() bool {
			info := Must(daily.Get(ctx))(t)
			got := ""
			for _, s := range info.Recent {
				got += fmt.Sprintf("%s %d-%d x%d; ", s.Fate, s.First.Day(), s.Last.Day(), s.Count)
			}
			return info.Status.Fresh && got == want
		})
	}
	const day = 24 * time.Hour
	shows("")
	clock.Advance(day)
	shows("blocked 2-2 x1; ")
	require.NoError(t, daily.Pause(ctx))
	clock.Advance(2 * day)
	shows("blocked 2-2 x1; paused 3-4 x2; ")
	require.NoError(t, daily.Resume(ctx))
	shows("blocked 2-2 x1; paused 3-4 x2; ")
	clock.Advance(day)
	shows("blocked 2-2 x1; paused 3-4 x2; fired 5-5 x1; ")

	Must(Must(daily.Trigger(ctx))(t).Wait(ctx))(t)
	Until(t, "the trigger has succeeded", func() bool { return Must(daily.Get(ctx))(t).Status.LastOutcome == scheduler.Succeeded })
	require.Equal(t, scheduler.Failed, Must(daily.Get(ctx))(t).Status.LastJobOutcome)
}
