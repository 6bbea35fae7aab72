package scheduler_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
)

func TestJobsExpireWhereverTheyWait(t *testing.T) {
	_, n, clock := single(t)
	ctx := Context(t)
	calls := n.puppet(false)
	soon := options{ExpiresAfter: time.Minute}
	running, retried := n.enqueue(1, soon), n.enqueue(2, soon)
	attempts, _ := take(t, calls, 2)
	slices.SortFunc(attempts, func(a, b call) int { return a.args - b.args })
	attempts[1].result <- scheduler.RetryAfter(time.Hour, io.EOF)
	n.released(retried)

	require.NoError(t, n.Pause(ctx))
	n.flood(500, options{})
	n.flood(500, soon)
	soon.OnFailure = new(work.Job(3).With(options{Queue: "other"}))
	last := n.enqueue(0, soon)
	clock.Advance(time.Minute)
	require.Equal(t, noon.Add(time.Minute), n.outcome(last, scheduler.Expired).FinishedAt)
	require.Equal(t, 3, Receive(t, calls).args, "the follow-up runs")
	require.Len(t, n.outcome(retried, scheduler.Expired).Errors, 1)
	Until(t, "all have expired", func() bool { return n.count(scheduler.Expired) == 502 })

	attempts[0].result <- nil
	n.outcome(running, scheduler.Succeeded)
	require.NoError(t, last.Retry(ctx))
	require.Zero(t, n.get(last).ExpiresAt)
}

func TestAJobThatExpiresOnItsWayToTheWorkerDoesNotStart(t *testing.T) {
	t.Parallel()
	st, tap := Start(t).Tapped("a")
	clock := schedulertest.NewClock(noon)
	n := start(t, st, scheduler.Config{Clock: clock})
	calls := n.puppet(false)
	held := tap.HoldCommits(`"state":"running"`)
	job := n.enqueue(0, options{ExpiresAfter: time.Minute})
	Receive(t, held.Caught)
	clock.Advance(time.Minute)
	held.Release()
	Until(t, "it has expired or started", func() bool { return len(calls) > 0 || n.get(job).State == scheduler.Expired })
	require.Empty(t, calls)
}
