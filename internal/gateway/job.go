package gateway

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// handle has a scheduler pass the jobs of a kind on to the worker.
func (c *connection) handle(jobs *scheduler.Scheduler, kind api.WorkerKind) error {
	options := bind.In[scheduler.Options](kind.Policy)
	if kind.Workflow {
		flow := workflow.New[json.RawMessage, json.RawMessage](kind.Name).With(options).WithVersion(kind.Version)
		return workflow.Handle(jobs, flow, func(ctx context.Context, run *workflow.Run, args json.RawMessage) (json.RawMessage, error) {
			return c.callWorkflow(ctx, flow, run, args)
		})
	}
	return scheduler.Handle(jobs, scheduler.NewKind[json.RawMessage](kind.Name).With(options), c.callHandler)
}

func (c *connection) callHandler(ctx context.Context, job *scheduler.Attempt, args json.RawMessage) error {
	call := kv.Reveal(*job)
	start := wire.Order{Type: wire.StartJob, Job: describe(ctx, call), Value: args}
	start.Job.Progress = call.Output().Progress
	if ended, follows := job.EndedBatch(); follows {
		start.Job.EndedBatch = new(bind.Out[api.Batch](ended))
	}
	result, staged, err := c.perform(ctx, start, jobEffects{connection: c, job: job})
	if err != nil {
		return err
	}
	if len(staged) > 0 {
		job.OnSuccess(staged...)
	}
	if result == nil || string(result) == "null" {
		return nil
	}
	if err := scheduler.SetResult(job, result); err != nil {
		return scheduler.Permanent(err) // another attempt would repeat the work, and fail alike
	}
	return nil
}

func describe(ctx context.Context, call *handler.Call) *wire.Job {
	job := &wire.Job{
		ID:          call.ID,
		Kind:        call.Kind,
		Queue:       call.Queue,
		Tenant:      call.Tenant,
		Batch:       call.Batch,
		Schedule:    call.Schedule,
		Labels:      new(kv.Hide[scheduler.Attempt](call)).Labels(),
		Attempt:     call.Number,
		Token:       call.Token,
		ScheduledAt: call.ScheduledAt,
	}
	job.Traceparent, job.Tracestate, _ = strings.Cut(telemetry.Carry(ctx), " ")
	return job
}

type jobEffects struct {
	*connection
	job *scheduler.Attempt
}

func (e jobEffects) apply(ctx context.Context, m *message) (json.RawMessage, error) {
	switch m.Type {
	case wire.Log:
		return nil, addLine(kv.Reveal(*e.job), "", m)
	case wire.Label:
		return nil, e.job.AddLabel(ctx, m.Name, m.Text)
	case wire.Emit:
		return nil, scheduler.Emit(ctx, e.job, m.Value)
	case wire.Commit:
		return nil, e.commit(ctx, m)
	case wire.FinishLater:
		token, err := e.job.FinishLater(ctx, m.WaitOrZero())
		if err != nil {
			return nil, err
		}
		return json.Marshal(token)
	}
	return nil, errNotHere(m, "a job")
}

// commit works after the attempt's context has ended too, so a handler that is being stopped can save its progress. The fence still applies.
func (e jobEffects) commit(ctx context.Context, m *message) error {
	ctx = telemetry.Resume(e.alive, telemetry.Carry(ctx))
	writes, err := e.writes(m.Writes)
	if err != nil {
		return err
	}
	if m.Value != nil {
		return scheduler.SaveProgress(ctx, e.job, m.Value, writes...)
	}
	_, err = e.job.Commit(ctx, writes...)
	return err
}
