package admin

import (
	"context"
	"iter"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func (h *Handler) batchRoutes() map[string]route {
	on := func(do func(scheduler.BatchRef, context.Context) error) route {
		return act(func(ctx context.Context, b inQueue) error { return do(h.jobs.Queue(b.Queue).Batch(b.Name), ctx) })
	}
	setUp := func(do func(scheduler.BatchRef, context.Context, scheduler.BatchOptions) error) route {
		return act(func(ctx context.Context, b wire.BatchSpec) error {
			return do(h.jobs.Queue(b.Queue).Batch(b.Name), ctx, b.Options())
		})
	}
	get := func(ctx context.Context, q query) (wire.Batch, error) {
		info, err := h.jobs.Queue(q.queue).Batch(q.name).Get(ctx)
		return wire.Batch(info), err
	}
	wait := func(ctx context.Context, q query) error {
		_, err := h.jobs.Queue(q.queue).Batch(q.name).Wait(ctx)
		return err
	}
	return map[string]route{
		"batches/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Batch, error] {
			batches, err := h.jobs.Queue(q.queue).Batches(ctx)
			return each(wire.BatchesOf(batches), err)
		}, "queue"),
		"batches/get":    read(get, "queue", "name"),
		"batches/wait":   longPoll(wait, get, "queue", "name"),
		"batches/open":   setUp(scheduler.BatchRef.Open),
		"batches/close":  setUp(scheduler.BatchRef.Close),
		"batches/cancel": on(scheduler.BatchRef.Cancel),
		"batches/delete": on(scheduler.BatchRef.Delete),
		"batches/retry": write(func(ctx context.Context, b inQueue) (wire.Count, error) {
			retried, err := h.jobs.Queue(b.Queue).Batch(b.Name).Retry(ctx)
			return wire.Count{Count: int64(retried)}, err
		}),
	}
}
