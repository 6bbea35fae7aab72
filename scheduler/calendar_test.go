package scheduler_test

import (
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

func (n *node) putCalendar(dates ...string) {
	n.t.Helper()
	require.NoError(n.t, n.Calendar("c").Put(Context(n.t), scheduler.Calendar{Dates: dates}))
	n.barrier()
}

// passDays advances the clock a day at a time, and returns the days of January on which "s" has fired.
func (n *node) passDays(clock *schedulertest.Clock, days int) (fired []int) {
	n.t.Helper()
	for range days {
		clock.Advance(24 * time.Hour)
		n.caughtUp(clock)
	}
	for _, offset := range n.instants() {
		fired = append(fired, noon.Add(offset).Day())
	}
	return fired
}

func (n *node) fates() (fates []string) {
	for _, s := range Must(n.Schedule("s").Get(Context(n.t)))(n.t).Recent {
		fates = append(fates, fmt.Sprint(s.Fate, " ", s.Count))
	}
	return fates
}

// It is Monday the 4th, and the schedule fires on Wednesdays and Saturdays.
func twiceAWeek(policy scheduler.BlockedPolicy) scheduler.Schedule {
	return scheduler.Schedule{Cron: "0 12 * * WED,SAT", Calendar: "c", Blocked: policy, Overlap: scheduler.OverlapAllow}
}

func TestABlockedTickIsSkippedOrMoved(t *testing.T) {
	t.Parallel()
	for policy, want := range map[scheduler.BlockedPolicy]struct {
		days  []int
		fates []string
	}{
		scheduler.BlockedSkip:     {[]int{9}, []string{"blocked 1", "fired 1"}},
		scheduler.BlockedNext:     {[]int{8, 9}, []string{"blocked 1", "moved 1", "fired 1"}},
		scheduler.BlockedPrevious: {[]int{5, 9}, []string{"moved 1", "blocked 1", "fired 1"}},
	} {
		t.Run(string(policy), func(t *testing.T) {
			_, n, clock := single(t)
			n.putCalendar("2027-01-06", "2027-01-07")
			n.put(twiceAWeek(policy))
			require.Equal(t, want.days[0], Must(n.Schedule("s").Get(Context(t)))(t).Upcoming[0].Day())
			require.Equal(t, want.days, n.passDays(clock, 6))
			require.Equal(t, want.fates, n.fates())
		})
	}
}

func TestAnEditedCalendarNeverFiresForThePast(t *testing.T) {
	_, n, clock := single(t)
	n.putCalendar("2027-01-06", "2027-01-13")
	n.put(twiceAWeek(scheduler.BlockedSkip))
	require.Empty(t, n.passDays(clock, 3))
	n.putCalendar("2027-01-09")
	require.Equal(t, []int{13}, n.passDays(clock, 6))
}

func TestAnEditedCalendarNeverFiresATickTwice(t *testing.T) {
	t.Parallel()
	t.Run("moved back after it fired early", func(t *testing.T) {
		_, n, clock := single(t)
		n.putCalendar("2027-01-06")
		n.put(twiceAWeek(scheduler.BlockedPrevious))
		require.Equal(t, []int{5}, n.passDays(clock, 1))
		require.NoError(t, n.stop())
		n.run().putCalendar()
		require.Equal(t, []int{5, 9}, n.passDays(clock, 4))
		require.Equal(t, []string{"moved 1", "repeated 1", "fired 1"}, n.fates())
	})
	t.Run("moved on after it fired", func(t *testing.T) {
		_, n, clock := single(t)
		n.putCalendar()
		n.put(twiceAWeek(scheduler.BlockedNext))
		require.Equal(t, []int{6}, n.passDays(clock, 2))
		n.putCalendar("2027-01-06")
		require.Equal(t, []int{6, 9}, n.passDays(clock, 3))
	})
}

func TestATickPlannedBeforeItsDateWasBlockedIsRefused(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	st, tap := etcd.Tapped("a")
	n := start(t, st, scheduler.Config{Clock: clock})
	n.putCalendar()
	n.put(twiceAWeek(scheduler.BlockedSkip))
	tick := tap.HoldCommits(`"ticks":1`)
	clock.Advance(48 * time.Hour)
	Receive(t, tick.Caught)
	editor := idle(t, etcd.Store("b"), scheduler.Config{Clock: clock})
	require.NoError(t, editor.Calendar("c").Put(Context(t), scheduler.Calendar{Dates: []string{"2027-01-06"}}))
	tick.Release()
	require.Equal(t, []int{9}, n.passDays(clock, 3))
}

func TestDatesAreInTheSchedulesZoneAndRangesAreInstants(t *testing.T) {
	_, n, _ := single(t)
	require.NoError(t, n.Calendar("c").Put(Context(t), scheduler.Calendar{
		Dates:  []string{"2027-01-05"},
		Ranges: []scheduler.TimeRange{{From: noon.Add(27 * time.Hour), To: noon.Add(39 * time.Hour)}},
	}))
	n.put(scheduler.Schedule{Cron: "0 0,12 * * *", Zone: "Asia/Tokyo", Calendar: "c"}) // at 03:00 and 15:00 in UTC
	require.Equal(t, []time.Time{noon.Add(39 * time.Hour), noon.Add(51 * time.Hour), noon.Add(63 * time.Hour)}, Must(n.Schedule("s").Get(Context(t)))(t).Upcoming)
}

func TestBadUsesOfCalendarsAreRefused(t *testing.T) {
	_, n, _ := single(t)
	ctx, s := Context(t), twiceAWeek(scheduler.BlockedNext)
	s.Name, s.Job = "s", work.Job(0)
	require.ErrorContains(t, n.PutSchedule(ctx, s), `calendar "c" is not found`)
	require.ErrorIs(t, n.Calendar("c").Put(ctx, scheduler.Calendar{Dates: []string{"25.12.2027"}}), store.ErrInvalid)
	require.ErrorIs(t, n.Calendar("c").Put(ctx, scheduler.Calendar{Dates: make([]string, 5001)}), store.ErrTooLarge)
	require.ErrorIs(t, n.Calendar("c").Put(ctx, scheduler.Calendar{Ranges: []scheduler.TimeRange{{From: noon, To: noon}}}), store.ErrInvalid)
	n.putCalendar()
	n.put(s)
	require.ErrorIs(t, n.Calendar("c").Delete(ctx), scheduler.ErrCalendarInUse)
	s.Cron = "*/5 * * * *"
	require.ErrorContains(t, n.PutSchedule(ctx, s), "only be skipped")
	require.NoError(t, errors.Join(n.Schedule("s").Delete(ctx), n.Calendar("c").Delete(ctx)))
	require.Empty(t, Must(n.Calendars(ctx))(t))
}
