package admin

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"time"

	"github.com/tenure/tenure/internal/wire"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

var errNotRunning = refusal{code: http.StatusServiceUnavailable, error: errors.New("jobs cannot be listed or counted until the handler's Run is called")}

// startGrace is how long a request waits for Run to be called. A service starts that beside its server, and
// either can be first.
const startGrace = 2 * time.Second

// awaitMirror returns nil if the handler is not running.
func (h *Handler) awaitMirror(ctx context.Context) *scheduler.QueuesMirror {
	select {
	case <-h.started:
	case <-ctx.Done():
	case <-time.After(startGrace):
	}
	return h.mirror.Load()
}

// queues returns their statuses, from the mirror.
func (h *Handler) queues(ctx context.Context) ([]scheduler.QueueStatus, error) {
	m := h.awaitMirror(ctx)
	if m == nil {
		return nil, errNotRunning
	}
	return m.Statuses(ctx)
}

// queuesAnyhow is [Handler.queues] for the routes that work without Run.
func (h *Handler) queuesAnyhow(ctx context.Context) ([]scheduler.QueueStatus, error) {
	if m := h.mirror.Load(); m != nil {
		return m.Statuses(ctx)
	}
	return h.jobs.Statuses(ctx)
}

func (h *Handler) listJobs(ctx context.Context, queue string, f scheduler.Filter) iter.Seq2[scheduler.JobInfo, error] {
	err := check.OptionalName("the queue's name", queue)
	m := h.awaitMirror(ctx)
	if err == nil && m == nil {
		err = errNotRunning
	}
	if err != nil {
		return func(yield func(scheduler.JobInfo, error) bool) { yield(scheduler.JobInfo{}, err) }
	}
	return m.Jobs(ctx, queue, f)
}

// queuesWithSchedules returns all the queues unless the mirror can tell which have none.
func (h *Handler) queuesWithSchedules(ctx context.Context) (queues []scheduler.QueueRef, err error) {
	m := h.mirror.Load()
	if m == nil {
		return h.jobs.Queues(ctx)
	}
	statuses, err := m.Statuses(ctx)
	for _, s := range statuses {
		if s.Schedules > 0 {
			queues = append(queues, h.jobs.Queue(s.Info.Name))
		}
	}
	return queues, err
}

// explainer uses the mirror, if that runs.
func (h *Handler) explainer() wire.Explainer {
	m := h.mirror.Load()
	if m == nil {
		return scheduler.JobRef.Why
	}
	return func(job scheduler.JobRef, ctx context.Context) (scheduler.Why, error) {
		return m.Why(ctx, job.Queue().Name(), job.ID)
	}
}

// batches likewise.
func (h *Handler) batches(ctx context.Context, queue string) ([]scheduler.BatchInfo, error) {
	if m := h.mirror.Load(); m != nil {
		return m.Batches(ctx, queue)
	}
	return h.jobs.Queue(queue).Batches(ctx)
}
