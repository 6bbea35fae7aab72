package index

import (
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Tenant is one tenant's settings, and its unfinished jobs counted.
type Tenant struct {
	Name string
	schema.StoredTenant
	TenantJobs
	// Share is the part of the queue's slot time that its weight gives it, if it has jobs to run.
	Share float64
}

// TenantJobs counts a tenant's unfinished jobs.
type TenantJobs struct {
	Scheduled, Waiting, Ready, Running int
	// ReadySince is when the job that has been ready for longest became so.
	ReadySince stamp.Time
}

func (t *Tally) addToTenant(j *schema.Job, phase schema.Phase) {
	if j.State.Final() {
		return
	}
	jobs := t.byTenant[j.Tenant]
	if jobs == nil {
		jobs = &TenantJobs{}
		t.byTenant[j.Tenant] = jobs
	}
	switch phase {
	case schema.Scheduled:
		jobs.Scheduled++
	case schema.Waiting:
		jobs.Waiting++
	case schema.Ready:
		jobs.Ready++
		jobs.ReadySince = stamp.Earliest(jobs.ReadySince, max(j.Due(), j.Enqueued))
	default:
		jobs.Running++
	}
}

// Tenants returns those that are wanted, in the order of their names.
func (s *Summary) Tenants(wanted func(*Tenant) bool) (tenants []Tenant) {
	weights := 0
	var t Tenant
	add := func(name string, stored schema.StoredTenant, jobs *TenantJobs) {
		t = Tenant{Name: name, StoredTenant: stored, TenantJobs: *jobs}
		if limits := stored.Limits.InQueue(name, s.Limits.Tenants); t.Ready+t.Running > 0 && !limits.Paused {
			t.Share = float64(limits.Weight)
			weights += limits.Weight
		}
		if name != "" && wanted(&t) {
			tenants = append(tenants, t)
		}
	}
	for name, jobs := range s.byTenant {
		add(name, s.tenants[name], jobs)
	}
	for name, stored := range s.tenants {
		if s.byTenant[name] == nil {
			add(name, stored, &TenantJobs{})
		}
	}
	for i := range tenants {
		tenants[i].Share /= float64(max(weights, 1))
	}
	slices.SortFunc(tenants, func(a, b Tenant) int { return strings.Compare(a.Name, b.Name) })
	return tenants
}

// IsHeld reports whether something of the tenant's own holds its jobs back, or is amiss.
func (s *Summary) IsHeld(t *Tenant) bool {
	limits := t.Limits.InQueue(t.Name, s.Limits.Tenants)
	atLimit := limits.Rate > 0 || limits.Concurrency > 0 && t.Running >= limits.Concurrency
	return t.Full || t.Err != nil || limits.Paused || atLimit && t.Ready > 0
}
