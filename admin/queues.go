package admin

import (
	"context"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A queueUpdate is the body of queues/update.
type queueUpdate struct {
	wire.QueueSpec
	Was wire.QueueSpec `json:"was"`
}

func (h *Handler) queueRoutes() map[string]route {
	// The library would take no name for the default queue.
	on := func(do func(scheduler.QueueRef, context.Context) error) func(context.Context, named) error {
		return func(ctx context.Context, n named) error {
			if n.Name == "" {
				return check.Refuse("name is empty")
			}
			return do(h.jobs.Queue(n.Name), ctx)
		}
	}
	return map[string]route{
		"queues/list": listOf(func(ctx context.Context) ([]wire.Queue, error) {
			queues, err := h.queues(ctx)
			return wire.QueuesOf(queues), err
		}),
		"queues/names": listOf(func(ctx context.Context) (names []string, _ error) {
			queues, err := h.jobs.Queues(ctx)
			for _, q := range queues {
				names = append(names, q.Name())
			}
			return names, err
		}),
		"queues/update": act(func(ctx context.Context, u queueUpdate) error {
			reconfigure := func(q scheduler.QueueRef, ctx context.Context) error {
				return q.Reconfigure(ctx, u.Was.Config(), u.Config())
			}
			return on(reconfigure)(ctx, named{Name: u.Name})
		}),
		"queues/pause": act(func(ctx context.Context, p queuePause) error {
			return on(h.ifQueueExists(p.New, scheduler.QueueRef.Pause))(ctx, named{Name: p.Name})
		}),
		"queues/resume": act(on(h.ifQueueExists(false, scheduler.QueueRef.Resume))),
		"queues/delete": act(func(ctx context.Context, d deletion) error {
			return on(func(q scheduler.QueueRef, ctx context.Context) error {
				if !d.Force {
					if err := wire.CheckQueueIsIdle(ctx, q); err != nil {
						return err
					}
				}
				return q.AsSeen(d.IfIncarnation).Delete(ctx)
			})(ctx, d.named)
		}),
		"queues/put": act(func(ctx context.Context, spec wire.QueueSpec) error {
			return on(func(q scheduler.QueueRef, ctx context.Context) error { return wire.PutQueue(ctx, q, spec.Config()) })(ctx, named{Name: spec.Name})
		}),
	}
}

// A queuePause is the body of queues/pause.
type queuePause struct {
	Name string `json:"name"`
	New  bool   `json:"new"`
}

func (h *Handler) ifQueueExists(isNew bool, do func(scheduler.QueueRef, context.Context) error) func(scheduler.QueueRef, context.Context) error {
	return func(q scheduler.QueueRef, ctx context.Context) error {
		if !isNew {
			if err := wire.CheckQueueExists(ctx, h.jobs, q.Name()); err != nil {
				return err
			}
		}
		return do(q, ctx)
	}
}
