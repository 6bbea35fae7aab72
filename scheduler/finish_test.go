package scheduler_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

// handOff has the next attempt finish later, and returns once its job waits.
func (n *node) handOff(calls <-chan call) (token string) {
	n.t.Helper()
	c := Receive(n.t, calls)
	token = Must(c.FinishLater(c.ctx, time.Hour))(n.t)
	c.result <- nil
	require.Equal(n.t, scheduler.Waiting, n.released(n.Job(c.ID())).State)
	return token
}

func TestAJobThatFinishesLaterHoldsNoSlot(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	n := start(t, etcd.Store("a"), scheduler.Config{Clock: schedulertest.NewClock(noon), Capacity: 1})
	calls := n.puppet(false)
	job := n.enqueue(0, options{Key: "k"})
	token := n.handOff(calls)
	behind := n.enqueue(1, options{Key: "k"})
	n.barrier()
	require.Equal(t, scheduler.Ready, n.get(behind).State, "but it keeps its concurrency key")
	require.Contains(t, Must(job.Why(ctx))(t).Reason, "another system")
	for _, key := range etcd.Keys(job.ID) {
		require.NotContains(t, etcd.Value(key), token[len(token)-20:])
	}

	outside := idle(t, etcd.Store("b"), scheduler.Config{Clock: schedulertest.NewClock(noon)})
	for _, wrong := range []string{"", "tnj_", token + "A", token[:len(token)-1]} {
		require.ErrorIs(t, scheduler.Finish(ctx, outside.Scheduler, wrong, 1), store.ErrNotFound)
	}
	require.NoError(t, scheduler.Finish(ctx, outside.Scheduler, token, "first"))
	require.NoError(t, scheduler.Fail(ctx, outside.Scheduler, token, errors.New("second")))
	require.JSONEq(t, `"first"`, string(n.outcome(job, scheduler.Succeeded).Result))
	require.NoError(t, scheduler.Finish(ctx, outside.Scheduler, token, "third"))
	require.Equal(t, 1, Receive(t, calls).args, "its handler has not been called again")
}

func TestAHandOffThatFailsOrLapsesIsAFailedAttempt(t *testing.T) {
	_, n, clock := single(t)
	ctx := Context(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{})
	retry := func(failures int) {
		Until(t, "it has failed", func() bool { return n.get(job).Failures == failures })
		clock.Advance(time.Minute)
	}

	first := n.handOff(calls)
	require.NoError(t, scheduler.Fail(ctx, n.Scheduler, first, errors.New("no ink")))
	retry(1)
	second := n.handOff(calls)
	require.ErrorIs(t, scheduler.Finish(ctx, n.Scheduler, first, 1), store.ErrNotFound)
	clock.Advance(time.Hour + time.Second)
	require.ErrorIs(t, scheduler.Finish(ctx, n.Scheduler, second, 1), scheduler.ErrState)
	retry(2)
	require.NoError(t, scheduler.Fail(ctx, n.Scheduler, n.handOff(calls), scheduler.Permanent(errors.New("no printer"))))

	failures := n.outcome(job, scheduler.Failed).Errors
	require.Len(t, failures, 3)
	for i, want := range []string{"no ink", "deadline", "no printer"} {
		require.Contains(t, failures[i].Text, want)
	}
}

func TestAnOutcomeThatComesBeforeTheHandlerReturnsStands(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(false)
	for _, returned := range []error{nil, errors.New("the reply was lost")} {
		job := n.enqueue(0, options{})
		c := Receive(t, calls)
		require.NoError(t, scheduler.Finish(c.ctx, n.Scheduler, Must(c.FinishLater(c.ctx, time.Hour))(t), 7))
		c.result <- returned
		require.JSONEq(t, "7", string(n.outcome(job, scheduler.Succeeded).Result))
	}
}

func TestACancelEndsAHandOff(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{})
	token := n.handOff(calls)
	require.NoError(t, job.Cancel(ctx))
	require.ErrorIs(t, scheduler.Finish(ctx, n.Scheduler, token, 1), scheduler.ErrState)

	require.NoError(t, job.Retry(ctx))
	require.ErrorIs(t, scheduler.Finish(ctx, n.Scheduler, token, 1), store.ErrNotFound)
	Receive(t, calls).result <- nil
	require.Nil(t, n.outcome(job, scheduler.Succeeded).Result)
}
