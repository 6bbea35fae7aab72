package admin

import (
	"context"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/base/search"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A batchRef is the body of an act on a batch.
type batchRef struct {
	inQueue
	IfState scheduler.BatchState `json:"if_state"`
}

func (h *Handler) batch(b batchRef) scheduler.BatchRef {
	return h.jobs.Queue(b.Queue).Batch(b.Name).AsSeen(b.IfIncarnation, b.IfState)
}

func (h *Handler) batchRoutes() map[string]route {
	on := func(do func(scheduler.BatchRef, context.Context) error) route {
		return act(func(ctx context.Context, b batchRef) error { return do(h.batch(b), ctx) })
	}
	setUp := func(do func(scheduler.BatchRef, context.Context, scheduler.BatchOptions) error) route {
		return act(func(ctx context.Context, b wire.BatchSpec) error {
			return do(h.jobs.Queue(b.Queue).Batch(b.Name), ctx, b.Options())
		})
	}
	get := func(ctx context.Context, q query) (wire.Batch, error) {
		if m := h.mirror.Load(); m != nil {
			batches, err := m.Batches(ctx, q.queue)
			i := slices.IndexFunc(batches, func(b scheduler.BatchInfo) bool { return b.Name == q.name && b.State != scheduler.BatchCorrupt })
			if err == nil && i >= 0 {
				return wire.Batch(batches[i]), nil
			}
		}
		info, err := h.jobs.Queue(q.queue).Batch(q.name).Get(ctx) // which also says what is wrong
		return wire.Batch(info), err
	}
	wait := func(ctx context.Context, q query) (wire.Batch, error) {
		info, err := h.jobs.Queue(q.queue).Batch(q.name).Wait(ctx)
		return wire.Batch(info), err
	}
	return map[string]route{
		"batches/list":   list(h.listBatches, "queue", "search", "state"),
		"batches/get":    read(get, "queue", "name"),
		"batches/wait":   longPoll(wait, get, "queue", "name"),
		"batches/open":   setUp(scheduler.BatchRef.Open),
		"batches/close":  setUp(scheduler.BatchRef.Close),
		"batches/cancel": on(scheduler.BatchRef.Cancel),
		"batches/delete": on(scheduler.BatchRef.Delete),
		"batches/retry": write(func(ctx context.Context, b batchRef) (wire.Count, error) {
			retried, err := h.batch(b).Retry(ctx)
			return wire.Count{Count: int64(retried)}, err
		}),
	}
}

func (h *Handler) listBatches(ctx context.Context, q query) iter.Seq2[wire.Batch, error] {
	states, err := choose(q, "state",
		scheduler.BatchOpen, scheduler.BatchClosed, scheduler.BatchSucceeded, scheduler.BatchFailed, scheduler.BatchCancelled, scheduler.BatchCorrupt)
	if err != nil {
		return each[wire.Batch](nil, err)
	}
	batches, err := h.batches(ctx, q.queue)
	text := search.For(q.search)
	return where(each(wire.BatchesOf(batches), err), func(b wire.Batch) bool { return text.Matches(b.Name) && states.has(b.State) })
}
