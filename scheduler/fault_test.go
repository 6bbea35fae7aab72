package scheduler_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func workerKey(etcd *Etcd, node string) string { return etcd.Keys("/workers/" + node + ".")[0] }

func TestLongJobIsLeftAloneWhileItsWorkerLives(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	st, link := etcd.Faulty(store.Config{Node: "a", LeaseTTL: 4 * time.Second})
	a, b := start(t, st, scheduler.Config{Clock: clock}), start(t, etcd.Store("b"), scheduler.Config{Clock: clock})
	job := b.enqueue(0, options{MaxAttempts: 1})
	first := Receive(t, a.puppet(true))
	second := b.puppet(false)
	clock.Advance(3 * time.Hour)
	b.barrier()
	require.Empty(t, second)

	link.Cut()
	retry := Receive(t, second)
	require.ErrorIs(t, context.Cause(first.ctx), lease.ErrLost, "its context ended before the job moved on")
	require.ErrorIs(t, context.Cause(first.ctx), store.ErrFenced)
	require.Equal(t, 2, retry.Number())
	require.Greater(t, retry.Token(), first.Token())

	link.Mend()
	ledger := store.NewCollection[int](st, "ledger")
	_, err := first.Commit(Context(t), ledger.Create("stale", 0))
	require.ErrorIs(t, err, store.ErrFenced)
	first.OnSuccess(ledger.Create("stale", 0))
	first.result <- nil
	require.NoError(t, a.stop())
	require.Equal(t, scheduler.Running, b.get(job).State)

	retry.result <- nil
	done := b.outcome(job, scheduler.Succeeded)
	require.Equal(t, []int{0, 1}, []int{done.Failures, done.Lost})
	require.Empty(t, etcd.Keys("/ledger/"))
}

// The worker has not heard of the cancel, so only etcd can refuse its success.
func TestSuccessAfterAnUnseenCancelIsRefused(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	a, operator := start(t, st, scheduler.Config{}), idle(t, etcd.Store("operator"), scheduler.Config{})
	job := operator.enqueue(0, options{})
	c := Receive(t, a.puppet(false))
	Until(t, "the note is gone", func() bool { return len(etcd.Keys("/workers/")) == 1 })

	link.Hold(proxy.Replies)
	require.NoError(t, job.Cancel(Context(t)))
	c.OnSuccess(store.NewCollection[int](st, "ledger").Create("x", 0))
	c.result <- nil
	link.Hangup()
	require.Equal(t, scheduler.Cancelled, operator.released(job).State)
	require.Empty(t, etcd.Keys("/ledger/"))
}

func TestUnseenCancelRefusesOnlyItsOwnOfManySuccesses(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	a, operator := start(t, st, scheduler.Config{}), idle(t, etcd.Store("operator"), scheduler.Config{})
	puppets, calls := a.puppet(false), make([]call, 10)
	for i := range calls {
		operator.enqueue(i, options{})
		calls[i] = Receive(t, puppets)
	}
	cancel, first := tap.HoldChanges(`"cancel":`), tap.HoldCommits(`"succeeded"`)
	cancelled := operator.Job(calls[5].ID())
	require.NoError(t, cancelled.Cancel(Context(t)))
	for _, c := range calls {
		c.result <- nil
		Receive(t, first.Caught) // the rest gather behind it
	}
	first.Release()
	Until(t, "the others have succeeded", func() bool { return operator.count(scheduler.Succeeded) >= len(calls)-1 })
	cancel.Release()
	require.NoError(t, a.stop())
	require.Equal(t, scheduler.Cancelled, operator.get(cancelled).State)
}

func TestLostReplyToASuccessRecordsItOnce(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	a, operator := start(t, st, scheduler.Config{}), idle(t, etcd.Store("operator"), scheduler.Config{})
	job := operator.enqueue(0, options{ID: "j"})
	c := Receive(t, a.puppet(false))
	a.barrier()
	Until(t, "the notes are gone", func() bool { return len(etcd.Keys("/workers/")) == 1 })
	Must(c.Commit(Context(t)))(t) // the lane is now idle

	history := etcd.Record()
	link.Hold(proxy.Replies)
	c.OnSuccess(store.NewCollection[int](st, "ledger").Create("x", 0))
	c.result <- nil
	operator.outcome(job, scheduler.Succeeded)
	etcd.Compact() // so that the worker cannot learn the result
	link.Hangup()
	require.NoError(t, a.stop())
	require.Len(t, history("/jobs/j"), 1)
	require.Len(t, history("/ledger/"), 1)
}

func TestStaleRecoveryDoesNotUndoASuccess(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	n := start(t, st, scheduler.Config{})
	job, key := n.enqueue(0, options{ID: "j"}), "/tenure/queues/default/jobs/j"
	Receive(t, n.puppet(false))

	// The leader sees the worker go, and its recovery is held up. The job's success
	// is put in by hand: the worker's own would already be fenced by its key.
	recovery := tap.HoldCommits(`"lost":1`)
	etcd.Delete(workerKey(etcd, "a"))
	Receive(t, recovery.Caught)
	succeeded := etcd.Put(key, `{"kind":"work","state":"succeeded","enqueued":1,"finished":9000000000000000}`)
	recovery.Release()

	n.barrier()
	require.Equal(t, scheduler.Succeeded, n.get(job).State)
	require.Equal(t, succeeded, Must(etcd.Client().Get(Context(t), key))(t).Kvs[0].GetModRevision())
}

func TestJobThatKillsItsProcessFailsAtItsCap(t *testing.T) {
	etcd, n, clock := single(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{MaxLost: 3, OnFailure: new(work.Job(99))})
	for number := 1; number <= 3; number++ {
		c := Receive(t, calls)
		require.Equal(t, number, c.Number())
		etcd.RevokeLeaseOf(workerKey(etcd, "a"))
		Receive(t, c.ctx.Done())
		require.ErrorIs(t, context.Cause(c.ctx), store.ErrFenced)
		Until(t, "it is recovered", func() bool { return n.get(job).Lost == number })
		clock.Advance(time.Minute)
	}
	require.Contains(t, n.outcome(job, scheduler.Failed).Errors[0].Text, "3 attempts were lost")
	require.Equal(t, 99, Receive(t, calls).args)
}

func TestStopHandsBackWithoutChargingAnAttempt(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a := start(t, etcd.Store("a"), scheduler.Config{Grace: time.Second})
	job := a.enqueue(0, options{MaxAttempts: 1, MaxLost: 1})
	first := Receive(t, a.puppet(false))
	require.NoError(t, a.stop())
	require.ErrorIs(t, context.Cause(first.ctx), scheduler.ErrStopping)
	require.Empty(t, etcd.Leased())

	second := Receive(t, start(t, etcd.Store("b"), scheduler.Config{}).puppet(false))
	require.Equal(t, 1, second.Number())
	second.result <- nil
	a.outcome(job, scheduler.Succeeded)
}

func TestStopLetsJobsFinishWithinTheGrace(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a := start(t, etcd.Store("a"), scheduler.Config{Grace: Patience})
	job := a.enqueue(0, options{})
	calls := a.puppet(false)
	c := Receive(t, calls)
	stopped := Go(a.stop)
	Until(t, "the worker drains", func() bool { return Must(a.Get(Context(t)))(t).Workers[0].Capacity == 0 })
	late := a.enqueue(0, options{})
	require.NoError(t, c.ctx.Err())
	c.result <- nil
	require.NoError(t, Receive(t, stopped))
	require.Equal(t, scheduler.Succeeded, a.get(job).State)
	require.Equal(t, scheduler.Ready, a.get(late).State)
}

func TestHandlerThatIgnoresItsContextHoldsUpNothing(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a := start(t, etcd.Store("a"), scheduler.Config{})
	a.enqueue(0, options{ID: "deaf"})
	stuck := Receive(t, a.puppet(true))
	b := start(t, etcd.Store("b"), scheduler.Config{})
	b.barrier()
	a.barrier()

	err := a.stop()
	require.ErrorIs(t, err, scheduler.ErrStuck)
	require.ErrorContains(t, err, `job "deaf"`)
	_, err = stuck.Commit(Context(t))
	require.ErrorIs(t, err, store.ErrFenced)
	require.Equal(t, "deaf", Receive(t, b.puppet(false)).ID())
}

func TestLeaderWhoseHistoryWasCompactedStartsANewTerm(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	a, operator := start(t, st, scheduler.Config{}), idle(t, etcd.Store("operator"), scheduler.Config{})
	calls := a.puppet(false)
	long := operator.enqueue(1, options{})
	first := Receive(t, calls)
	link.Cut()
	operator.enqueue(2, options{})
	etcd.Compact()
	link.Mend()
	require.Equal(t, 2, Receive(t, calls).args)
	first.result <- nil
	require.Zero(t, operator.outcome(long, scheduler.Succeeded).Lost)
}

func TestRunFailsWhenItsStoreIsClosed(t *testing.T) {
	_, n, _ := single(t)
	n.enqueue(0, options{})
	c := Receive(t, n.puppet(false))
	require.ErrorContains(t, n.Run(Context(t)), "already running")
	require.NoError(t, n.st.Close())
	Receive(t, c.ctx.Done())
	require.ErrorIs(t, n.stop(), store.ErrClosed)
}

func TestQuotaLosesNothingAndWorkResumes(t *testing.T) {
	t.Parallel()
	etcd := StartWith(t, embedded.Config{QuotaBytes: 6 << 20})
	n := start(t, etcd.Store("a"), scheduler.Config{})
	calls := n.puppet(false)
	running := n.enqueue(0, options{MaxAttempts: 1})
	c := Receive(t, calls)
	waiting := n.enqueue(0, options{After: time.Hour})

	ballast, stored := scheduler.NewKind[string]("ballast"), 0
	for ; ; stored++ {
		if _, err := n.Enqueue(Context(t), ballast.Job(strings.Repeat("b", 200<<10))); err != nil {
			require.ErrorIs(t, err, store.ErrNoSpace)
			break
		}
	}
	c.result <- nil
	require.Equal(t, stored, Must(n.Purge(Context(t), scheduler.Filter{Kind: "ballast"}))(t))
	require.Equal(t, scheduler.Running, n.get(running).State)

	etcd.Reclaim()
	n.outcome(running, scheduler.Succeeded)
	require.NoError(t, waiting.Retry(Context(t)))
	require.Equal(t, waiting.ID, Receive(t, calls).ID())
}

// The worker's note is late, and its copy of the record says that the job is running.
func TestJobThatWasCancelledBeforeItsNoteArrivedNeverStarts(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	operator := idle(t, etcd.Store("operator"), scheduler.Config{})
	calls := start(t, st, scheduler.Config{}).puppet(false)
	// A new worker lists its notes once, which the tap cannot hold. After its first job, it is past that.
	first := operator.enqueue(0, options{})
	Receive(t, calls).result <- nil
	operator.outcome(first, scheduler.Succeeded)

	require.NoError(t, operator.Pause(Context(t)))
	cancelled, other := operator.enqueue(1, options{ID: "late"}), operator.enqueue(2, options{})
	assignment, cancel := tap.HoldChanges(`"id":"late"`), tap.HoldChanges(`"cancel":`)
	require.NoError(t, operator.Resume(Context(t)))
	Receive(t, assignment.Caught)
	caught := time.Now()
	require.NoError(t, cancelled.Cancel(Context(t)))
	Until(t, "the note is no longer recent", func() bool { return time.Since(caught) > 10*time.Millisecond })

	assignment.Release()
	c := Receive(t, calls)
	require.Equal(t, 2, c.args)
	c.result <- nil
	operator.outcome(other, scheduler.Succeeded)
	cancel.Release()
	operator.released(cancelled)
	require.Empty(t, calls)
}
