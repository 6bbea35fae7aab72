package service

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
)

func (s *Service) addTenants() {
	list(s, api.TenantsList, s.listTenants)
	handle(s, api.TenantsConfig, s.tenantSettings)
	act(s, api.TenantsPut, s.putTenant)
	act(s, api.TenantsUpdate, func(ctx context.Context, u api.TenantUpdate) error {
		return s.Jobs.Queue(u.Queue).Tenant(u.Name).Reconfigure(ctx, u.Was.Config(), u.Config())
	})
	act(s, api.TenantsPause, func(ctx context.Context, p api.TenantPause) error {
		return s.onTenant(ctx, p, scheduler.TenantRef.Pause)
	})
	act(s, api.TenantsResume, func(ctx context.Context, p api.TenantPause) error {
		return s.onTenant(ctx, p, scheduler.TenantRef.Resume)
	})
}

func tenantSpecOf(queue, name string, c scheduler.TenantConfig) api.TenantSpec {
	spec := bind.Out[api.TenantSpec](c)
	spec.Queue = cmp.Or(queue, scheduler.DefaultQueue)
	spec.Name = name
	return spec
}

func tenantOf(status scheduler.TenantStatus) api.Tenant {
	t := bind.Out[api.Tenant](status)
	t.TenantSpec = tenantSpecOf(status.Info.Queue, status.Info.Name, status.Info.Config)
	t.Paused = status.Info.Paused
	t.Full = status.Info.Full
	t.Backlog = status.Backlog()
	t.Corrupt = problem(status.Err)
	if !t.ReadySince.IsZero() {
		t.OldestWait = api.Duration(max(time.Since(t.ReadySince), 0).Round(time.Millisecond))
	}
	return t
}

func (s *Service) tenantSettings(ctx context.Context, n api.NamedInQueue) (api.TenantSpec, error) {
	info, err := s.Jobs.Queue(n.Queue).Tenant(n.Name).Get(ctx)
	return tenantSpecOf(n.Queue, n.Name, info.Config), unlessAbsent(err)
}

func (s *Service) putTenant(ctx context.Context, spec api.TenantSpec) error {
	tenant := s.Jobs.Queue(spec.Queue).Tenant(spec.Name)
	return kv.RetryOnConflict(ctx, func() error {
		info, err := tenant.Get(ctx)
		if unlessAbsent(err) != nil {
			return err
		}
		return tenant.Reconfigure(ctx, info.Config, spec.Config())
	})
}

// onTenant is [Service.onQueue] for a tenant.
func (s *Service) onTenant(ctx context.Context, p api.TenantPause, do func(scheduler.TenantRef, context.Context) error) error {
	if !p.New {
		if err := s.checkTenantExists(ctx, p.Queue, p.Name); err != nil {
			return err
		}
	}
	return do(s.Jobs.Queue(p.Queue).Tenant(p.Name), ctx)
}

// checkTenantExists fails for one that has neither settings nor a stored job.
func (s *Service) checkTenantExists(ctx context.Context, queue, name string) error {
	tenants, err := s.tenants(ctx, queue)
	if err := cmp.Or(s.checkQueueExists(ctx, queue), err); err != nil {
		return err
	}
	names := make([]string, len(tenants))
	for i, t := range tenants {
		names[i] = t.Info.Name
	}
	unknown := checkKnown("tenant", name, names)
	if unknown != nil && name != "" {
		for _, err := range s.Jobs.Queue(queue).Jobs(ctx, scheduler.Filter{Tenant: name}) {
			return err
		}
	}
	return unknown
}

func (s *Service) tenants(ctx context.Context, queue string) ([]scheduler.TenantStatus, error) {
	if m := s.mirror.Load(); m != nil {
		return m.Tenants(ctx, queue)
	}
	return s.Jobs.Queue(queue).Tenants(ctx)
}

func (s *Service) listTenants(ctx context.Context, q api.TenantQuery) iter.Seq2[api.Tenant, error] {
	tenants, err := s.tenants(ctx, q.Queue)
	text := search.For(q.Search)
	isWanted := func(state string) bool { return isAmong(state, q.States) }
	var chosen []*scheduler.TenantStatus
	for i := range tenants {
		if t := &tenants[i]; text.Matches(t.Info.Name) && slices.ContainsFunc(tenantStates(t), isWanted) {
			chosen = append(chosen, t)
		}
	}
	switch q.Sort {
	case "backlog":
		slices.SortFunc(chosen, largestBacklogFirst)
	case "wait":
		slices.SortFunc(chosen, longestWaitFirst)
	}
	return views(seq.Of(chosen, err), func(t *scheduler.TenantStatus, _ error) api.Tenant {
		tenant := tenantOf(*cmp.Or(t, &scheduler.TenantStatus{}))
		if tenant.Paused {
			tenant.LastAct, _ = s.lastAct(ctx, "tenants", tenant.Queue, tenant.Name, 0) // the list stands without it
		}
		return tenant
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
