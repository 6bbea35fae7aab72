package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A selection is the body of a write to many jobs.
type selection struct {
	Queue    string   `json:"queue"`
	States   []string `json:"states"`
	Kind     string   `json:"kind"`
	Schedule string   `json:"schedule"`
	Tenant   string   `json:"tenant"`
	Batch    string   `json:"batch"`
}

func (h *Handler) jobRoutes() map[string]route {
	on := func(do func(scheduler.JobRef, context.Context) error) route {
		return act(func(ctx context.Context, j jobRef) error { return do(h.jobs.Queue(j.Queue).Job(j.ID), ctx) })
	}
	onAll := func(do func(scheduler.QueueRef, context.Context, scheduler.Filter) (int, error)) route {
		return write(func(ctx context.Context, s selection) (wire.Count, error) {
			f, err := s.filter()
			if err != nil {
				return wire.Count{}, err
			}
			n, err := do(h.jobs.Queue(s.Queue), ctx, f)
			return wire.Count{Count: int64(n)}, err
		})
	}
	return map[string]route{
		"jobs/list":         h.jobList(false),
		"jobs/get":          read(h.getJob, "queue", "id"),
		"jobs/wait":         longPoll(h.waitForJob, h.getJob, "queue", "id"),
		"jobs/enqueue-many": write(h.enqueueMany),
		"jobs/enqueue":      write(h.enqueue),
		"jobs/cancel":       on(scheduler.JobRef.Cancel),
		"jobs/retry":        on(scheduler.JobRef.Retry),
		"jobs/delete":       on(scheduler.JobRef.Delete),
		"jobs/purge":        onAll(scheduler.QueueRef.Purge),
		"jobs/cancel-all":   onAll(scheduler.QueueRef.CancelAll),
	}
}

func (h *Handler) enqueue(ctx context.Context, j wire.NewJob) (wire.Receipt, error) {
	receipt, err := h.jobs.Enqueue(ctx, j.Job())
	return wire.ReceiptsOf(receipt)[0], err
}

// manyJobs is the body of jobs/enqueue-many.
type manyJobs struct {
	Jobs []wire.NewJob `json:"jobs"`
}

func (h *Handler) enqueueMany(ctx context.Context, many manyJobs) ([]wire.Receipt, error) {
	jobs := make([]scheduler.Job, len(many.Jobs))
	for i, j := range many.Jobs {
		jobs[i] = j.Job()
		if err := jobs[i].Validate(); err != nil {
			return nil, fmt.Errorf("jobs[%d]: %w", i, err)
		}
	}
	stored, err := h.jobs.EnqueueMany(ctx, jobs)
	receipts := wire.ReceiptsOf(stored...)
	if err != nil {
		err = partWay{error: err, receipts: receipts}
	}
	return receipts, err
}

func (h *Handler) getJob(ctx context.Context, q query) (wire.Job, error) {
	info, err := h.jobs.Queue(q.queue).Job(q.id).Get(ctx)
	return wire.JobOf(info, nil), err
}

func (h *Handler) waitForJob(ctx context.Context, q query) error {
	_, err := h.jobs.Queue(q.queue).Job(q.id).Wait(ctx)
	return err
}

// jobList lists jobs without the parts that can be large.
func (h *Handler) jobList(onlyWorkflows bool) route {
	return list(func(ctx context.Context, q query) iter.Seq2[wire.Job, error] {
		f := scheduler.Filter{
			States:    q.states,
			Kind:      q.kind,
			Schedule:  q.schedule,
			Tenant:    q.tenant,
			Batch:     q.batch,
			Workflows: onlyWorkflows,
			After:     q.after,
		}
		return wire.Map(h.listJobs(ctx, q.queue, f), func(info scheduler.JobInfo, err error) wire.Job {
			j := wire.JobOf(info, err)
			j.Args = nil
			j.Progress = nil
			j.Result = nil
			j.Errors = j.Errors[max(len(j.Errors)-1, 0):]
			j.OnFailure = nil
			j.OnCancel = nil
			return j
		})
	}, "queue", "state", "kind", "schedule", "tenant", "batch", "after")
}

// filter refuses a selection that could be every job of a queue by mistake.
func (s selection) filter() (scheduler.Filter, error) {
	states, err := wire.ParseStates(s.States)
	if err == nil && len(states) == 0 && s.Tenant == "" && s.Batch == "" {
		err = check.Refuse("states is empty, and so are tenant and batch")
	}
	f := scheduler.Filter{States: states, Kind: s.Kind, Schedule: s.Schedule, Tenant: s.Tenant, Batch: s.Batch}
	return f, errors.Join(err, check.Name("queue", s.Queue))
}
