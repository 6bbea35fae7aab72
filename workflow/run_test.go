package workflow_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestSleepUntilKeepsItsFirstTime(t *testing.T) {
	n := single(t)
	sleepUntil := func(end time.Time) {
		n.deploy(func(ctx context.Context, r run, _ int) (int, error) { return 0, r.SleepUntil(ctx, "nap", end) })
	}
	end := n.clock.Now().Add(time.Hour).Truncate(time.Second)
	sleepUntil(end)
	job := n.start(options{})
	require.WithinDuration(t, end, n.parked(job, "nap").Until, 0)

	sleepUntil(end.Add(24 * time.Hour))
	n.clock.Advance(time.Hour)
	n.outcome(job, scheduler.Succeeded)

	sleepUntil(end.Add(-24 * time.Hour))
	n.outcome(n.start(options{}), scheduler.Succeeded)
}

func TestAStepsFenceAndTokenAreThoseOfOneAttempt(t *testing.T) {
	n := single(t)
	ledger := store.NewCollection[int](n.st, "ledger")
	steps := make(chan step, 2)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return 0, r.Do(ctx, "a", func(ctx context.Context, s step) error {
			steps <- s
			if s.Attempt() == 1 {
				return errBad
			}
			<-ctx.Done()
			return ctx.Err()
		})
	})
	job := n.start(options{})
	n.parked(job, "a")
	n.clock.Advance(time.Hour)
	earlier := Receive(t, steps)
	running := Receive(t, steps)
	require.Greater(t, running.Token(), earlier.Token())

	_, err := n.st.Commit(n.ctx, earlier.Fence(), ledger.Create("entry", 1))
	require.ErrorIs(t, err, store.ErrFenced)
	Must(n.st.Commit(n.ctx, running.Fence(), ledger.Create("entry", 2)))(t)
}

func TestAWorkflowsDefaultsReachItsRuns(t *testing.T) {
	n := single(t)
	forAcme := workflow.New[int, string]("for acme").With(options{Tenant: "acme"})
	require.NoError(t, workflow.Handle(n.Scheduler, forAcme, func(_ context.Context, r run, _ int) (string, error) {
		return r.Tenant(), nil
	}))
	require.True(t, forAcme.Job(0).Workflow)
	job := Must(n.Enqueue(n.ctx, forAcme.Job(0)))(t).JobRef
	require.Equal(t, "acme", Must(forAcme.Wait(n.ctx, job))(t))
}
