package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

var report = scheduler.NewKind[string]("report")

func reportJob(id string) *scheduler.Job { return new(report.Job(id).With(options{ID: id})) }

// followUps returns the ids of the report jobs, which nothing works.
func (n *node) followUps() (ids []string) {
	for _, job := range n.list(scheduler.Filter{Kind: report.Name()}) {
		ids = append(ids, job.ID)
	}
	return ids
}

func (n *node) ended(name string, want scheduler.BatchState) scheduler.BatchInfo {
	n.t.Helper()
	info := Must(n.Batch(name).Wait(Context(n.t)))(n.t)
	require.Equal(n.t, want, info.State, info)
	return info
}

var allFollowUps = scheduler.BatchOptions{Then: reportJob("then"), OnSuccess: reportJob("good"), OnFailure: reportJob("bad")}

func TestABatchEndsOnlyOnceItIsClosedAndFinished(t *testing.T) {
	_, n, _ := single(t)
	ctx, calls := Context(t), n.puppet(false)
	first := n.enqueue(1, options{Batch: "b"})
	Receive(t, calls).result <- nil
	n.outcome(first, scheduler.Succeeded)
	n.barrier()
	require.Equal(t, scheduler.BatchOpen, Must(n.Batch("b").Get(ctx))(t).State)
	require.NoError(t, first.Delete(ctx), "the batch counts it as it goes")

	n.enqueue(2, options{Batch: "b"})
	last := Receive(t, calls)
	require.NoError(t, n.Batch("b").Close(ctx, allFollowUps))
	require.NoError(t, n.Batch("b").Close(ctx, allFollowUps))
	require.ErrorIs(t, n.Batch("b").Close(ctx, scheduler.BatchOptions{}), scheduler.ErrBatchClosed)
	_, err := n.Enqueue(ctx, work.Job(3).With(options{Batch: "b"}))
	require.ErrorIs(t, err, scheduler.ErrBatchClosed)

	// A running member adds two more: one at once, and one with its success.
	Must(last.Commit(ctx, n.EnqueueWrite(work.Job(3).With(options{Batch: last.Batch()}))))(t)
	last.OnSuccess(n.EnqueueWrite(work.Job(4).With(options{Batch: last.Batch()})))
	Receive(t, calls).result <- nil
	last.result <- nil
	staged := Receive(t, calls)
	Until(t, "three have succeeded", func() bool { return Must(n.Batch("b").Get(ctx))(t).Succeeded == 3 })
	n.barrier()
	require.Empty(t, n.followUps())

	staged.result <- nil
	require.Equal(t, 4, n.ended("b", scheduler.BatchSucceeded).Total)
	require.Equal(t, []string{"good", "then"}, n.followUps())
	_, err = staged.Commit(ctx, n.EnqueueWrite(work.Job(5).With(options{Batch: "b"})))
	require.ErrorIs(t, err, store.ErrFenced)
}

func TestAMemberOfOneBatchCannotAddToAnother(t *testing.T) {
	_, n, _ := single(t)
	ctx, calls := Context(t), n.puppet(false)
	require.NoError(t, n.Batch("empty").Close(ctx, allFollowUps))
	require.Zero(t, n.ended("empty", scheduler.BatchSucceeded).Total)
	n.enqueue(1, options{Batch: "b"})
	_, err := Receive(t, calls).Commit(ctx, n.EnqueueWrite(work.Job(2).With(options{Batch: "empty"})))
	require.ErrorIs(t, err, scheduler.ErrBatchClosed)
}

func TestABatchIsFilledAndClosedInOneCommit(t *testing.T) {
	_, n, _ := single(t)
	n.handle(succeed)
	member := func() store.Write { return n.EnqueueWrite(work.Job(0).With(options{Batch: "b"})) }
	Must(n.st.Commit(Context(t), member(), member(), n.Batch("b").CloseWrite(allFollowUps)))(t)
	require.Equal(t, 2, n.ended("b", scheduler.BatchSucceeded).Succeeded)
}

func TestAFollowUpReadsTheCountsAndTheFailedAreRetried(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	var mended atomic.Bool
	n.handle(func(_ context.Context, _ *scheduler.Attempt, i int) error {
		if i%2 == 0 || mended.Load() {
			return nil
		}
		return scheduler.Permanent(errors.New("odd"))
	})
	seen := make(chan scheduler.BatchInfo, 3)
	require.NoError(t, scheduler.Handle(n.Scheduler, report, func(_ context.Context, job *scheduler.Attempt, _ string) error {
		info, _ := job.EndedBatch()
		seen <- info
		return nil
	}))
	for i := range 60 {
		n.enqueue(i, options{Batch: "b"})
	}
	require.NoError(t, n.Batch("b").Close(ctx, allFollowUps))
	for range 2 {
		info := Receive(t, seen)
		require.Equal(t, []int{60, 30, 30}, []int{info.Total, info.Succeeded, info.Failed})
	}
	failed := 0
	for job, err := range n.Batch("b").Unsuccessful(ctx) {
		require.NoError(t, err)
		require.Equal(t, "odd", job.Errors[0].Text)
		failed++
	}
	require.Equal(t, 30, failed)

	mended.Store(true)
	require.Equal(t, 30, Must(n.Batch("b").Retry(ctx))(t))
	Until(t, "the batch has succeeded", func() bool { return Must(n.Batch("b").Get(ctx))(t).State == scheduler.BatchSucceeded })
	require.Equal(t, 60, Receive(t, seen).Succeeded)
	require.Equal(t, []string{"bad", "good", "then"}, n.followUps())
	require.Empty(t, n.ended("b", scheduler.BatchSucceeded).Problem, "a follow-up was enqueued twice")
}

func TestCancellingABatchReachesJobsThatRunAndJobsThatWait(t *testing.T) {
	for name, want := range map[string]scheduler.BatchState{"on request": scheduler.BatchCancelled, "at a failure": scheduler.BatchFailed} {
		t.Run(name, func(t *testing.T) {
			_, n, _ := single(t)
			ctx, calls := Context(t), n.puppet(false)
			require.NoError(t, n.Batch("b").Open(ctx, scheduler.BatchOptions{CancelOnFailure: true}))
			for i := range 150 {
				n.enqueue(i, options{Batch: "b", After: time.Duration(max(i-1, 0)) * time.Hour})
			}
			require.NoError(t, n.Batch("b").Close(ctx, allFollowUps))
			one, other := Receive(t, calls), Receive(t, calls)
			if want == scheduler.BatchCancelled {
				require.NoError(t, n.Batch("b").Cancel(ctx))
			} else {
				one.result <- scheduler.Permanent(errors.New("no"))
			}
			Receive(t, other.ctx.Done())
			info := n.ended("b", want)
			require.Equal(t, 150, info.Cancelled+info.Failed)
			require.Equal(t, []string{"bad", "then"}, n.followUps())
		})
	}
}

func TestABatchThatIsNeverClosedIsReportedAndTimesOut(t *testing.T) {
	_, n, clock := single(t)
	ctx := Context(t)
	require.NoError(t, n.Batch("b").Open(ctx, scheduler.BatchOptions{OpenFor: time.Hour, OnFailure: reportJob("bad")}))
	require.Equal(t, "b", Must(n.Statuses(ctx))(t)[0].UnclosedBatches[0].Name)
	require.ErrorIs(t, n.Batch("b").Delete(ctx), scheduler.ErrState)
	clock.Advance(time.Hour)
	require.True(t, n.ended("b", scheduler.BatchFailed).TimedOut)
	require.Equal(t, []string{"bad"}, n.followUps())
}

func TestRetentionNeitherLosesABatchsCountNorKeepsTheBatch(t *testing.T) {
	t.Parallel()
	etcd, clock, ctx := Start(t), schedulertest.NewClock(noon), Context(t)
	n := start(t, etcd.Store("a"), scheduler.Config{Clock: clock})
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Count: 1, Age: time.Hour}}))
	n.handle(succeed)
	for i := range 50 {
		n.enqueue(i, options{Batch: "b"})
	}
	Until(t, "all have succeeded", func() bool { return Must(n.Batch("b").Get(ctx))(t).Unfinished == 0 })
	clock.Advance(2 * time.Hour)
	n.barrier()
	require.NoError(t, n.stop())

	n = start(t, etcd.Store("b"), scheduler.Config{Clock: clock})
	require.NoError(t, n.Batch("b").Close(ctx, scheduler.BatchOptions{}))
	require.Equal(t, 50, n.ended("b", scheduler.BatchSucceeded).Succeeded)
	Until(t, "the batch and its jobs are gone", func() bool {
		clock.Advance(time.Hour)
		return len(etcd.Keys("/batches/"))+len(etcd.Keys("/jobs/")) == 0
	})
}

func TestANameThatIsUsedAgainCountsNoOldMembers(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	old := n.enqueue(0, options{Batch: "b"})
	require.NoError(t, n.Batch("b").Cancel(ctx))
	n.ended("b", scheduler.BatchCancelled)
	require.NoError(t, n.Batch("b").Delete(ctx))
	n.handle(succeed)
	n.enqueue(1, options{Batch: "b"})
	require.NoError(t, old.Retry(ctx))
	require.NoError(t, n.Batch("b").Close(ctx, scheduler.BatchOptions{}))
	require.Equal(t, 1, n.ended("b", scheduler.BatchSucceeded).Total)
}

func TestARetryThatRacesTheEndOfItsBatch(t *testing.T) {
	for _, first := range []string{"retry", "end"} {
		t.Run(first+" lands first", func(t *testing.T) {
			t.Parallel()
			etcd, ctx := Start(t), Context(t)
			leaderStore, leaderTap := etcd.Tapped("a")
			clientStore, clientTap := etcd.Tapped("client")
			n, client := start(t, leaderStore, scheduler.Config{}), idle(t, clientStore, scheduler.Config{})
			calls := n.puppet(false)
			job := client.enqueue(0, options{Batch: "b"})
			Receive(t, calls).result <- scheduler.Permanent(errors.New("no"))
			client.outcome(job, scheduler.Failed)

			end := leaderTap.HoldCommits(`"counted"`)
			require.NoError(t, client.Batch("b").Close(ctx, allFollowUps))
			Receive(t, end.Caught)
			retry := clientTap.HoldCommits(`"retry"`)
			retried := Go(func() error { return job.Retry(ctx) })
			Receive(t, retry.Caught)
			want := []string{"good", "then"}
			if first == "end" {
				end.Release()
				client.ended("b", scheduler.BatchFailed)
				want = []string{"bad", "good", "then"}
			}
			retry.Release()
			require.NoError(t, Receive(t, retried))
			end.Release()

			again := Receive(t, calls)
			require.Equal(t, scheduler.BatchClosed, Must(client.Batch("b").Get(ctx))(t).State)
			again.result <- nil
			require.Equal(t, 1, client.ended("b", scheduler.BatchSucceeded).Total)
			require.Equal(t, want, client.followUps())
		})
	}
}

func TestABatchWhoseFollowUpsIDIsTakenFailsUntilItIsRetried(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	require.NoError(t, n.Batch("first").Close(ctx, scheduler.BatchOptions{OnSuccess: reportJob("good")}))
	n.ended("first", scheduler.BatchSucceeded)
	require.NoError(t, n.Batch("second").Close(ctx, allFollowUps))
	require.Contains(t, n.ended("second", scheduler.BatchFailed).Problem, "its on-success job was not enqueued")
	require.Equal(t, []string{"bad", "good", "then"}, n.followUps())

	require.NoError(t, n.Queue("").Job("good").Delete(ctx))
	require.Zero(t, Must(n.Batch("second").Retry(ctx))(t))
	require.Empty(t, n.ended("second", scheduler.BatchSucceeded).Problem)
	require.Equal(t, []string{"bad", "good", "then"}, n.followUps())
}

func TestRetryingABatchReportsTheMemberWhoseUniqueKeyIsHeld(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	members := make([]scheduler.Job, 40)
	for i := range members {
		members[i] = report.Job("").With(options{Batch: "b", ID: fmt.Sprint("m", i), UniqueKey: fmt.Sprint("u", i)})
	}
	Must(n.EnqueueMany(ctx, members))(t)
	require.NoError(t, n.Batch("b").Cancel(ctx))
	n.ended("b", scheduler.BatchCancelled)
	Must(n.Enqueue(ctx, report.Job("").With(options{UniqueKey: "u7"})))(t)

	retried, err := n.Batch("b").Retry(ctx)
	require.Equal(t, 39, retried)
	require.ErrorIs(t, err, store.ErrExists)
	require.ErrorContains(t, err, `job "m7"`)
	require.Equal(t, 39, Must(n.Batch("b").Get(ctx))(t).Unfinished)
}
