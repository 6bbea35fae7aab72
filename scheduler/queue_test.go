package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func TestLimitsHoldAcrossNodesAndChangeWhileRunning(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a, b := start(t, etcd.Store("a"), scheduler.Config{Capacity: 3}), start(t, etcd.Store("b"), scheduler.Config{Capacity: 2})
	require.NoError(t, a.Configure(Context(t), scheduler.QueueConfig{Concurrency: 1}))
	a.puppet(false)
	b.puppet(false)
	for range 10 {
		a.enqueue(0, options{})
	}
	for _, c := range []struct{ limit, want int }{{1, 1}, {4, 4}, {0, 5}} {
		require.NoError(t, b.Configure(Context(t), scheduler.QueueConfig{Concurrency: c.limit}))
		Until(t, "the limit is reached", func() bool { return a.count(scheduler.Running) >= c.want })
		require.Equal(t, c.want, a.count(scheduler.Running))
	}
	require.NoError(t, b.SetCapacity("default", 4))
	Until(t, "the new capacity is used", func() bool { return a.count(scheduler.Running) == 7 })
}

func TestRateLimitHoldsAcrossAHandover(t *testing.T) {
	_, n, clock := single(t)
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{Rate: 1, Burst: 2}))
	var jobs []scheduler.JobRef
	for range 4 {
		jobs = append(jobs, n.enqueue(0, options{}))
	}
	n.handle(succeed)
	n.outcome(jobs[0], scheduler.Succeeded)
	n.outcome(jobs[1], scheduler.Succeeded)
	require.NoError(t, n.stop())
	n.run()
	Until(t, "it works the queue again", func() bool { return len(Must(n.Get(Context(t)))(t).Workers) == 1 })
	for i, job := range jobs[2:] {
		clock.Advance(time.Second)
		require.Equal(t, noon.Add(time.Duration(i+1)*time.Second), n.outcome(job, scheduler.Succeeded).StartedAt)
	}
}

func TestOrderedKeyWaitsForARetry(t *testing.T) {
	_, n, _ := single(t)
	first := n.enqueue(1, options{Key: "k"})
	n.enqueue(2, options{Key: "k", Priority: 9})
	for range 3 {
		n.enqueue(3, options{Key: "wide", KeyLimit: 2, Priority: -1})
	}
	calls := n.puppet(false)
	for range 3 {
		if c := Receive(t, calls); c.args != 3 {
			require.Equal(t, 1, c.args)
			c.result <- errBoom
		}
	}
	n.released(first)
	n.barrier()
	require.Empty(t, calls)

	require.NoError(t, first.Retry(Context(t)))
	Receive(t, calls).result <- nil
	require.Equal(t, 2, Receive(t, calls).args)
}

func TestPausedQueueStartsNothing(t *testing.T) {
	etcd, n, _ := single(t)
	n.handle(succeed)
	n.barrier()
	require.NoError(t, n.Pause(Context(t)))
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{Concurrency: 5}))
	job := n.enqueue(0, options{})

	// A schedule's status shows that the leader has seen all of that.
	n.put(scheduler.Schedule{Cron: "@daily"})
	require.True(t, Must(n.Get(Context(t)))(t).Paused)
	require.Equal(t, scheduler.Ready, n.get(job).State)
	require.NoError(t, n.Resume(Context(t)))
	n.outcome(job, scheduler.Succeeded)

	history := etcd.Record()
	require.NoError(t, n.Resume(Context(t)))
	require.Empty(t, history("/config"))
}

func TestJobOfAnUnknownKindWaitsVisibly(t *testing.T) {
	etcd, n, clock := single(t)
	job := n.enqueue(0, options{Priority: 9})
	n.barrier()
	require.Equal(t, map[string]int{"work": 1}, Must(n.Counts(Context(t)))(t).Unserved)

	newer := start(t, etcd.Store("b"), scheduler.Config{Clock: clock})
	newer.handle(succeed)
	require.Zero(t, n.outcome(job, scheduler.Succeeded).Failures)

	scheduler.Unhandle(newer.Scheduler, work)
	job = n.enqueue(0, options{})
	Until(t, "it waits again", func() bool { return Must(n.Counts(Context(t)))(t).Unserved["work"] == 1 })
	require.Zero(t, n.get(job).Failures)
}

func TestProcessWorksOnlyItsQueues(t *testing.T) {
	t.Parallel()
	n := start(t, Start(t).Store("a"), scheduler.Config{Queues: []string{"mail"}})
	n.handle(succeed)
	job := n.enqueue(0, options{})
	n.outcome(n.enqueue(0, options{Queue: "mail"}), scheduler.Succeeded)
	require.Empty(t, Must(n.Get(Context(t)))(t).Workers)

	require.NoError(t, n.SetCapacity("default", 1))
	n.outcome(job, scheduler.Succeeded)
	require.NoError(t, n.SetCapacity("default", 0))
	Until(t, "the worker has left", func() bool { return len(Must(n.Get(Context(t)))(t).Workers) == 0 })
	require.Len(t, Must(n.Queues(Context(t)))(t), 2)
}

func TestListFiltersAndPages(t *testing.T) {
	_, n, _ := single(t)
	var jobs []scheduler.Job
	for i := range 100 {
		jobs = append(jobs, scheduler.NewKind[int](fmt.Sprint("k", i%2)).Job(i).With(options{After: time.Duration(i%4/2) * time.Hour}))
	}
	Must(n.EnqueueMany(Context(t), jobs))(t)
	require.Equal(t, map[scheduler.State]int{scheduler.Ready: 50, scheduler.Scheduled: 50}, Must(n.Counts(Context(t)))(t).States)

	f := scheduler.Filter{Kind: "k1", States: []scheduler.State{scheduler.Scheduled}}
	all := n.list(f)
	require.Len(t, all, 25)
	require.Equal(t, "3", string(all[0].Args))
	f.After = all[9].ID
	require.Equal(t, all[10:], n.list(f))
	require.Equal(t, 15, Must(n.Purge(Context(t), f))(t))
	require.Len(t, n.list(scheduler.Filter{}), 85)
}

func TestRetentionByAgeAndCount(t *testing.T) {
	etcd, n, clock := single(t)
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{
		KeepSucceeded: scheduler.Retention{Count: 2, Age: 10 * time.Hour}, KeepFailed: scheduler.Retention{Age: 20 * time.Hour}, Dedup: 5 * time.Hour,
	}))
	n.handle(func(_ context.Context, _ *scheduler.Attempt, fail int) error {
		if fail == 1 {
			return scheduler.Permanent(errBoom)
		}
		return nil
	})
	named := n.enqueue(0, options{ID: "named"})
	n.outcome(named, scheduler.Succeeded)
	n.outcome(n.enqueue(1, options{}), scheduler.Failed)
	for range 5 {
		clock.Advance(time.Second)
		n.outcome(n.enqueue(0, options{}), scheduler.Succeeded)
	}
	left := func(succeeded, failed int) {
		Until(t, "the sweep is done", func() bool { return n.count(scheduler.Succeeded) == succeeded && n.count(scheduler.Failed) == failed })
	}
	left(3, 1)
	require.Equal(t, store.Duplicate, Must(n.Enqueue(Context(t), work.Job(0).With(options{ID: "named"})))(t).Outcome)
	clock.Advance(5 * time.Hour)
	left(2, 1)
	clock.Advance(6 * time.Hour)
	left(0, 1)
	clock.Advance(10 * time.Hour)
	left(0, 0)
	require.Empty(t, etcd.Keys("/jobs/"))
}

func TestDeletedQueueLeavesNoKeyAndStartsClean(t *testing.T) {
	etcd, n, _ := single(t)
	calls := n.puppet(false)
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{Concurrency: 1}))
	n.put(scheduler.Schedule{Cron: "@daily"})
	for range 120 {
		n.enqueue(0, options{})
	}
	running := Receive(t, calls)

	require.NoError(t, n.Delete(Context(t)))
	require.ErrorIs(t, context.Cause(running.ctx), scheduler.ErrCancelled)
	require.Empty(t, etcd.Keys("default"))
	require.ErrorIs(t, n.Delete(Context(t)), store.ErrNotFound)

	n.enqueue(7, options{})
	require.Equal(t, 7, Receive(t, calls).args)
	require.Zero(t, Must(n.Get(Context(t)))(t).Config)
}

func TestCorruptRecordsAreReportedAndTheRestRuns(t *testing.T) {
	etcd, n, _ := single(t)
	n.enqueue(0, options{ID: "bad-body", MaxAttempts: 1, OnFailure: new(work.Job(0).With(options{Key: strings.Repeat("k", 256)}))}) // too large to go in the record
	for _, key := range []string{"queues/default/jobs/bad", "queues/default/schedules/bad", "queues/default/config", "jobs/default/bad-body/body"} {
		etcd.Put("/tenure/"+key, "{oops")
	}
	n.handle(succeed)
	n.outcome(n.enqueue(0, options{}), scheduler.Succeeded)

	Until(t, "the job without a body has failed", func() bool { return n.get(n.Job("bad-body")).Failures == 1 })
	require.Contains(t, n.get(n.Job("bad-body")).Errors[0].Text, "corrupt")
	_, err := n.Job("bad").Get(Context(t))
	require.ErrorIs(t, err, store.ErrCorrupt)
	require.Equal(t, "bad", n.list(scheduler.Filter{States: []scheduler.State{scheduler.Corrupt}})[0].ID)
	require.NoError(t, n.Job("bad").Delete(Context(t)))
	_, err = n.Schedule("bad").Get(Context(t))
	require.ErrorIs(t, err, store.ErrCorrupt)
	require.NoError(t, n.Schedule("bad").Delete(Context(t)))
}

func TestUnknownFieldsOfAJobAreKept(t *testing.T) {
	etcd, n, _ := single(t)
	job, key := n.enqueue(0, options{ID: "j"}), "/tenure/queues/default/jobs/j"
	etcd.Put(key, strings.Replace(etcd.Value(key), "{", `{"newer":true,`, 1))
	n.handle(succeed)
	n.outcome(job, scheduler.Succeeded)
	require.Contains(t, etcd.Value(key), `"newer":true`)
}

func TestIdleQueueDoesNotPoll(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	var calls atomic.Int64
	count := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		calls.Add(1)
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	client := Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(count)}})
	n, watcher := start(t, Open(t, client, store.Config{}), scheduler.Config{Clock: clock}), idle(t, etcd.Store("watcher"), scheduler.Config{Clock: clock})
	n.handle(succeed)
	watcher.enqueue(0, options{After: 24 * time.Hour})
	watcher.outcome(watcher.enqueue(0, options{}), scheduler.Succeeded)
	Until(t, "the note is gone", func() bool { return len(etcd.Keys("/workers/")) == 1 })

	before := calls.Load()
	hourglass := Must(etcd.Client().Grant(Context(t), 2))(t).ID
	Until(t, "two seconds have passed", func() bool {
		clock.Advance(time.Minute)
		return Must(etcd.Client().TimeToLive(Context(t), hourglass))(t).TTL < 0
	})
	require.Equal(t, before, calls.Load())
}

func TestMirrorCountsAndListsNewestFirst(t *testing.T) {
	etcd, n, clock := single(t)
	ctx := Context(t)
	enqueue := func(from, to int) (newestFirst []string) {
		var jobs []scheduler.Job
		for i := from; i < to; i++ {
			jobs = append(jobs, work.Job(i).With(options{ID: fmt.Sprint(i), After: time.Duration(i%2) * time.Hour}))
			newestFirst = slices.Insert(newestFirst, 0, fmt.Sprint(i))
		}
		Must(n.EnqueueMany(ctx, jobs))(t)
		return newestFirst
	}
	older, m := enqueue(0, 300), n.Mirror()
	Run(t, m.Run)
	list := func(f scheduler.Filter) (ids []string) {
		for job, err := range m.Jobs(ctx, f) {
			require.NoError(t, err)
			ids = append(ids, job.ID)
		}
		return ids
	}
	require.Equal(t, older, list(scheduler.Filter{}))
	require.Equal(t, append(enqueue(300, 600), older...), list(scheduler.Filter{}))
	require.Equal(t, []string{"3", "1"}, list(scheduler.Filter{States: []scheduler.State{scheduler.Scheduled}, After: "5"}))
	require.Equal(t, Must(n.Counts(ctx))(t), Must(m.Counts(ctx))(t))

	require.NoError(t, n.Job("1").Cancel(ctx))
	clock.Advance(2 * time.Hour)
	n.handle(succeed)
	Until(t, "all are done", func() bool { return Must(m.Counts(ctx))(t).States[scheduler.Succeeded] == 599 })
	require.Equal(t, map[scheduler.State]int64{scheduler.Succeeded: 599, scheduler.Cancelled: 1}, m.Outcomes())
	Must(n.Purge(ctx, scheduler.Filter{States: []scheduler.State{scheduler.Succeeded}}))(t)
	etcd.Put("/tenure/queues/default/jobs/bad", "?")
	require.Equal(t, []string{"bad", "1"}, list(scheduler.Filter{}))
	for _, err := range m.Jobs(ctx, scheduler.Filter{After: "5"}) {
		require.ErrorIs(t, err, store.ErrNotFound)
	}
}
