package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (n *node) mirror() *scheduler.QueuesMirror {
	m := n.MirrorQueues()
	Run(n.t, m.Run)
	return m
}

func (n *node) untilCount(state scheduler.State, want int) {
	n.t.Helper()
	Until(n.t, fmt.Sprint(want, " are ", state), func() bool { return n.count(state) == want })
}

func TestTwoWhoRetryAllRetryEachJobOnce(t *testing.T) {
	_, n, _ := single(t)
	ctx, m := Context(t), n.mirror()
	var mended atomic.Bool
	var successes atomic.Int64
	n.handle(func(_ context.Context, _ *scheduler.Attempt, i int) error {
		switch {
		case mended.Load():
			successes.Add(1)
			return nil
		case i < 7:
			return scheduler.Permanent(errors.New("no such customer"))
		}
		return scheduler.Permanent(fmt.Errorf("dial tcp 127.0.0.1:%d: refused\nline %d", 40000+i, i))
	})
	var jobs []scheduler.Job
	for i := range 307 {
		jobs = append(jobs, work.Job(i).With(options{Batch: []string{"", "a", "b"}[i%3]}))
	}
	Must(n.EnqueueMany(ctx, jobs))(t)
	n.untilCount(scheduler.Failed, 307)

	groups := Must(n.DeadLetters(ctx, scheduler.Filter{}))(t)
	require.Len(t, groups, 2)
	require.Equal(t, []int{300, 7}, []int{groups[0].Count, groups[1].Count})
	mirrored := Must(m.DeadLetters(ctx, "default", scheduler.Filter{}))(t)
	require.Equal(t, []string{groups[0].Cause, "no such customer"}, []string{mirrored[0].Cause, mirrored[1].Cause})
	outage := scheduler.Filter{Cause: groups[0].Cause}
	require.Len(t, Must(m.IDs(ctx, "default", outage))(t), 300)

	mended.Store(true)
	retry := func() int { return Must(n.RetryAll(ctx, outage))(t) }
	other := Go(retry)
	require.Equal(t, 300, retry()+Receive(t, other))
	n.untilCount(scheduler.Succeeded, 300)
	require.EqualValues(t, 300, successes.Load())
	require.Equal(t, 7, Must(m.CountByState(ctx, "default", scheduler.Filter{}))(t)[scheduler.Failed])
	batch := Must(n.Batch("a").Get(ctx))(t)
	require.Equal(t, []int64{100, 2}, []int64{int64(batch.Succeeded), int64(batch.Failed)})
}

func TestRetryAllPassesOverAJobWhoseUniqueKeyIsTaken(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	unique := options{UniqueKey: "k"}
	jobs := []scheduler.JobRef{n.enqueue(0, options{}), n.enqueue(1, unique), n.enqueue(2, options{})}
	for _, job := range jobs {
		require.NoError(t, job.Cancel(ctx))
	}
	n.enqueue(3, unique)
	require.Zero(t, Must(n.RetryAll(ctx, scheduler.Filter{}))(t), "without states, only failures are retried")
	require.Equal(t, 2, Must(n.RetryAll(ctx, scheduler.Filter{States: []scheduler.State{scheduler.Cancelled}}))(t))
	require.Equal(t, scheduler.Cancelled, n.get(jobs[1]).State)
}

func TestWhyAJobWaits(t *testing.T) {
	_, n, _ := single(t)
	ctx, m := Context(t), n.mirror()
	says := func(job scheduler.JobRef, reason string) scheduler.Why {
		t.Helper()
		why := Must(job.Why(ctx))(t)
		require.Equal(t, reason, why.Reason)
		require.Equal(t, why, Must(m.Why(ctx, "default", job.ID))(t))
		return why
	}
	first := n.enqueue(0, options{ID: "first", Key: "k", Tenant: "acme", Backoff: time.Hour})
	says(first, `No worker of queue "default" handles its kind, "work".`)
	says(n.enqueue(0, options{After: 48 * time.Hour}), "It is scheduled for 2027-01-06T12:00:00Z.")
	calls := n.puppet(false)
	running := Receive(t, calls)
	says(first, "")

	why := says(n.enqueue(0, options{Key: "k"}), `It is behind job "first", which has the same concurrency key, "k", and is running.`)
	require.Equal(t, "first", why.Behind)
	require.NoError(t, n.Tenant("acme").Configure(ctx, scheduler.TenantConfig{Concurrency: 1}))
	ofTenant := n.enqueue(0, options{Tenant: "acme"})
	says(ofTenant, `Its tenant, "acme", is at its limit of 1 running at once.`)
	require.NoError(t, n.Tenant("acme").Pause(ctx))
	says(ofTenant, `Its tenant, "acme", is paused.`)
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{Concurrency: 1}))
	plain := n.enqueue(0, options{})
	says(plain, `Its queue, "default", is at its limit of 1 running at once.`)
	require.NoError(t, n.Pause(ctx))
	says(plain, `Its queue, "default", is paused.`)

	running.result <- errors.New("no")
	says(first, "It is retried at "+n.released(first).DueAt.Format(time.RFC3339)+". Attempts that have failed: 1.")
}

func TestWhyCountsOnlyTheSlotsOfItsKind(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	n := start(t, etcd.Store("a"), scheduler.Config{Capacity: 2})
	calls := n.puppet(false)
	other, busy := start(t, etcd.Store("b"), scheduler.Config{Capacity: 4}), scheduler.NewKind[int]("busy")
	require.NoError(t, scheduler.Handle(other.Scheduler, busy, func(ctx context.Context, _ *scheduler.Attempt, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	Must(n.EnqueueMany(ctx, slices.Repeat([]scheduler.Job{busy.Job(0)}, 3)))(t)
	require.NoError(t, n.Tenant("acme").Configure(ctx, scheduler.TenantConfig{Rate: 0.001}))
	n.enqueue(0, options{Tenant: "acme"})
	Receive(t, calls)
	n.untilCount(scheduler.Running, 4)
	held := n.enqueue(0, options{Tenant: "acme"})
	require.Equal(t, `Its tenant, "acme", is limited to 0.001 starts a second.`, Must(held.Why(ctx))(t).Reason)

	n.enqueue(0, options{})
	Receive(t, calls)
	require.Contains(t, Must(held.Why(ctx))(t).Reason, "All 2 slots of the workers for its kind are taken")
}

func TestAStaleEditIsRefused(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	tenant, one, two := n.Tenant("acme"), scheduler.TenantConfig{Weight: 1}, scheduler.TenantConfig{Weight: 2}
	require.NoError(t, tenant.Reconfigure(ctx, scheduler.TenantConfig{}, one))
	require.ErrorIs(t, tenant.Reconfigure(ctx, scheduler.TenantConfig{}, two), store.ErrConflict)
	require.NoError(t, tenant.Pause(ctx))
	require.NoError(t, tenant.Reconfigure(ctx, one, two), "a pause is no setting")

	schedule := scheduler.Schedule{Name: "s", Cron: "@yearly", Job: work.Job(0)}
	require.NoError(t, n.CreateSchedule(ctx, schedule))
	require.ErrorIs(t, n.CreateSchedule(ctx, schedule), store.ErrExists)
	read := Must(n.Schedule("s").Get(ctx))(t)
	require.NoError(t, n.Schedule("s").Delete(ctx))
	require.ErrorIs(t, n.UpdateSchedule(ctx, read), store.ErrNotFound)
	require.NoError(t, n.CreateSchedule(ctx, schedule))
	require.ErrorIs(t, n.UpdateSchedule(ctx, read), store.ErrConflict, "it is another schedule of that name")
}

// BenchmarkActOnMany cancels, retries and deletes 100,000 jobs, beside enqueuing them.
func BenchmarkActOnMany(b *testing.B) {
	jobs, ctx := Must(scheduler.New(Start(b).Store("a"), scheduler.Config{}))(b), b.Context()
	q, many := jobs.Queue(""), slices.Repeat([]scheduler.Job{work.Job(0)}, 100_000)
	for b.Loop() {
		began := time.Now()
		Must(jobs.EnqueueMany(ctx, many))(b)
		enqueuing := time.Since(began)
		measure := func(name string, act func(context.Context, scheduler.Filter) (int, error), state scheduler.State) {
			began := time.Now()
			require.Equal(b, len(many), Must(act(ctx, scheduler.Filter{States: []scheduler.State{state}}))(b))
			b.ReportMetric(float64(time.Since(began))/float64(enqueuing), name+"/enqueue")
		}
		measure("cancel", q.CancelAll, scheduler.Ready)
		measure("retry", q.RetryAll, scheduler.Cancelled)
		measure("purge", q.Purge, scheduler.Ready)
		b.ReportMetric(enqueuing.Seconds(), "enqueue-s")
	}
}

func TestJobInABacklogIsNotAboutToStartThoughASlotIsFree(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	assignments := tap.HoldCommits(`"running"`)
	defer assignments.Release()
	start(t, st, scheduler.Config{Capacity: 2}).handle(succeed)
	producer := idle(t, etcd.Store("producer"), scheduler.Config{})
	var last scheduler.JobRef
	for i := range 10 {
		last = producer.enqueue(i, options{Tenant: "flood"})
	}
	quiet := producer.enqueue(0, options{Tenant: "quiet"})
	Receive(t, assignments.Caught)
	require.Contains(t, Must(last.Why(Context(t)))(t).Reason, "in a backlog: 9 ready jobs")
	require.Contains(t, Must(quiet.Why(Context(t)))(t).Reason, "about to start")
}
