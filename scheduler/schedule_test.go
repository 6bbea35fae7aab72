package scheduler_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

// put stores a schedule, by default named "s", and waits until the leader has it.
func (n *node) put(s scheduler.Schedule) scheduler.ScheduleStatus {
	n.t.Helper()
	if s.Name = cmp.Or(s.Name, "s"); s.Job.Kind == "" {
		s.Job = work.Job(0)
	}
	require.NoError(n.t, n.PutSchedule(Context(n.t), s))
	return n.status(s.Name, func(scheduler.ScheduleStatus) bool { return true })
}

func (n *node) status(name string, holds func(scheduler.ScheduleStatus) bool) (status scheduler.ScheduleStatus) {
	n.t.Helper()
	Until(n.t, "the schedule's status is as wanted", func() bool {
		status = Must(n.Schedule(name).Get(Context(n.t)))(n.t).Status
		return status.Fresh && holds(status)
	})
	return status
}

// caughtUp waits until the schedule "s" has dealt with every instant up to now.
func (n *node) caughtUp(clock *schedulertest.Clock) scheduler.ScheduleStatus {
	n.t.Helper()
	return n.status("s", func(s scheduler.ScheduleStatus) bool { return s.Next.IsZero() || s.Next.After(clock.Now()) })
}

// instants returns the scheduled times of the jobs of "s", as offsets from noon.
func (n *node) instants() (offsets []time.Duration) {
	for _, job := range n.list(scheduler.Filter{Schedule: "s"}) {
		offsets = append(offsets, job.ScheduledAt.Sub(noon))
	}
	return offsets
}

func minutes(counts ...int) (offsets []time.Duration) {
	for _, n := range counts {
		offsets = append(offsets, time.Duration(n)*time.Minute)
	}
	return offsets
}

var everyMinute = scheduler.Schedule{Name: "s", Cron: "* * * * *", Job: work.Job(0), Overlap: scheduler.OverlapAllow}

func TestThreeNodesRegisterOneSchedule(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	var n *node
	var starting sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		own := start(t, etcd.Store(name), scheduler.Config{Clock: clock})
		own.handle(succeed)
		starting.Go(func() { assert.NoError(t, own.PutSchedule(Context(t), everyMinute)) })
		n = own
	}
	starting.Wait()
	for range 5 {
		clock.Advance(time.Minute)
		n.outcome(n.Job(n.caughtUp(clock).LastJob), scheduler.Succeeded)
	}
	require.Equal(t, minutes(1, 2, 3, 4, 5), n.instants())
	require.Equal(t, scheduler.ScheduleStatus{
		Fresh: true, Generation: 1, Next: noon.Add(6 * time.Minute), Last: noon.Add(5 * time.Minute), LastJobOutcome: scheduler.Succeeded,
		LastJob: n.list(scheduler.Filter{})[4].ID, LastOutcome: scheduler.Succeeded, Ticks: 5,
	}, n.status("s", func(s scheduler.ScheduleStatus) bool { return s.LastOutcome != "" }))
}

func TestLeaderWithASlowClockRepeatsNoTick(t *testing.T) {
	etcd, a, clock := single(t)
	a.handle(succeed)
	a.put(scheduler.Schedule{Cron: "* * * * * *", Overlap: scheduler.OverlapAllow})
	for range 3 {
		clock.Advance(time.Second)
		job := a.Job(a.caughtUp(clock).LastJob)
		a.outcome(job, scheduler.Succeeded)
		require.NoError(t, job.Delete(Context(t))) // so that its id cannot be what stops a repeat
	}
	require.NoError(t, a.stop())

	slow := schedulertest.NewClock(noon.Add(time.Second))
	b := start(t, etcd.Store("b"), scheduler.Config{Clock: slow})
	for range 3 {
		b.barrier()
		slow.Advance(time.Second)
	}
	require.Equal(t, int64(4), b.caughtUp(slow).Ticks)
	require.Equal(t, []time.Duration{4 * time.Second}, b.instants())
}

func TestOverlapIsForbiddenAcrossARestartOfTheLeader(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	leader, other := pair(t, func(name string) *node { return start(t, etcd.Store(name), scheduler.Config{Clock: clock}) })
	calls := other.puppet(false)
	other.put(scheduler.Schedule{Cron: "* * * * *"})
	clock.Advance(time.Minute)
	long := Receive(t, calls)
	require.Equal(t, "s", long.Schedule())

	require.NoError(t, leader.stop())
	leader.run()
	clock.Advance(time.Minute)
	require.Equal(t, int64(1), other.caughtUp(clock).Skipped)
	require.NoError(t, long.ctx.Err())

	long.result <- nil
	other.outcome(other.Job(long.ID()), scheduler.Succeeded)
	clock.Advance(time.Minute)
	require.Equal(t, noon.Add(3*time.Minute), Receive(t, calls).ScheduledAt())
	_, err := other.Schedule("s").WaitTick(Context(t), noon.Add(2*time.Minute))
	require.ErrorIs(t, err, store.ErrNotFound, "it was skipped")
}

func TestNoTickIsSkippedForAJobThatHasFinishedUnseen(t *testing.T) {
	t.Parallel()
	st, tap := Start(t).Tapped("a")
	clock := schedulertest.NewClock(noon)
	n := start(t, st, scheduler.Config{Clock: clock})
	calls := n.puppet(false)
	n.put(scheduler.Schedule{Cron: "* * * * *"})
	clock.Advance(time.Minute)
	first := Receive(t, calls)
	n.barrier()

	success, skip := tap.HoldChanges(`"state":"succeeded"`), tap.HoldCommits(`"skipped":1`)
	first.result <- nil
	Receive(t, success.Caught)
	clock.Advance(time.Minute)
	Receive(t, skip.Caught)
	skip.Release()
	success.Release()
	require.Zero(t, n.caughtUp(clock).Skipped)
	Receive(t, calls).result <- nil
	require.Equal(t, scheduler.Succeeded, Must(n.Schedule("s").WaitTick(Context(t), noon.Add(2*time.Minute)))(t).State)
}

func TestOverlapPolicies(t *testing.T) {
	t.Parallel()
	for _, policy := range []scheduler.OverlapPolicy{scheduler.OverlapAllow, scheduler.OverlapQueue, scheduler.OverlapReplace} {
		t.Run(string(policy), func(t *testing.T) {
			_, n, clock := single(t)
			calls := n.puppet(true)
			n.put(scheduler.Schedule{Cron: "* * * * *", Overlap: policy})
			clock.Advance(time.Minute)
			first := Receive(t, calls)
			clock.Advance(time.Minute)
			second := n.Job(n.caughtUp(clock).LastJob)
			n.barrier()
			require.Equal(t, policy == scheduler.OverlapAllow, n.get(second).State == scheduler.Running)
			require.Equal(t, policy == scheduler.OverlapReplace, first.ctx.Err() != nil)
			first.result <- nil
			require.Equal(t, second.ID, Receive(t, calls).ID())
		})
	}
}

func TestPuttingTheSameScheduleAgainChangesNothing(t *testing.T) {
	etcd, n, clock := single(t)
	weekly := scheduler.Schedule{Cron: "@every 168h", Jitter: 12 * time.Hour}
	n.put(weekly)
	history := etcd.Record()
	for range 7 {
		clock.Advance(24 * time.Hour)
		require.NoError(t, n.stop())
		n.run().put(weekly) // on the last day, its tick is pending
	}
	require.Empty(t, history("/schedules/"))
	require.Empty(t, n.instants())
	clock.Advance(12 * time.Hour)
	n.caughtUp(clock)
	require.Equal(t, []time.Duration{168 * time.Hour}, n.instants())
}

func TestMissedTicksFollowThePolicy(t *testing.T) {
	t.Parallel()
	const down, missed = 14 * 24 * time.Hour, 14 * 24 * 60 * 12
	for policy, want := range map[scheduler.MissedPolicy][]time.Duration{
		scheduler.MissedSkip: nil,
		"":                   {down},
		scheduler.MissedAll:  {down - 10*time.Second, down - 5*time.Second, down},
	} {
		t.Run(string(policy), func(t *testing.T) {
			_, n, clock := single(t)
			n.put(scheduler.Schedule{Cron: "*/5 * * * * *", Zone: "Europe/Berlin", Missed: policy, MaxMissed: 3})
			require.NoError(t, n.stop())
			clock.Advance(down + time.Second)
			require.Equal(t, int64(missed-len(want)), n.run().caughtUp(clock).Skipped)
			require.Equal(t, want, n.instants())
		})
	}
}

func TestPausedScheduleStaysPausedAndResumesAtTheNextTick(t *testing.T) {
	_, n, clock := single(t)
	all := everyMinute
	all.Missed = scheduler.MissedAll
	n.put(all)
	require.NoError(t, n.Schedule("s").Pause(Context(t)))
	all.Job = work.Job(1)
	require.Zero(t, n.put(all).Next)
	require.True(t, Must(n.Schedule("s").Get(Context(t)))(t).Paused)

	clock.Advance(200*time.Minute + time.Second)
	require.NoError(t, n.Schedule("s").Resume(Context(t)))
	require.Equal(t, noon.Add(201*time.Minute), n.caughtUp(clock).Next)
	clock.Advance(time.Minute)
	n.caughtUp(clock)
	require.Equal(t, minutes(201), n.instants())
}

func TestEditNeverFiresForThePast(t *testing.T) {
	_, n, clock := single(t)
	clock.Advance(-3 * time.Hour)
	n.put(scheduler.Schedule{Cron: "0 15 * * *"})
	require.NoError(t, n.stop())
	clock.Advance(3 * time.Hour)

	require.NoError(t, n.PutSchedule(Context(t), scheduler.Schedule{Name: "s", Cron: "0 10 * * *", Job: work.Job(0)}))
	stale := Must(n.Schedule("s").Get(Context(t)))(t)
	require.Equal(t, []any{int64(2), int64(1), false}, []any{stale.Generation, stale.Status.Generation, stale.Status.Fresh})
	require.Equal(t, noon.Add(22*time.Hour), n.run().caughtUp(clock).Next)
	clock.Advance(3 * time.Hour)
	n.barrier()
	clock.Advance(19 * time.Hour)
	n.caughtUp(clock)
	require.Equal(t, []time.Duration{22 * time.Hour}, n.instants())
}

func TestHandlerDeletesOrReplacesItsOwnSchedule(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(func(ctx context.Context, job *scheduler.Attempt, replace int) error {
		if err := n.Schedule(job.Schedule()).Delete(ctx); err != nil || replace == 0 {
			return err
		}
		return n.PutSchedule(ctx, everyMinute)
	})
	n.put(scheduler.Schedule{Cron: "* * * * *", Job: work.Job(1)})
	for done := 1; done <= 2; done++ {
		clock.Advance(time.Minute)
		Until(t, "the job has succeeded", func() bool { return n.count(scheduler.Succeeded) == done })
		if n.barrier(); done == 1 {
			require.Equal(t, scheduler.ScheduleStatus{Fresh: true, Generation: 1, Next: noon.Add(2 * time.Minute)}, n.caughtUp(clock))
		}
	}
	require.Empty(t, etcd.Keys("/schedules/"))
	require.Empty(t, etcd.Keys("/positions/"))
}

func TestClockJumps(t *testing.T) {
	_, n, clock := single(t)
	n.put(everyMinute)
	clock.Advance(time.Minute)
	require.NoError(t, n.Job(n.caughtUp(clock).LastJob).Delete(Context(t)))
	clock.Advance(-2 * time.Hour)
	for range 4 {
		n.barrier()
		clock.Advance(30 * time.Minute)
	}
	clock.Advance(3 * time.Hour)
	require.Equal(t, int64(179), n.caughtUp(clock).Skipped)
	require.Equal(t, minutes(181), n.instants())
}

func TestStartEndAndMaxTicks(t *testing.T) {
	t.Parallel()
	for name, bound := range map[string]func(*scheduler.Schedule){
		"end":   func(s *scheduler.Schedule) { s.End = noon.Add(4 * time.Minute) },
		"count": func(s *scheduler.Schedule) { s.MaxTicks = 3 },
	} {
		t.Run(name, func(t *testing.T) {
			_, n, clock := single(t)
			s := everyMinute
			s.Start = noon.Add(2 * time.Minute)
			bound(&s)
			n.put(s)
			for range 6 {
				clock.Advance(time.Minute)
				n.caughtUp(clock)
			}
			require.Equal(t, minutes(2, 3, 4), n.instants())
			require.Zero(t, n.caughtUp(clock).Next)
			require.Equal(t, []time.Time{s.Start, s.Start.Add(time.Minute), s.Start.Add(2 * time.Minute)}, Must(s.Preview(noon, 10))(t))
		})
	}
}

func TestJitterSpreadsASharedTickUnderALimit(t *testing.T) {
	etcd, n, clock := single(t)
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{Concurrency: 10}))
	var running, ran atomic.Int64
	n.handle(func(ctx context.Context, job *scheduler.Attempt, _ int) error {
		assert.LessOrEqual(t, running.Add(1), int64(10))
		defer ran.Add(1)
		defer running.Add(-1)
		_, err := job.Commit(ctx)
		return err
	})
	var schedules []scheduler.Schedule
	for i := range 1000 {
		schedules = append(schedules, scheduler.Schedule{Name: fmt.Sprint(i), Cron: "@hourly", Jitter: time.Minute, Job: work.Job(i)})
	}
	require.NoError(t, n.DeclareSchedules(Context(t), "test", schedules...))
	clock.Advance(time.Hour)
	for quarter := 1; quarter <= 4; quarter++ {
		clock.Advance(15 * time.Second)
		Until(t, "a quarter more has run", func() bool { return int(ran.Load()) >= min(1000, quarter*250-50+quarter/4*50) })
		require.LessOrEqual(t, len(etcd.Keys("/default/jobs/")), min(1000, quarter*250+50))
	}
	Until(t, "all are recorded", func() bool { return n.count(scheduler.Succeeded) == 1000 })
}

func TestTriggerAndBackfill(t *testing.T) {
	_, n, clock := single(t)
	n.put(everyMinute)
	clock.Advance(time.Minute)
	n.caughtUp(clock)
	var outcomes []store.Outcome
	for _, receipt := range Must(n.Schedule("s").Backfill(Context(t), noon.Add(-time.Minute), clock.Now()))(t) {
		outcomes = append(outcomes, receipt.Outcome)
	}
	require.Equal(t, []store.Outcome{store.Stored, store.Stored, store.Duplicate}, outcomes)
	require.Equal(t, minutes(-1, 0, 1), n.instants())
	_, err := n.Schedule("s").Backfill(Context(t), noon.AddDate(-1, 0, 0), noon)
	require.ErrorContains(t, err, "must be at most 10000")
	_, err = n.Schedule("s").Backfill(Context(t), noon, noon.Add(time.Hour))
	require.ErrorContains(t, err, "and now")

	require.NoError(t, n.Schedule("s").Pause(Context(t)))
	n.handle(succeed)
	require.Equal(t, "s", n.outcome(Must(n.Schedule("s").Trigger(Context(t)))(t).JobRef, scheduler.Succeeded).Schedule)
	require.Equal(t, int64(1), n.caughtUp(clock).Ticks)
	_, err = n.Schedule("none").Trigger(Context(t))
	require.ErrorIs(t, err, store.ErrNotFound)
}

func TestDeclareRemovesOnlyWhatItsOwnerDropped(t *testing.T) {
	etcd, n, _ := single(t)
	daily := func(queue, name string) scheduler.Schedule {
		return scheduler.Schedule{Name: name, Cron: "@daily", Job: work.Job(0).With(options{Queue: queue})}
	}
	require.NoError(t, n.PutSchedule(Context(t), daily("a", "manual")))
	require.NoError(t, n.DeclareSchedules(Context(t), "mail", daily("a", "digest")))
	require.NoError(t, n.DeclareSchedules(Context(t), "shop", daily("a", "kept"), daily("b", "dropped")))
	require.ErrorContains(t, n.DeclareSchedules(Context(t), "shop", daily("a", "x"), daily("a", "x")), "declared twice")
	require.NoError(t, n.DeclareSchedules(Context(t), "shop", daily("a", "kept")))
	require.Equal(t, []string{"/tenure/queues/a/schedules/digest", "/tenure/queues/a/schedules/kept", "/tenure/queues/a/schedules/manual"}, etcd.Keys("/schedules/"))
}

func TestBadSchedulesAreRefused(t *testing.T) {
	etcd, n, _ := single(t)
	err := n.PutSchedule(Context(t), scheduler.Schedule{
		Cron: "61 * * * *", Job: work.Job(0).With(options{ID: "x", Key: "k"}), Overlap: scheduler.OverlapQueue,
		Missed: "some", Jitter: -1, Start: noon, End: noon.Add(-1),
	})
	for _, want := range []string{"Name is empty", `the minute field "61"`, "has an ID", "has a Key", `Missed is "some"`, "Jitter is -1ns", "End is before"} {
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, etcd.Keys("default"))
}
