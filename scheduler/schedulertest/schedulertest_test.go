package schedulertest_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

func TestRunShowsWhatAHandlerDid(t *testing.T) {
	handler := func(ctx context.Context, job *scheduler.Attempt, order string) error {
		next := new(scheduler.Scheduler).EnqueueWrite(pay.Job(order).With(scheduler.Options{ID: "next"}))
		if err := scheduler.SaveProgress(ctx, job, Must(scheduler.Progress[int](job))(t)+1, next); err != nil {
			return scheduler.Permanent(err)
		}
		return scheduler.SetResult(job, job.Token())
	}
	result := schedulertest.Run(t.Context(), handler, pay.Job("o-1"), schedulertest.Options{Token: 7, Progress: []byte("4")})
	require.NoError(t, result.Err)
	require.Equal(t, `5 7 [enqueue pay job "next"]`, fmt.Sprintf("%s %s %v", result.Progress, result.Result, result.Committed))

	result = schedulertest.Run(t.Context(), handler, pay.Job("o-1"), schedulertest.Options{Fenced: true})
	require.ErrorIs(t, result.Err, store.ErrFenced)
	require.True(t, result.Permanent)
	require.Empty(t, result.Committed)

	result = schedulertest.Run(t.Context(), handler, scheduler.Job{Args: []byte("1")}, schedulertest.Options{})
	require.ErrorContains(t, result.Err, "do not decode")
	result = schedulertest.Run(t.Context(), func(ctx context.Context, _ *scheduler.Attempt, _ string) error {
		<-ctx.Done()
		panic(context.Cause(ctx))
	}, pay.Job("").With(scheduler.Options{Timeout: time.Millisecond}), schedulertest.Options{})
	require.ErrorContains(t, result.Err, "panic: the attempt timed out")
}

// A failing is a test that keeps its failure to itself.
type failing struct {
	testing.TB
	message chan string
}

func (f failing) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestRequireEnqueuedWantsExactlyOne(t *testing.T) {
	s := Must(scheduler.New(Start(t).Store("a"), scheduler.Config{}))(t)
	Must(s.EnqueueMany(t.Context(), []scheduler.Job{pay.Job("o-1"), pay.Job("o-2").With(scheduler.Options{Queue: "other"})}))(t)
	require.Equal(t, "other", schedulertest.RequireEnqueued(t, s, pay, func(order string) bool { return order == "o-2" }).Queue)

	f := failing{t, make(chan string)}
	go schedulertest.RequireEnqueued(f, s, pay, nil)
	require.Contains(t, Receive(t, f.message), "2 jobs of kind")
	go schedulertest.RequireEnqueued(f, s, pay, func(string) bool { return false })
	require.Contains(t, Receive(t, f.message), `"o-1"`)
}

func TestClockWakesOnceWhenItIsTime(t *testing.T) {
	clock, woken := schedulertest.NewClock(time.Unix(0, 0)), 0
	clock.At(time.Unix(10, 0), func() { woken++ })
	clock.At(time.Unix(5, 0), func() { woken += 100 })()
	for _, want := range []int{0, 1, 1} {
		clock.Advance(5 * time.Second)
		require.Equal(t, want, woken)
	}
}
