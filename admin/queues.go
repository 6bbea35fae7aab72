package admin

import (
	"context"

	"github.com/tenure/tenure/internal/check"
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
		"queues/pause":  act(on(scheduler.QueueRef.Pause)),
		"queues/resume": act(on(scheduler.QueueRef.Resume)),
		"queues/delete": act(on(scheduler.QueueRef.Delete)),
		"queues/put": act(func(ctx context.Context, spec wire.QueueSpec) error {
			return on(func(q scheduler.QueueRef, ctx context.Context) error { return q.Configure(ctx, spec.Config()) })(ctx, named{Name: spec.Name})
		}),
	}
}
