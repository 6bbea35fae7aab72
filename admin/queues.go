package admin

import (
	"context"
	"iter"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func (h *Handler) tenantRoutes() map[string]route {
	on := func(do func(scheduler.TenantRef, context.Context) error) route {
		return act(func(ctx context.Context, t inQueue) error { return do(h.jobs.Queue(t.Queue).Tenant(t.Name), ctx) })
	}
	return map[string]route{
		"tenants/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Tenant, error] {
			tenants, err := h.jobs.Queue(q.queue).Tenants(ctx)
			return each(wire.TenantsOf(tenants), err)
		}, "queue"),
		"tenants/put": act(func(ctx context.Context, t wire.TenantSpec) error {
			return h.jobs.Queue(t.Queue).Tenant(t.Name).Configure(ctx, t.Config())
		}),
		"tenants/pause":  on(scheduler.TenantRef.Pause),
		"tenants/resume": on(scheduler.TenantRef.Resume),
	}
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
		"queues/pause":  act(on(scheduler.QueueRef.Pause)),
		"queues/resume": act(on(scheduler.QueueRef.Resume)),
		"queues/delete": act(on(scheduler.QueueRef.Delete)),
		"queues/put": act(func(ctx context.Context, spec wire.QueueSpec) error {
			return on(func(q scheduler.QueueRef, ctx context.Context) error { return q.Configure(ctx, spec.Config()) })(ctx, named{Name: spec.Name})
		}),
	}
}
