package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (n *node) flood(count int, o options) {
	n.t.Helper()
	Must(n.EnqueueMany(Context(n.t), slices.Repeat([]scheduler.Job{work.Job(0).With(o)}, count)))(n.t)
}

// take receives some calls, and counts them by tenant.
func take(t *testing.T, calls <-chan call, n int) (taken []call, byTenant map[string]int) {
	t.Helper()
	byTenant = map[string]int{}
	for range n {
		c := Receive(t, calls)
		taken = append(taken, c)
		byTenant[c.Tenant()]++
	}
	return taken, byTenant
}

func TestAQuietTenantGetsTheNextSlot(t *testing.T) {
	t.Parallel()
	n := start(t, Start(t).Store("a"), scheduler.Config{Capacity: 4})
	calls := n.puppet(false)
	n.flood(300, options{Tenant: "big"})
	running, _ := take(t, calls, 4) // a lone tenant gets every slot
	n.enqueue(0, options{Tenant: "small / ü\n"})
	running[0].result <- nil
	require.Equal(t, "small / ü\n", Receive(t, calls).Tenant())
}

func TestATenantsSettingsApplyToItsBacklogAndSurviveAHandover(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	leader, other := pair(t, func(name string) *node { return start(t, etcd.Store(name), scheduler.Config{Capacity: 10}) })
	for _, tenant := range []string{"heavy", "light", "limited", "paused"} {
		leader.flood(20, options{Tenant: tenant})
	}
	require.NoError(t, leader.Tenant("heavy").Configure(ctx, scheduler.TenantConfig{Weight: 6}))
	require.NoError(t, leader.Tenant("limited").Configure(ctx, scheduler.TenantConfig{Weight: 100, Concurrency: 2}))
	require.NoError(t, leader.Tenant("paused").Pause(ctx))
	require.NoError(t, leader.Configure(ctx, scheduler.QueueConfig{TenantDefaults: scheduler.TenantConfig{Weight: 2}}))
	require.NoError(t, leader.stop())

	calls := other.puppet(false)
	running, byTenant := take(t, calls, 10)
	require.Equal(t, map[string]int{"heavy": 6, "light": 2, "limited": 2}, byTenant)
	tenants := Must(other.Tenants(ctx))(t)
	require.Len(t, tenants, 4)
	require.Equal(t, []int{14, 6}, []int{tenants[0].Ready, tenants[0].Running})
	require.True(t, tenants[3].Info.Paused && !tenants[3].ReadySince.IsZero())
	require.Len(t, Must(other.Statuses(ctx))(t)[0].HeldTenants, 2)

	require.NoError(t, other.Tenant("paused").Resume(ctx))
	running[0].result <- nil
	require.Equal(t, "paused", Receive(t, calls).Tenant())
	require.Len(t, etcd.Keys("/tenants/"), 2, "a tenant without settings takes no key")
}

func TestPausingATenantStopsAnAssignmentInFlight(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	n, operator := start(t, st, scheduler.Config{}), idle(t, etcd.Store("b"), scheduler.Config{})
	calls := n.puppet(false)
	held := tap.HoldCommits(`"state":"running"`)
	job := operator.enqueue(0, options{Tenant: "t"})
	Receive(t, held.Caught)
	require.NoError(t, operator.Tenant("t").Pause(Context(t)))
	held.Release()
	n.barrier()
	require.Equal(t, scheduler.Ready, n.get(job).State)
	require.Empty(t, calls)
}

func TestAFullTenantIsRefusedAndTheOthersGoOn(t *testing.T) {
	etcd, n, _ := single(t)
	ctx := Context(t)
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{TenantDefaults: scheduler.TenantConfig{MaxBacklog: 3}}))
	n.flood(3, options{Tenant: "acme"})
	n.flood(5, options{})
	Until(t, "it is full", func() bool { return Must(n.Tenant("acme").Get(ctx))(t).Full })
	_, err := n.Enqueue(ctx, work.Job(0).With(options{Tenant: "acme"}))
	require.ErrorIs(t, err, scheduler.ErrTenantFull)
	require.ErrorIs(t, err, scheduler.ErrQueueFull)
	require.ErrorContains(t, err, `"acme"`)
	n.enqueue(0, options{})
	parent := n.enqueue(0, options{Tenant: "other", OnCancel: new(work.Job(1).With(options{Tenant: "acme"}))})
	require.NoError(t, parent.Cancel(ctx))
	require.Len(t, n.list(scheduler.Filter{Tenant: "acme"}), 4, "a follow-up is never refused")

	require.Equal(t, 4, Must(n.CancelAll(ctx, scheduler.Filter{Tenant: "acme"}))(t))
	Until(t, "it has room", func() bool { return len(etcd.Keys("/tenants-full/")) == 0 })
	require.Equal(t, 4, Must(n.Purge(ctx, scheduler.Filter{Tenant: "acme"}))(t))
	require.Equal(t, 6, n.count(scheduler.Ready))
	n.enqueue(0, options{Tenant: "acme"})
}

func TestATenantsRateHoldsAcrossAHandover(t *testing.T) {
	etcd, first, clock := single(t)
	first.handle(succeed)
	require.NoError(t, first.Tenant("t").Configure(Context(t), scheduler.TenantConfig{Rate: 0.1}))
	first.outcome(first.enqueue(0, options{Tenant: "t"}), scheduler.Succeeded)
	require.NoError(t, first.stop())

	second := start(t, etcd.Store("b"), scheduler.Config{Clock: clock})
	second.handle(succeed)
	job := second.enqueue(0, options{Tenant: "t"})
	second.barrier()
	require.Equal(t, scheduler.Ready, second.get(job).State)
	clock.Advance(10 * time.Second)
	second.outcome(job, scheduler.Succeeded)
	clock.Advance(10 * time.Second)
	Until(t, "the rate's key has gone", func() bool { return len(etcd.Keys("/tenant-rates/")) == 0 })
}

func TestAWorkerWaitsForTheTurnThatARateGave(t *testing.T) {
	t.Parallel()
	n := start(t, Start(t).Store("a"), scheduler.Config{})
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{Rate: 200}))
	type start struct {
		id string
		at time.Time
	}
	starts := make(chan start, 40)
	n.handle(func(_ context.Context, job *scheduler.Attempt, _ int) error {
		starts <- start{job.ID(), time.Now()}
		return nil
	})
	n.flood(40, options{})
	for range 40 {
		s := Receive(t, starts)
		require.False(t, s.at.Before(n.get(n.Job(s.id)).StartedAt))
	}
}

func TestASchedulesJobsHaveItsTenantAndExpiry(t *testing.T) {
	_, n, clock := single(t)
	n.handle(succeed)
	job := work.Job(0).With(options{Tenant: "t", ExpiresAfter: time.Minute})
	require.NoError(t, n.PutSchedule(Context(t), scheduler.Schedule{Name: "s", Cron: "@hourly", Job: job}))
	n.barrier()
	for i, kind := range []string{"assigned at once", "waiting"} {
		clock.Advance(time.Hour)
		id := ""
		Until(t, "it has ticked", func() bool {
			status := Must(n.Schedule("s").Get(Context(t)))(t).Status
			id = status.LastJob
			return status.Ticks == int64(i+1)
		})
		info := n.get(n.Job(id))
		require.Equal(t, "t", info.Tenant, kind)
		require.Equal(t, clock.Now().Add(time.Minute), info.ExpiresAt, kind)
		if i == 0 {
			n.outcome(n.Job(id), scheduler.Succeeded)
			require.NoError(t, n.Tenant("t").Pause(Context(t)))
		}
	}
}

func TestTheTotalCapacityHoldsAndIsSharedAmongQueues(t *testing.T) {
	t.Parallel()
	n := start(t, Start(t).Store("a"), scheduler.Config{TotalCapacity: 4})
	calls := n.puppet(false)
	n.flood(30, options{Queue: "first"})
	running, _ := take(t, calls, 4)
	n.flood(30, options{Queue: "second"})
	Until(t, "the second queue's jobs have waited for a slot, and gone back", func() bool {
		workers := Must(n.Queue("second").Get(Context(t)))(t).Workers
		return len(workers) == 1 && workers[0].Capacity == 0
	})
	require.Empty(t, calls)
	running[0].result <- nil
	// The first queue's next job takes the slot only if the leader leaves its reservation unused.
	Until(t, "the second queue has a slot", func() bool {
		c := Receive(t, calls)
		if c.Queue() == "first" {
			c.result <- nil
		}
		return c.Queue() == "second"
	})
}

func TestAJobThatFindsItsProcessFullGoesToAnother(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	busy := start(t, etcd.Store("a"), scheduler.Config{TotalCapacity: 1})
	calls := busy.puppet(false)
	busy.enqueue(0, options{Queue: "first"})
	Receive(t, calls)
	job := busy.enqueue(0, options{Queue: "second"})
	Until(t, "it has been assigned", func() bool { return !busy.get(job).StartedAt.IsZero() })
	start(t, etcd.Store("b"), scheduler.Config{}).handle(succeed)
	info := busy.outcome(job, scheduler.Succeeded)
	require.Zero(t, info.Failures+info.Lost)
	require.Empty(t, calls)
}

func TestManyQueuesNeverExceedTheTotalCapacity(t *testing.T) {
	t.Parallel()
	n := start(t, Start(t).Store("a"), scheduler.Config{Capacity: 4, TotalCapacity: 4})
	calls := n.puppet(false)
	for i := range 20 {
		n.flood(5, options{Queue: fmt.Sprint(i)})
	}
	running, _ := take(t, calls, 4)
	for range 96 {
		require.Empty(t, calls)
		running[0].result <- nil
		running = append(running[1:], Receive(t, calls))
	}
}

func TestFlowControlRefusesBadInput(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	for want, o := range map[string]options{
		`Tenant starts with "tenure:"`:         {Tenant: "tenure:x"},
		"Tenant is too large":                  {Tenant: strings.Repeat("x", 257)},
		`UniqueKey starts with "tenure:"`:      {UniqueKey: "tenure:x"},
		`DebounceKey starts with "tenure:"`:    {Debounce: time.Second, DebounceKey: "tenure:x"},
		"both UniqueKey and UniqueArgs":        {UniqueKey: "k", UniqueArgs: true},
		"both Debounce and ID":                 {Debounce: time.Second, DebounceKey: "k", ID: "x"},
		"without a DebounceKey":                {Debounce: time.Second},
		"without Debounce":                     {DebounceKey: "k"},
		"Debounce is -1s":                      {Debounce: -time.Second, DebounceKey: "k"},
		"DebounceMax is 1s":                    {Debounce: time.Minute, DebounceKey: "k", DebounceMax: time.Second},
		"Debounce is set with At or After":     {Debounce: time.Minute, DebounceKey: "k", After: 1},
		"Debounce is set with UniqueKey":       {Debounce: time.Minute, DebounceKey: "k", UniqueArgs: true},
		"ExpiresAfter is 10m0s":                {ExpiresAfter: 10 * time.Minute, After: time.Hour},
		"ExpiresAfter is -1s":                  {ExpiresAfter: -time.Second},
		"ExpiresAfter the job expires at":      {ExpiresAfter: time.Minute, At: noon.Add(time.Hour)},
		"ExpiresAt the job expires at 2027":    {ExpiresAt: noon.Add(time.Minute), After: time.Hour},
		"ExpiresAt the job expires at 2026-01": {ExpiresAt: noon.AddDate(-1, 0, 0)},
		"both ExpiresAt and ExpiresAfter":      {ExpiresAt: noon.Add(time.Hour), ExpiresAfter: time.Hour},
	} {
		_, err := n.Enqueue(ctx, scheduler.Job{Kind: "k", Options: o})
		require.ErrorIs(t, err, store.ErrInvalid, want)
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, n.Tenant("t").Configure(ctx, scheduler.TenantConfig{Weight: -1}), "Weight is -1")
	require.ErrorContains(t, n.Configure(ctx, scheduler.QueueConfig{TenantDefaults: scheduler.TenantConfig{Rate: -1}}), "TenantDefaults.Rate is -1")
	require.ErrorContains(t, n.Tenant("").Pause(ctx), "name is empty")
	require.ErrorContains(t, n.Tenant("tenure:x").Pause(ctx), "reserved")
	require.ErrorContains(t, scheduler.Schedule{Name: "s", Cron: "@daily", Job: work.Job(0).With(options{UniqueArgs: true})}.Validate(), "Overlap")
	require.Empty(t, Must(n.Queues(ctx))(t))
}
