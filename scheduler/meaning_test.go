package scheduler_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure/internal/cron"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func TestATickReplacesAWaitingRetryAndSkipsForARunningJob(t *testing.T) {
	_, n, clock := single(t)
	calls := n.puppet(false)
	n.put(scheduler.Schedule{Cron: "* * * * *", Overlap: scheduler.OverlapReplaceIdle, Job: work.With(options{Backoff: 20 * time.Minute}).Job(0)})
	clock.Advance(time.Minute)
	first := Receive(t, calls)
	clock.Advance(time.Minute)
	require.Equal(t, int64(1), n.caughtUp(clock).Skipped)
	require.NoError(t, first.ctx.Err())

	first.result <- errors.New("no")
	n.released(n.Job(first.ID()))
	n.barrier()
	clock.Advance(time.Minute)
	require.Equal(t, noon.Add(3*time.Minute), Receive(t, calls).ScheduledAt())
	n.outcome(n.Job(first.ID()), scheduler.Cancelled)
	require.Equal(t, []string{"fired 1", "overlapped 1", "replaced 1"}, n.fates())
}

func TestRecentTicksAreBoundedAndSayWhichWereMissed(t *testing.T) {
	_, n, clock := single(t)
	n.put(everyMinute)
	for range 8 {
		clock.Advance(4 * time.Minute)
		n.caughtUp(clock)
	}
	require.Equal(t, slices.Repeat([]string{"missed 3", "fired 1"}, 5), n.fates())
	last := Must(n.Schedule("s").Get(Context(t)))(t).Recent[8]
	require.Equal(t, []time.Time{noon.Add(29 * time.Minute), noon.Add(31 * time.Minute)}, []time.Time{last.First, last.Last})
}

func TestARuleAndADialectFireOnALeader(t *testing.T) {
	t.Parallel()
	for _, s := range []scheduler.Schedule{
		{Cron: "RRULE:FREQ=DAILY;INTERVAL=2;COUNT=2", Start: noon.Add(24 * time.Hour)},
		{Cron: "0 0 12 ? * 3,5", Dialect: scheduler.DialectQuartz},
	} {
		t.Run(s.Cron, func(t *testing.T) {
			_, n, clock := single(t)
			s.Overlap = scheduler.OverlapAllow
			n.put(s)
			require.Equal(t, []int{5, 7}, n.passDays(clock, 6))
		})
	}
}

func TestAPutRefusesADoubtAndLogsAWarning(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.WarnLevel)
	etcd := Start(t)
	n := idle(t, Open(t, etcd.Client(), store.Config{Logger: zap.New(core)}), scheduler.Config{})
	ctx := Context(t)
	require.NoError(t, n.PutSchedule(ctx, everyMinute))
	require.Zero(t, logs.Len())

	// A service puts the same at every start, and must go on starting when the year has ended.
	past := scheduler.Schedule{Name: "past", Cron: "0 8 1 1 ? 2020", Dialect: "aws", Job: work.Job(0)}
	require.ErrorContains(t, n.PutSchedule(ctx, past), "its years are past")
	ahead := past
	ahead.Cron = "0 8 1 1 ? 2099"
	require.NoError(t, n.PutSchedule(ctx, ahead))
	stored := etcd.Keys("/schedules/past")[0]
	etcd.Put(stored, strings.Replace(etcd.Value(stored), ahead.Cron, past.Cron, 1))
	require.NoError(t, n.PutSchedule(ctx, past))
	require.Contains(t, logs.All()[0].ContextMap()["why"], "in the past")

	doubtful := scheduler.Schedule{Name: "doubt", Cron: "*/75 * * * *", Job: work.Job(0)}
	require.ErrorContains(t, n.PutSchedule(ctx, doubtful), `At minute 0 of every hour, UTC. For that interval, write "@every 75m"`)
	chosen := doubtful
	chosen.Dialect = "tenure"
	require.NoError(t, n.PutSchedule(ctx, chosen))

	// An older release stored it without a dialect. A service that puts it at every start must go on starting.
	key := etcd.Keys("/schedules/doubt")[0]
	etcd.Put(key, strings.Replace(etcd.Value(key), `"dialect":"tenure",`, "", 1))
	require.Empty(t, Must(n.Schedule("doubt").Get(ctx))(t).Dialect)
	require.NoError(t, n.PutSchedule(ctx, doubtful))
}

func TestALeaderWithOtherZoneRulesIsReported(t *testing.T) {
	etcd, n, _ := single(t)
	n.put(scheduler.Schedule{Cron: "@daily", Zone: "Europe/Berlin"})
	require.Empty(t, Must(n.Schedule("s").Get(Context(t)))(t).ZoneProblem)
	require.NoError(t, n.stop())
	key := etcd.Keys("/positions/")[0]
	Must(etcd.Client().Put(Context(t), key, strings.Replace(etcd.Value(key), cron.ZoneRules, "2019a", 1)))(t)
	require.Contains(t, Must(n.Schedule("s").Get(Context(t)))(t).ZoneProblem, "2019a")
}

func TestAZoneThatOnlyThisHostHasIsRefusedForANewScheduleAndReportedForAnOldOne(t *testing.T) {
	etcd, n, _ := single(t)
	s := everyMinute
	s.Zone = "HostOnly"
	require.Error(t, s.Validate())
	require.ErrorIs(t, n.PutSchedule(Context(t), s), store.ErrInvalid)

	s.Zone = "Europe/Berlin"
	n.put(s)
	key := etcd.Keys("/schedules/")[0]
	Must(etcd.Client().Put(Context(t), key, strings.Replace(etcd.Value(key), "Europe/Berlin", "HostOnly", 1)))(t)
	s.Zone = "HostOnly"
	require.NoError(t, n.PutSchedule(Context(t), s))
	require.Contains(t, Must(n.Schedule("s").Get(Context(t)))(t).ZoneProblem, "not an IANA zone")
}
