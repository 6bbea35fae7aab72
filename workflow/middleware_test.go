package workflow_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

func TestMiddlewareSeesTheArgumentsAndTellsAParkedRunFromASuccess(t *testing.T) {
	t.Parallel()
	ctx, seen := Context(t), make(chan error, 10)
	watch := func(ctx context.Context, job *scheduler.Attempt, next func(context.Context) error) error {
		assert.JSONEq(t, "7", string(job.RawArgs()))
		err := next(ctx)
		seen <- err
		return err
	}
	jobs := Must(scheduler.New(Start(t).Store("a"), scheduler.Config{Middleware: []scheduler.Middleware{watch}}))(t)
	approval, approved := workflow.New[int, bool]("approval"), workflow.NewSignal[bool]("approved")
	require.NoError(t, workflow.Handle(jobs, approval, func(ctx context.Context, run *workflow.Run, _ int) (bool, error) {
		return approved.Receive(ctx, run, "wait", time.Hour)
	}))
	Run(t, jobs.Run)

	run := Must(jobs.Enqueue(ctx, approval.Job(7)))(t).JobRef
	require.ErrorIs(t, Receive(t, seen), scheduler.ErrParked)
	require.NoError(t, approved.Send(ctx, run, true))
	require.NoError(t, Receive(t, seen))
	require.True(t, Must(approval.Wait(ctx, run))(t))
	require.Zero(t, Must(run.Get(ctx))(t).Failures)
}
