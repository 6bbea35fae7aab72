package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A tenantUpdate is the body of tenants/update.
type tenantUpdate struct {
	wire.TenantSpec
	Was wire.TenantSpec `json:"was"`
}

// A tenantPause is the body of tenants/pause and tenants/resume.
type tenantPause struct {
	Queue string `json:"queue"`
	Name  string `json:"name"`
	New   bool   `json:"new"`
}

func (h *Handler) tenantRoutes() map[string]route {
	on := func(do func(scheduler.TenantRef, context.Context) error) route {
		return act(func(ctx context.Context, t tenantPause) error {
			if !t.New {
				if err := wire.CheckTenantExists(ctx, h.jobs, t.Queue, t.Name); err != nil {
					return err
				}
			}
			return do(h.jobs.Queue(t.Queue).Tenant(t.Name), ctx)
		})
	}
	return map[string]route{
		"tenants/list": list(h.listTenants, "queue", "search", "state", "sort"),
		"tenants/put": act(func(ctx context.Context, t wire.TenantSpec) error {
			return wire.PutTenant(ctx, h.jobs.Queue(t.Queue).Tenant(t.Name), t.Config())
		}),
		"tenants/update": act(func(ctx context.Context, t tenantUpdate) error {
			return h.jobs.Queue(t.Queue).Tenant(t.Name).Reconfigure(ctx, t.Was.Config(), t.Config())
		}),
		"tenants/pause":  on(scheduler.TenantRef.Pause),
		"tenants/resume": on(scheduler.TenantRef.Resume),
	}
}

func (h *Handler) listTenants(ctx context.Context, q query) iter.Seq2[wire.Tenant, error] {
	states, badState := choose(q, "state", "active", "paused", "full", "corrupt")
	order, badOrder := choose(q, "sort", "name", "backlog", "wait")
	var tenants []scheduler.TenantStatus
	err := errors.Join(badState, badOrder)
	if m := h.mirror.Load(); err == nil && m != nil {
		tenants, err = m.Tenants(ctx, q.queue)
	} else if err == nil {
		tenants, err = h.jobs.Queue(q.queue).Tenants(ctx)
	}
	text := search.For(q.search)
	var chosen []*scheduler.TenantStatus
	for i := range tenants {
		if t := &tenants[i]; text.Matches(t.Info.Name) && slices.ContainsFunc(tenantStates(t), states.has) {
			chosen = append(chosen, t)
		}
	}
	switch {
	case slices.Contains(order, "backlog"):
		slices.SortFunc(chosen, largestBacklogFirst)
	case slices.Contains(order, "wait"):
		slices.SortFunc(chosen, longestWaitFirst)
	}
	return wire.Map(each(chosen, err), func(t *scheduler.TenantStatus, err error) wire.Tenant {
		if err != nil {
			return wire.Tenant{}
		}
		return wire.TenantOf(t)
	})
}

// tenantStates can be both paused and full.
func tenantStates(t *scheduler.TenantStatus) []string {
	switch {
	case t.Err != nil:
		return []string{"corrupt"}
	case t.Info.Paused && t.Info.Full:
		return []string{"paused", "full"}
	case t.Info.Paused:
		return []string{"paused"}
	case t.Info.Full:
		return []string{"full"}
	}
	return []string{"active"}
}

func largestBacklogFirst(a, b *scheduler.TenantStatus) int {
	if order := cmp.Compare(b.Backlog(), a.Backlog()); order != 0 {
		return order
	}
	return cmp.Compare(a.Info.Name, b.Info.Name)
}

func longestWaitFirst(a, b *scheduler.TenantStatus) int {
	if a.Ready == 0 || b.Ready == 0 {
		return cmp.Or(cmp.Compare(b.Ready, a.Ready), cmp.Compare(a.Info.Name, b.Info.Name))
	}
	return cmp.Or(a.ReadySince.Compare(b.ReadySince), cmp.Compare(a.Info.Name, b.Info.Name))
}
