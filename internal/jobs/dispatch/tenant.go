package dispatch

import (
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A tenant has an entry while it has an unfinished job, or anything stored.
type tenant struct {
	name    string
	running int // jobs that a worker has
	backlog int // jobs without an outcome
	shares  []*share
	// used is the slot time that the tenant has had, in seconds, over its weight. Only its
	// distance from that of other tenants matters.
	used    float64
	changed bool // its shares' ranks are out of date

	own    schema.TenantLimits // as stored
	limits schema.TenantLimits // with the queue's defaults

	full       bool // it should refuse new jobs
	storedFull bool
	updating   bool // a [schema.TenantUpdate] is in flight

	rate         rateLimit
	rateRevision int64 // of the stored rate, or zero
	storingRate  bool  // an assignment that stores it is in flight
	throttled    bool  // it waits for its rate limit
	wakeAt       stamp.Time
	wakeIndex    int32
}

func (t *tenant) mayStart() bool {
	atLimit := t.limits.Concurrency > 0 && t.running >= t.limits.Concurrency
	return !t.limits.Paused && !atLimit && !t.throttled && !t.storingRate
}

func (t *tenant) isIdle() bool { return t.running == 0 && t.backlog == 0 }

// tenants shares a queue's slots among its tenants.
//
// A free slot goes to the tenant that holds the fewest for its weight. That shares slot time, so slow
// jobs gain a tenant nothing, and it needs no stored state. Ties, which decide when there are few
// slots, go to the tenant that has used the least slot time during this term.
type tenants struct {
	classes  *classes
	defaults schema.TenantLimits
	byName   map[string]*tenant
	changed  []*tenant

	// front is the used of the last tenant that was given a slot. No tenant saves up credit behind it.
	front float64
	// typical is how long the last job held its slot, in seconds.
	typical float64
	ended   []endedJob // since the last step

	horizon   stamp.Time    // a tenant whose next turn is later than this is throttled
	throttled heap[*tenant] // by when they may next start a job
	lapsing   heap[*tenant] // idle, by when their rate's state stops mattering
	outdated  map[*tenant]bool
}

// An endedJob is a job that has given back its slot.
type endedJob struct {
	tenant  *tenant
	started stamp.Time
}

// leastSlotTime is what any job counts for, in seconds.
const leastSlotTime = 0.001

func newTenants(cs *classes) *tenants {
	byWakeTime := heap[*tenant]{
		less:  func(a, b *tenant) bool { return a.wakeAt < b.wakeAt || a.wakeAt == b.wakeAt && a.name < b.name },
		index: func(t *tenant) *int32 { return &t.wakeIndex },
	}
	cs.tenants = map[string]*tenant{}
	return &tenants{
		classes:   cs,
		byName:    cs.tenants,
		throttled: byWakeTime,
		lapsing:   byWakeTime,
		outdated:  map[*tenant]bool{},
	}
}

// get returns a tenant's entry, and marks it as changed.
func (ts *tenants) get(name string) *tenant {
	t := ts.byName[name]
	if t == nil {
		t = &tenant{name: name, limits: schema.TenantLimits{}.InQueue(name, ts.defaults)}
		ts.byName[name] = t
	}
	if t.isIdle() && !t.changed {
		// It joins at the back of the round. At the front, a stream of new tenants would starve the rest.
		t.used = max(t.used, ts.front+ts.typical/float64(t.limits.Weight))
	}
	ts.markChanged(t)
	return t
}

func (ts *tenants) markChanged(t *tenant) {
	if !t.changed {
		t.changed = true
		ts.changed = append(ts.changed, t)
	}
}

// SetTenant takes in a tenant's settings, which are zero if it has none.
func (d *Dispatcher) SetTenant(name string, l schema.TenantLimits) {
	t := d.tenants.get(name)
	t.own = l
	d.tenants.applyLimits(t)
}

func (ts *tenants) setDefaults(defaults schema.TenantLimits) {
	if defaults == ts.defaults {
		return
	}
	ts.defaults = defaults
	for _, t := range ts.byName {
		ts.applyLimits(t)
	}
}

func (ts *tenants) applyLimits(t *tenant) {
	t.limits = t.own.InQueue(t.name, ts.defaults)
	ts.unthrottle(t) // it is throttled again if its new rate calls for that
}

// chargeStart counts the start of one of the tenant's jobs.
func (ts *tenants) chargeStart(t *tenant) {
	ts.front = max(ts.front, t.used)
	t.used = ts.front + leastSlotTime/float64(t.limits.Weight)
	ts.markChanged(t)
}

// chargeEnded counts the slot time of the jobs that have ended since the last step.
func (ts *tenants) chargeEnded(now stamp.Time) {
	for _, j := range ts.ended {
		ts.typical = max(float64(now-j.started)/1e6, 0)
		j.tenant.used += ts.typical / float64(j.tenant.limits.Weight)
	}
	ts.ended = ts.ended[:0]
}

// refresh brings the classes up to date with the tenants that have changed.
func (ts *tenants) refresh(now stamp.Time) {
	for _, t := range ts.changed {
		t.changed = false
		t.full = isFull(t.full, t.backlog, t.limits.MaxBacklog)
		ts.throttle(t, now)
		t.shares = slices.DeleteFunc(t.shares, func(s *share) bool {
			ts.place(s)
			return s.buckets.len() == 0
		})
		ts.review(t, now)
	}
	ts.changed = ts.changed[:0]
}

// place moves a share to its rank in its class, or takes it out.
func (ts *tenants) place(s *share) {
	wanted := s.buckets.len() > 0 && s.tenant.mayStart()
	if wanted {
		s.rank = s.currentRank()
	}
	switch {
	case wanted && s.class != nil:
		s.class.shares.fix(s)
	case wanted:
		s.class = ts.classes.ofJobs(s.classID)
		ts.classes.edit(s.class, func() { s.class.shares.push(s) })
	case s.class != nil:
		ts.classes.edit(s.class, func() { s.class.shares.remove(s) })
		s.class = nil
	}
}

// isFull applies a cap on a backlog, where zero is none. The margin keeps what is at its cap from
// opening and closing for every job.
func isFull(wasFull bool, backlog, limit int) bool {
	return limit > 0 && (backlog >= limit || wasFull && backlog > limit-limit/10)
}

// TenantDepths yields each tenant that has unfinished jobs, with how many are waiting and running.
func (d *Dispatcher) TenantDepths(report func(name string, waiting, running int)) {
	for name, t := range d.tenants.byName {
		if name != "" && !t.isIdle() {
			report(name, max(t.backlog-t.running, 0), t.running)
		}
	}
}

func (ts *tenants) isFull(name string) bool {
	t := ts.byName[name]
	return t != nil && t.full
}
