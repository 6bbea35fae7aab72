package index

import (
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// A Tenant is one tenant's settings, and its unfinished jobs counted.
type Tenant struct {
	Name string
	schema.StoredTenant
	TenantJobs
}

// TenantJobs counts a tenant's unfinished jobs.
type TenantJobs struct {
	Scheduled, Ready, Running int
	// ReadySince is when the job that has been ready for longest became so.
	ReadySince stamp.Time
}

func (t *Tally) addToTenant(j *schema.Job, phase schema.Phase) {
	if j.Tenant == "" || j.State.Final() {
		return
	}
	jobs := t.byTenant[j.Tenant]
	switch phase {
	case schema.Scheduled, schema.Waiting:
		jobs.Scheduled++
	case schema.Ready:
		jobs.Ready++
		jobs.ReadySince = stamp.Earliest(jobs.ReadySince, max(j.Due(), j.Enqueued))
	default:
		jobs.Running++
	}
	t.byTenant[j.Tenant] = jobs
}

// Tenants returns those that are wanted, in the order of their names.
func (s *Summary) Tenants(wanted func(*Tenant) bool) (tenants []Tenant) {
	add := func(name string) {
		t := Tenant{Name: name, StoredTenant: s.tenants[name], TenantJobs: s.byTenant[name]}
		if wanted(&t) {
			tenants = append(tenants, t)
		}
	}
	for name := range s.tenants {
		add(name)
	}
	for name := range s.byTenant {
		if _, added := s.tenants[name]; !added {
			add(name)
		}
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
