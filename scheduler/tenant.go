package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/kv"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A TenantRef refers to one tenant of one queue. A tenant needs no set-up: naming it in
// [Options.Tenant] is enough for it to get its share.
type TenantRef struct {
	queue QueueRef
	name  string
}

// TenantConfig is a tenant's settings. They hold for all processes together, and a change applies
// to the jobs that already wait. The zero value of each takes that of [QueueConfig.TenantDefaults].
type TenantConfig struct {
	// Weight is the tenant's share of the queue's slot time, against that of the other tenants that
	// have ready jobs of the same priority. It is from 1, the default, to a million.
	Weight int
	// Concurrency is how many of its jobs may run at once. By default there is no limit.
	Concurrency int
	// Rate is how many of its attempts may start each second, and Burst how many at once after a
	// pause. By default there is no limit, and the burst is 1.
	Rate  float64
	Burst int
	// MaxBacklog is how many jobs without an outcome make the tenant full: see [ErrTenantFull]. It is
	// enforced as [QueueConfig.MaxBacklog] is. By default there is no cap but the queue's.
	MaxBacklog int
}

// Validate returns what is wrong with the settings. It uses no etcd.
func (c TenantConfig) Validate() error { return c.check("") }

func (c TenantConfig) check(prefix string) error {
	return errors.Join(
		check.Between(prefix+"Weight", c.Weight, 0, 1_000_000),
		check.AtLeast(prefix+"Concurrency", c.Concurrency, 0),
		checkRate(prefix, c.Rate, c.Burst),
		check.AtLeast(prefix+"MaxBacklog", c.MaxBacklog, 0))
}

func checkRate(prefix string, rate float64, burst int) error {
	err := check.Between(prefix+"Burst", burst, 0, 1_000_000)
	if rate <= 0 { // zero stands for no limit
		return errors.Join(err, check.AtLeast(prefix+"Rate", rate, 0))
	}
	return errors.Join(err, check.Between(prefix+"Rate", rate, 1e-6, 1e6))
}

func (c TenantConfig) stored() schema.TenantLimits {
	return schema.TenantLimits{Weight: c.Weight, Concurrency: c.Concurrency, Rate: c.Rate, Burst: c.Burst, MaxBacklog: c.MaxBacklog}
}

func tenantConfigOf(l schema.TenantLimits) TenantConfig {
	return TenantConfig{Weight: l.Weight, Concurrency: l.Concurrency, Rate: l.Rate, Burst: l.Burst, MaxBacklog: l.MaxBacklog}
}

// TenantInfo is a tenant as it is set up.
type TenantInfo struct {
	Queue, Name string
	// Config is the tenant's own settings, without its queue's defaults.
	Config       TenantConfig
	Paused, Full bool
}

// TenantStatus is how a tenant is doing.
type TenantStatus struct {
	Info TenantInfo
	// Err matches [store.ErrCorrupt] if its settings do not decode. The defaults then apply.
	Err error
	// Scheduled, Waiting, Ready and Running count its jobs in those states.
	Scheduled, Waiting, Ready, Running int
	// ReadySince is when its job that has been ready for longest became so, or zero.
	ReadySince time.Time
	// Share is the part of the queue's slot time that its weight gives it, from 0 to 1, among the tenants
	// that have jobs to run now. It is zero for a tenant that has none, or is paused.
	Share float64
}

// Backlog is how many of the tenant's jobs have no outcome.
func (s TenantStatus) Backlog() int { return s.Scheduled + s.Waiting + s.Ready + s.Running }

// Tenant refers to one of the queue's tenants.
func (q QueueRef) Tenant(name string) TenantRef { return TenantRef{queue: q, name: name} }

// Tenants returns, in the order of their names, the queue's tenants that have settings or an
// unfinished job. It reads the records of all the queue's jobs.
func (q QueueRef) Tenants(ctx context.Context) ([]TenantStatus, error) {
	return q.tenants(func() ([]index.Summary, error) {
		return index.Scan(ctx, q.s.db.Reader(), q.s.db.Root(), q.stored.Span(), []string{q.name}, q.s.now(), nil)
	})
}

func (q QueueRef) tenants(summarise func() ([]index.Summary, error)) ([]TenantStatus, error) {
	if err := q.check(); err != nil {
		return nil, q.wrap("list the tenants of", err)
	}
	summaries, err := summarise()
	if err != nil {
		return nil, q.wrap("list the tenants of", err)
	}
	return tenantStatuses(q.name, summaries[0].Tenants(func(*index.Tenant) bool { return true })), nil
}

func tenantStatuses(queue string, tenants []index.Tenant) (statuses []TenantStatus) {
	statuses = slices.Grow(statuses, len(tenants))
	for _, t := range tenants {
		statuses = append(statuses, TenantStatus{
			Info:       newTenantInfo(queue, t.Name, t.StoredTenant),
			Err:        t.Err,
			Scheduled:  t.Scheduled,
			Waiting:    t.Waiting,
			Ready:      t.Ready,
			Running:    t.Running,
			ReadySince: t.ReadySince.Time(),
			Share:      t.Share,
		})
	}
	return statuses
}

func newTenantInfo(queue, name string, t schema.StoredTenant) TenantInfo {
	return TenantInfo{Queue: queue, Name: name, Config: tenantConfigOf(t.Limits), Paused: t.Limits.Paused, Full: t.Full}
}

// Name is the tenant's name.
func (t TenantRef) Name() string { return t.name }

func (t TenantRef) check() error {
	return errors.Join(t.queue.check(), cmp.Or(check.Name("the tenant's name", t.name), unreserved("the tenant's name", t.name)))
}

func (t TenantRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s tenant %.300q in queue %.300q: %w", verb, t.name, t.queue.name, err)
}

// Get reads the tenant's settings, which are zero if it has none.
func (t TenantRef) Get(ctx context.Context) (TenantInfo, error) {
	if err := t.check(); err != nil {
		return TenantInfo{}, t.wrap("get", err)
	}
	stored, err := t.queue.stored.ReadTenant(ctx, t.queue.s.db.Reader(), t.name)
	return newTenantInfo(t.queue.name, t.name, stored), t.wrap("get", cmp.Or(err, stored.Err))
}

// Configure stores the settings that are not zero. One that it leaves out goes back to its default if an earlier Configure
// has set it, and stays if an operator has. It leaves a pause alone, and disturbs no job that is running.
func (t TenantRef) Configure(ctx context.Context, c TenantConfig) error {
	if err := c.Validate(); err != nil {
		return t.wrap("configure", err)
	}
	return t.edit(ctx, "configure", func(l *schema.TenantLimits) { l.Declare(c.stored()) })
}

// Reconfigure replaces all the settings, if they are still those that were read. Otherwise it fails
// with [store.ErrConflict], so that two editors cannot undo each other. Zero settings take no space.
func (t TenantRef) Reconfigure(ctx context.Context, was, c TenantConfig) error {
	if err := c.Validate(); err != nil {
		return t.wrap("configure", err)
	}
	var stale error
	err := t.edit(ctx, "configure", func(l *schema.TenantLimits) {
		stale = kv.Unchanged(was, tenantConfigOf(*l), c)
		if stale == nil {
			l.Replace(c.stored())
		}
	})
	return cmp.Or(err, t.wrap("configure", stale))
}

// Pause stops the tenant's jobs being assigned, from the moment that it returns. Those that are
// running finish, and the tenant can still enqueue.
func (t TenantRef) Pause(ctx context.Context) error {
	return t.edit(ctx, "pause", func(l *schema.TenantLimits) { l.Paused = true })
}

// Resume undoes [TenantRef.Pause].
func (t TenantRef) Resume(ctx context.Context) error {
	return t.edit(ctx, "resume", func(l *schema.TenantLimits) { l.Paused = false })
}

func (t TenantRef) edit(ctx context.Context, verb string, change func(*schema.TenantLimits)) error {
	if err := t.check(); err != nil {
		return t.wrap(verb, err)
	}
	db := t.queue.s.db
	return t.wrap(verb, t.queue.stored.EditTenant(ctx, db.Reader(), db.Committer(), t.name, change))
}
