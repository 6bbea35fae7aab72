package workflow_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestStepLogsWithItsRunAndName(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.WarnLevel)
	jobs := Must(scheduler.New(Open(t, Start(t).Client(), store.Config{Logger: zap.New(core)}), scheduler.Config{}))(t)
	require.NoError(t, workflow.Handle(jobs, flow, func(ctx context.Context, r run, _ int) (int, error) {
		return 0, r.Do(ctx, "pack", func(_ context.Context, s step) error {
			s.Logger().Warn("by zap")
			s.Slog().Warn("by slog")
			return nil
		})
	}))
	Run(t, jobs.Run)
	receipt := Must(jobs.Enqueue(Context(t), flow.Job(0)))(t)
	Must(flow.Wait(Context(t), receipt.JobRef))(t)
	for _, message := range []string{"by zap", "by slog"} {
		lines := logs.FilterMessage(message).All()
		require.Len(t, lines, 1)
		require.Subset(t, lines[0].ContextMap(), map[string]any{"job": receipt.ID, "step": "pack"})
	}
}
