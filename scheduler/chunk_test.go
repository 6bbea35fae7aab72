package scheduler_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

type chunk = []*scheduler.ChunkJob[int]

func (n *node) handleChunks(cfg scheduler.ChunkConfig, h scheduler.ChunkHandler[int]) {
	require.NoError(n.t, scheduler.HandleChunks(n.Scheduler, work, cfg, h))
}

func TestEachJobOfAChunkHasItsOwnOutcomeAndFence(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	rows := store.NewCollection[int](n.st, "rows")
	n.handleChunks(scheduler.ChunkConfig{Size: 5, Wait: time.Hour}, func(chunkCtx context.Context, jobs chunk) error {
		slices.SortFunc(jobs, func(a, b *scheduler.ChunkJob[int]) int { return a.Args - b.Args })
		for _, job := range jobs {
			job.OnSuccess(rows.Create(fmt.Sprint(job.Args), 0))
			job.Succeed()
		}
		jobs[1].Fail(scheduler.Permanent(io.EOF))
		jobs[2].Fail(scheduler.RetryAfter(time.Hour, io.EOF))
		assert.NoError(t, n.Job(jobs[3].ID()).Cancel(ctx))
		<-jobs[3].Context().Done()
		assert.NoError(t, chunkCtx.Err())
		return io.ErrShortWrite
	})
	var jobs []scheduler.JobRef
	for i := range 5 {
		jobs = append(jobs, n.enqueue(i, options{}))
	}
	n.outcome(jobs[0], scheduler.Succeeded)
	n.outcome(jobs[1], scheduler.Failed)
	require.Equal(t, scheduler.Scheduled, n.released(jobs[2]).State)
	require.Equal(t, scheduler.Cancelled, n.released(jobs[3]).State)
	n.outcome(jobs[4], scheduler.Succeeded)
	var stored []string
	for row, err := range rows.List(ctx, "") {
		require.NoError(t, err)
		stored = append(stored, row.Name)
	}
	require.Equal(t, []string{"0", "4"}, stored)
}

func TestAChunkThatIsNotFullRunsAfterItsWait(t *testing.T) {
	_, n, _ := single(t)
	sizes := make(chan int, 100)
	n.handleChunks(scheduler.ChunkConfig{Size: 10}, func(_ context.Context, jobs chunk) error {
		sizes <- len(jobs)
		return nil
	})
	n.flood(25, options{})
	for left := 25; left > 0; {
		size := Receive(t, sizes)
		require.LessOrEqual(t, size, 10)
		left -= size
	}
	Until(t, "all have succeeded", func() bool { return n.count(scheduler.Succeeded) == 25 })
}

func TestAChunkHandlerThatPanicsOrExitsFailsEveryJob(t *testing.T) {
	for want, end := range map[string]func(){"boom": func() { panic("boom") }, "exited": runtime.Goexit} {
		t.Run(want, func(t *testing.T) {
			_, n, _ := single(t)
			n.handleChunks(scheduler.ChunkConfig{Size: 2, Wait: time.Hour}, func(context.Context, chunk) error { end(); return nil })
			for _, job := range []scheduler.JobRef{n.enqueue(0, options{MaxAttempts: 1}), n.enqueue(0, options{MaxAttempts: 1})} {
				require.Contains(t, n.outcome(job, scheduler.Failed).Errors[0].Text, want)
			}
		})
	}
}

func TestAJobThatIsCancelledOrExpiresWhileItWaitsIsLeftOutOfItsChunk(t *testing.T) {
	t.Parallel()
	clock, waiting := schedulertest.NewClock(noon), make(chan struct{}, 9)
	n := start(t, Start(t).Store("a"), scheduler.Config{Clock: clock, Middleware: []scheduler.Middleware{
		func(ctx context.Context, _ *scheduler.Attempt, next func(context.Context) error) error {
			waiting <- struct{}{}
			return next(ctx)
		},
	}})
	chunks := make(chan chunk, 1)
	n.handleChunks(scheduler.ChunkConfig{Size: 2, Wait: time.Hour}, func(_ context.Context, jobs chunk) error {
		chunks <- jobs
		return nil
	})
	cancelled := n.enqueue(1, options{})
	Receive(t, waiting)
	require.NoError(t, cancelled.Cancel(Context(t)))
	n.released(cancelled)
	expired := n.enqueue(2, options{ExpiresAfter: time.Minute})
	Receive(t, waiting)
	clock.Advance(time.Minute)
	n.outcome(n.enqueue(3, options{}), scheduler.Succeeded)
	n.outcome(expired, scheduler.Expired)
	require.Len(t, Receive(t, chunks), 1)
}
