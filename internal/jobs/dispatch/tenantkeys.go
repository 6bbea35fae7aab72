package dispatch

import (
	"cmp"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A leader keeps two keys for a tenant, each only while it matters: one says that the tenant is full,
// and one has the state of its rate limit.

const (
	tenantsPerUpdate = 50
	tenantsPerRound  = 20 * tenantsPerUpdate
)

// SetTenantFull takes in whether a tenant is stored as full.
func (d *Dispatcher) SetTenantFull(name string, full bool) {
	t := d.tenants.get(name)
	t.storedFull = full
	t.full = full
}

// SetTenantRate takes in a tenant's stored [schema.TenantRate] with its revision, or zeros if it is gone.
func (d *Dispatcher) SetTenantRate(name string, full stamp.Time, revision int64) {
	t := d.tenants.get(name)
	t.rate.restore(full)
	t.rateRevision = revision
}

// SettleTenants ends the hold on the tenants of one of [Plan.Tenants].
func (d *Dispatcher) SettleTenants(updates []schema.TenantUpdate) {
	d.updatingTenants--
	for _, u := range updates {
		d.tenants.get(u.Tenant).updating = false
	}
}

// review notes a tenant whose keys are out of date, and forgets one that nothing refers to.
func (ts *tenants) review(t *tenant, now stamp.Time) {
	ts.lapsing.remove(t)
	switch {
	case t.updating:
	case t.full != t.storedFull || t.rateHasLapsed(now):
		ts.outdated[t] = true
	case !t.isIdle() || t.storingRate:
	case t.rate.full > now:
		t.wakeAt = t.rate.full
		ts.lapsing.push(t)
	case t.own == schema.TenantLimits{} && t.name != "":
		delete(ts.byName, t.name)
		delete(ts.outdated, t)
	}
}

func (t *tenant) rateHasLapsed(now stamp.Time) bool {
	return t.rateRevision != 0 && t.isIdle() && !t.storingRate && t.rate.full <= now
}

func (d *Dispatcher) updateTenants(now stamp.Time, plan *Plan) {
	ts := d.tenants
	for ts.lapsing.len() > 0 && ts.lapsing.top().wakeAt <= now {
		ts.markChanged(ts.lapsing.pop())
	}
	ts.refresh(now)
	if ts.lapsing.len() > 0 {
		plan.wakeAt(ts.lapsing.top().wakeAt)
	}
	if d.updatingTenants > 0 {
		return
	}
	var updates []schema.TenantUpdate
	for t := range ts.outdated {
		if len(updates) == tenantsPerRound {
			break
		}
		delete(ts.outdated, t)
		u := schema.TenantUpdate{Tenant: t.name, Full: t.full}
		if t.rateHasLapsed(now) {
			u.DropRate = t.rateRevision
		}
		if u.Full != t.storedFull || u.DropRate != 0 {
			t.updating = true
			updates = append(updates, u)
		}
	}
	slices.SortFunc(updates, func(a, b schema.TenantUpdate) int { return cmp.Compare(a.Tenant, b.Tenant) })
	plan.Tenants = slices.Collect(slices.Chunk(updates, tenantsPerUpdate))
	d.updatingTenants = len(plan.Tenants)
}
