package admin

import (
	"context"
	"fmt"
	"iter"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func (h *Handler) jobRoutes() map[string]route {
	return map[string]route{
		"jobs/list":         h.jobList(false),
		"jobs/get":          read(h.getJob, "queue", "id"),
		"jobs/wait":         longPoll(h.waitForJob, h.getJob, "queue", "id"),
		"jobs/enqueue-many": write(h.enqueueMany),
		"jobs/enqueue":      write(h.enqueue),
		"jobs/cancel":       act(func(ctx context.Context, j jobRef) error { return h.job(j).Cancel(ctx) }),
		"jobs/retry":        act(h.retryJob),
		"jobs/delete":       act(h.deleteJob),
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
	return wire.GetJob(ctx, h.jobs.Queue(q.queue).Job(q.id), h.explainer())
}

func (h *Handler) waitForJob(ctx context.Context, q query) (wire.Job, error) {
	info, err := h.jobs.Queue(q.queue).Job(q.id).Wait(ctx)
	return wire.JobOf(info, nil), err
}

// jobRetry is the body of jobs/retry.
type jobRetry struct {
	jobRef
	Again bool `json:"again"`
}

func (h *Handler) retryJob(ctx context.Context, r jobRetry) error {
	if r.Again {
		return h.job(r.jobRef).RunAgain(ctx)
	}
	return h.job(r.jobRef).Retry(ctx)
}

// jobDeletion is the body of jobs/delete.
type jobDeletion struct {
	jobRef
	Force bool `json:"force"`
}

func (h *Handler) deleteJob(ctx context.Context, d jobDeletion) error {
	job := h.job(d.jobRef)
	if d.Force {
		return job.ForceDelete(ctx)
	}
	return job.Delete(ctx)
}

// jobList lists jobs without the parts that can be large.
func (h *Handler) jobList(onlyWorkflows bool) route {
	return list(func(ctx context.Context, q query) iter.Seq2[wire.Job, error] {
		f, err := q.filter()
		if err != nil {
			return each[wire.Job](nil, err)
		}
		f.OnlyWorkflows = f.OnlyWorkflows || onlyWorkflows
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
	}, filterKeys("after")...)
}
