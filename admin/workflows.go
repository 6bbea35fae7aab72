package admin

import (
	"context"
	"encoding/json"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/workflow"
)

// The bodies of writes to runs.
type (
	signal struct {
		jobRef
		Signal  string          `json:"signal"`
		Payload json.RawMessage `json:"data"`
	}
	runCancel struct {
		jobRef
		Force bool `json:"force"`
	}
	runRetry struct {
		jobRef
		FromStep string `json:"from_step"`
	}
)

func (h *Handler) workflowRoutes() map[string]route {
	run := h.job
	get := func(ctx context.Context, q query) (wire.Run, error) {
		return wire.GetRun(ctx, h.jobs.Queue(q.queue).Job(q.id), h.explainer())
	}
	wait := func(ctx context.Context, q query) (wire.Run, error) {
		info, err := h.jobs.Queue(q.queue).Job(q.id).Wait(ctx)
		return wire.EndedRun(info), err
	}
	planRetry := func(ctx context.Context, q query) (wire.RetryPlan, error) {
		return wire.PlanRetry(ctx, h.jobs.Queue(q.queue).Job(q.id), q.Get("from_step"))
	}
	return map[string]route{
		"workflows/retry-plan": read(planRetry, "queue", "id", "from_step"),
		"workflows/list":       h.jobList(true),
		"workflows/get":        read(get, "queue", "id"),
		"workflows/wait":       longPoll(wait, get, "queue", "id"),
		"workflows/start": write(func(ctx context.Context, j wire.NewJob) (wire.Receipt, error) {
			j.Workflow = true
			return h.enqueue(ctx, j)
		}),
		"workflows/signal": act(func(ctx context.Context, s signal) error {
			return wire.SendSignal(ctx, run(s.jobRef), s.Signal, s.Payload)
		}),
		"workflows/retry": act(func(ctx context.Context, r runRetry) error { return workflow.Retry(ctx, run(r.jobRef), r.FromStep) }),
		"workflows/cancel": act(func(ctx context.Context, c runCancel) error {
			if c.Force {
				return workflow.ForceCancel(ctx, run(c.jobRef))
			}
			return run(c.jobRef).Cancel(ctx)
		}),
	}
}
