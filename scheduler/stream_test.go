package scheduler_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

type piece = scheduler.Chunk[string]

func follow(t *testing.T, job scheduler.JobRef, after int64) (next func() piece) {
	pull, stop := iter.Pull2(scheduler.Follow[string](Context(t), job, after))
	t.Cleanup(stop)
	return func() piece {
		c, err, _ := pull()
		require.NoError(t, err)
		return c
	}
}

func TestChunksArriveWhileTheJobRunsAndEndWithIt(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{})
	next := follow(t, job, 0)
	c := Receive(t, calls)
	require.NoError(t, scheduler.Emit(c.ctx, c.Attempt, "a"))
	require.Equal(t, piece{Number: 1, Attempt: 1, Value: "a"}, next())
	require.ErrorIs(t, scheduler.Emit(c.ctx, c.Attempt, strings.Repeat("x", 64<<10)), store.ErrTooLarge)
	require.NoError(t, scheduler.Emit(c.ctx, c.Attempt, "b"))
	c.result <- nil
	require.Equal(t, "b", next().Value)
	require.Zero(t, next())
	require.Equal(t, "b", follow(t, job, 1)().Value)

	_, err := seq.Collect(scheduler.Follow[int](Context(t), job, 0), 0)
	require.ErrorContains(t, err, "chunk 1 does not decode")
	require.NoError(t, job.Delete(Context(t)))
	_, err = seq.Collect(scheduler.Follow[string](Context(t), job, 0), 0)
	require.ErrorIs(t, err, store.ErrNotFound)
}

// A restore has the same effect: other chunks get the numbers that the reader has seen.
func TestASlowReaderIsToldThatAnotherStreamHasItsNumbers(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(false)
	write := func(chunks ...string) scheduler.JobRef {
		job := n.enqueue(0, options{ID: "reused"})
		c := Receive(t, calls)
		for _, chunk := range chunks {
			require.NoError(t, scheduler.Emit(c.ctx, c.Attempt, chunk))
		}
		c.result <- scheduler.Snooze(time.Hour)
		Until(t, "it has snoozed", func() bool { return Must(job.Get(Context(t)))(t).State != scheduler.Running })
		return job
	}
	job := write("old")
	next := follow(t, job, 0)
	require.Equal(t, "old", next().Value)
	require.NoError(t, job.Delete(Context(t)))
	write("new", "newer")
	require.Equal(t, piece{DropFrom: 1}, next())
	require.Equal(t, []string{"new", "newer"}, []string{next().Value, next().Value})
}

func TestADeposedAttemptWritesNoChunk(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	a := start(t, st, scheduler.Config{})
	old := a.puppet(true)
	b := idle(t, etcd.Store("b"), scheduler.Config{})
	job := b.enqueue(0, options{})
	next := follow(t, job, 0)
	first := Receive(t, old)
	require.NoError(t, scheduler.Emit(first.ctx, first.Attempt, "kept"))
	require.Equal(t, "kept", next().Value)

	scheduler.Unhandle(a.Scheduler, work)
	tap.RevokeLeases(Context(t))
	calls := b.run().puppet(false)
	second := Receive(t, calls)
	require.Equal(t, piece{Number: 2, Attempt: 2, DropFrom: 1}, next())
	var refused error
	for i := 0; i < 10 && refused == nil; i++ { // by when it must have saved some
		refused = scheduler.Emit(Context(t), first.Attempt, strings.Repeat("z", 60<<10))
	}
	require.ErrorIs(t, refused, store.ErrFenced)
	first.result <- nil
	require.NoError(t, a.stop())

	require.NoError(t, scheduler.Emit(second.ctx, second.Attempt, "new"))
	second.result <- nil
	all := Must(seq.Collect(scheduler.Follow[string](Context(t), job, 0), 0))(t)
	require.Equal(t, []piece{{Number: 1, Attempt: 1, Value: "kept"}, {Number: 2, Attempt: 2, DropFrom: 1}, {Number: 3, Attempt: 2, Value: "new"}}, all)
}

func TestALongStreamKeepsItsEndAndWaitsForNoReader(t *testing.T) {
	etcd, n, _ := single(t)
	const count, size = 300, 32 << 10
	started := make(chan struct{})
	n.handle(func(ctx context.Context, job *scheduler.Attempt, _ int) error {
		err := scheduler.Emit(ctx, job, "first")
		<-started
		for range count {
			err = errors.Join(err, scheduler.Emit(ctx, job, strings.Repeat("x", size)))
		}
		return err
	})
	job := n.enqueue(0, options{})
	slow := follow(t, job, 0)
	require.Equal(t, "first", slow().Value)
	close(started)
	n.outcome(job, scheduler.Succeeded)

	kept := count + 2 - slow().Number
	require.InDelta(t, 5<<20, kept*size, 1<<20)
	require.NoError(t, job.Delete(Context(t)))
	require.Empty(t, etcd.Keys(job.ID))
}
