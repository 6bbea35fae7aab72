package scheduler_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func TestQueueGoesOnAfterALeaderWhoseClockWasFarAhead(t *testing.T) {
	etcd, good, clock := single(t)
	good.handle(succeed)
	require.NoError(t, good.Configure(Context(t), scheduler.QueueConfig{Rate: 1000, Burst: 1000}))
	good.put(scheduler.Schedule{Cron: "* * * * *"})
	finished := good.enqueue(0, options{})
	good.outcome(finished, scheduler.Succeeded)
	require.NoError(t, good.stop())

	// It fires one tick, whose job fails, and so holds the schedule's key until its retry.
	const ahead = 30 * 24 * time.Hour
	fast := schedulertest.NewClock(noon.Add(ahead))
	bad := start(t, etcd.Store("bad"), scheduler.Config{Clock: fast})
	early := Receive(t, bad.puppet(false))
	early.result <- scheduler.RetryAfter(time.Second, errors.New("not yet"))
	Until(t, "it has failed", func() bool { return bad.get(bad.Job(early.ID())).Failures == 1 })
	bad.barrier()
	require.NoError(t, bad.stop())
	require.Equal(t, scheduler.Succeeded, good.get(finished).State, "retention has not acted on the wrong time")

	core, log := observer.New(zap.WarnLevel)
	good = start(t, Open(t, etcd.Client(), store.Config{Logger: zap.New(core)}), scheduler.Config{Clock: clock})
	good.handle(succeed)
	good.status("s", func(s scheduler.ScheduleStatus) bool { return s.Next.Equal(noon.Add(time.Minute)) })
	Until(t, "the retry has run, within the rate limit", func() bool {
		clock.Advance(10 * time.Millisecond)
		return good.get(good.Job(early.ID())).State == scheduler.Succeeded
	})
	for _, offset := range minutes(1, 2, 3) {
		clock.Advance(noon.Add(offset).Sub(clock.Now()))
		require.Equal(t, scheduler.Succeeded, Must(good.Schedule("s").WaitTick(Context(t), clock.Now()))(t).State)
	}
	status := good.caughtUp(clock)
	require.Equal(t, noon.Add(ahead), status.Ahead)
	require.Zero(t, status.Skipped)
	require.Equal(t, 1, log.FilterMessageSnippet("a clock far ahead").Len())

	// When real time gets there, the instant that ran early does not run again.
	require.NoError(t, good.Job(early.ID()).Delete(Context(t)))
	clock.Advance(ahead - 4*time.Minute)
	for range 3 {
		good.caughtUp(clock)
		Until(t, "no job is left for which the next tick would be skipped", func() bool {
			return !slices.ContainsFunc(good.list(scheduler.Filter{Schedule: "s"}), func(j scheduler.JobInfo) bool { return j.State != scheduler.Succeeded })
		})
		clock.Advance(time.Minute)
	}
	good.caughtUp(clock)
	require.Equal(t, []time.Duration{ahead - time.Minute, ahead + time.Minute, ahead + 2*time.Minute}, good.instants())
}

func TestQueueGoesOnWhenItsLeadersClockIsSetRight(t *testing.T) {
	_, n, clock := single(t)
	calls := n.puppet(false)
	n.put(scheduler.Schedule{Cron: "* * * * *", Overlap: scheduler.OverlapQueue})
	const ahead = 30 * 24 * time.Hour
	clock.Advance(ahead)
	early := Receive(t, calls)
	early.result <- scheduler.RetryAfter(time.Second, nil)
	Until(t, "it has failed", func() bool { return n.get(n.Job(early.ID())).Failures == 1 })

	clock.Advance(-ahead)
	n.barrier() // a clock that is set back rings no alarm
	clock.Advance(time.Minute)
	retry := Receive(t, calls)
	require.Equal(t, early.ID(), retry.ID())
	retry.result <- nil
	require.Equal(t, noon.Add(time.Minute), Receive(t, calls).ScheduledAt())
}

func TestEditDuringAReplacingCancelStallsNothing(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	st, tap := etcd.Tapped("a")
	n, editor := start(t, st, scheduler.Config{Clock: clock}), idle(t, etcd.Store("editor"), scheduler.Config{Clock: clock})
	calls := n.puppet(false)
	s := scheduler.Schedule{Name: "s", Cron: "* * * * *", Overlap: scheduler.OverlapReplace, Job: work.Job(1)}
	n.put(s)
	clock.Advance(time.Minute)
	Receive(t, calls)

	cancelling := tap.HoldCommits(`"state":"cancelled"`)
	clock.Advance(time.Minute)
	Receive(t, cancelling.Caught)
	s.Job = work.Job(2)
	require.NoError(t, editor.PutSchedule(Context(t), s))
	cancelling.Release()
	require.Equal(t, 2, Receive(t, calls).args)
}

func TestRollingDeployLeavesAPausedOrSpentScheduleAlone(t *testing.T) {
	_, n, clock := single(t)
	ctx := Context(t)
	a := scheduler.Schedule{Name: "a", Cron: "@daily", Job: work.Job(0)}
	b := scheduler.Schedule{Name: "b", Cron: "@daily", Job: work.Job(0)}
	once := scheduler.Schedule{Name: "once", Cron: "* * * * *", MaxTicks: 1, Job: work.Job(0)}
	require.NoError(t, n.DeclareSchedules(ctx, "shop", a, b, once))
	require.NoError(t, n.Schedule("b").Pause(ctx))
	clock.Advance(time.Minute)
	n.status("once", func(s scheduler.ScheduleStatus) bool { return s.Ticks == 1 })

	require.NoError(t, n.DeclareSchedules(ctx, "shop", a))
	require.NoError(t, n.DeclareSchedules(ctx, "shop", a, b, once))
	require.True(t, Must(n.Schedule("b").Get(ctx))(t).Paused)
	require.EqualValues(t, 1, Must(n.Schedule("once").Get(ctx))(t).Status.Ticks)
}

func TestWaitTickForATickThatWillNotCome(t *testing.T) {
	_, n, clock := single(t)
	n.handle(succeed)
	ctx := Context(t)
	never := func(name string, offset time.Duration) {
		t.Helper()
		_, err := n.Schedule(name).WaitTick(ctx, noon.Add(offset))
		require.ErrorIs(t, err, store.ErrNotFound)
	}
	n.put(scheduler.Schedule{Cron: "@hourly"})
	n.put(scheduler.Schedule{Name: "once", Cron: "@hourly", MaxTicks: 1})
	n.put(scheduler.Schedule{Name: "ending", Cron: "@hourly", End: noon.Add(time.Hour)})
	clock.Advance(90 * time.Minute)
	Must(n.Schedule("once").WaitTick(ctx, noon.Add(time.Hour)))(t)
	never("s", 80*time.Minute)
	never("s", -time.Hour)
	never("once", 2*time.Hour)
	never("ending", 2*time.Hour)

	n.caughtUp(clock)
	waiting := Go(func() error { _, err := n.Schedule("s").WaitTick(ctx, noon.Add(2*time.Hour)); return err })
	require.NoError(t, n.Schedule("s").Pause(ctx))
	require.ErrorIs(t, Receive(t, waiting), store.ErrNotFound)
	Must(n.Schedule("s").WaitTick(ctx, noon.Add(time.Hour)))(t)
}

func TestJobIsDueExactlyWhenTheClockHasAdvancedByItsWait(t *testing.T) {
	t.Parallel()
	clock := schedulertest.NewClock(noon.Add(123 * time.Nanosecond))
	n := start(t, Start(t).Store("a"), scheduler.Config{Clock: clock})
	calls := n.puppet(false)
	job := n.enqueue(0, options{After: time.Hour})
	for _, result := range []error{scheduler.Snooze(time.Hour), scheduler.RetryAfter(time.Hour, nil), nil} {
		Until(t, "it waits", func() bool { return n.get(job).State == scheduler.Scheduled })
		clock.Advance(time.Hour)
		Receive(t, calls).result <- result
	}
	n.enqueue(0, options{At: clock.Now().Add(time.Hour)})
	clock.Advance(time.Hour)
	Receive(t, calls)
}

func TestStatusesSayWhyJobsWait(t *testing.T) {
	_, n, clock := single(t)
	ctx, calls := Context(t), n.puppet(false)
	mirror := n.MirrorQueues()
	Run(t, mirror.Run)
	head := n.enqueue(0, options{Key: "account"})
	Receive(t, calls).result <- scheduler.RetryAfter(time.Hour, nil)
	Until(t, "it backs off", func() bool { return n.get(head).Failures == 1 })
	clock.Advance(time.Minute)
	for range 20 {
		n.enqueue(0, options{Key: "account"})
	}
	n.put(scheduler.Schedule{Cron: "@yearly"})
	require.NoError(t, n.Queue("empty").Pause(ctx))
	Until(t, "both have a worker", func() bool { return len(Must(n.Queue("empty").Get(ctx))(t).Workers) == 1 })

	statuses := Must(n.Statuses(ctx))(t)
	require.Equal(t, statuses, Must(mirror.Statuses(ctx))(t))
	require.Equal(t, scheduler.QueueStatus{
		Info: Must(n.Get(ctx))(t), Counts: Must(n.Counts(ctx))(t), Schedules: 1, ReadySince: clock.Now(), LastStart: noon,
		HeldKeys: []scheduler.HeldKey{{Key: "account", Job: head.ID, Until: noon.Add(time.Hour), Ready: 20}},
	}, statuses[0])
	require.Equal(t, Must(n.Queue("empty").Get(ctx))(t), statuses[1].Info)
	require.Equal(t, statuses[0].Counts.States, Must(mirror.Totals(ctx))(t))
}
