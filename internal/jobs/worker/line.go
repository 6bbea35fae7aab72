package worker

import (
	"slices"
	"sync"
	"time"
)

// A line holds a session to its capacity. A job that finds no free slot, because it was assigned ahead of one,
// waits here without a goroutine. If it waits for more than a few round trips, all that wait are handed back.
//
// The next to start is of the highest priority, and of the tenant with the smallest part of its jobs running. The
// leader has shared the jobs out by weight, so that shares the slots by weight too.
type line struct {
	pace *pace

	mu       sync.Mutex
	capacity int
	running  int
	tenants  map[string]*tenantCount // those that have a job here
	groups   []*waitingGroup         // by priority, and then by age
	timer    *time.Timer             // while any job waits
}

type tenantCount struct{ running, held int }

// A waitingGroup is the waiting jobs of one tenant and priority, oldest first.
type waitingGroup struct {
	priority int32
	tenant   *tenantCount
	attempts []*attempt
}

func newLine(p *pace) *line { return &line{pace: p, tenants: map[string]*tenantCount{}} }

func (l *line) setCapacity(capacity int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.capacity = capacity
	l.fillSlots()
}

// add runs an attempt whose job has been read, now or when a slot is free.
func (l *line) add(a *attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	tenant := l.tenants[a.job.Tenant]
	if tenant == nil {
		tenant = &tenantCount{}
		l.tenants[a.job.Tenant] = tenant
	}
	tenant.held++
	if l.running < l.capacity {
		l.start(a, tenant)
		return
	}
	a.waitingSince = time.Now()
	group := l.group(a.job.Priority, tenant)
	group.attempts = append(group.attempts, a)
	if l.timer == nil {
		l.timer = time.AfterFunc(l.pace.patience(), l.checkWaits)
	}
}

func (l *line) group(priority int32, tenant *tenantCount) *waitingGroup {
	at := 0
	for at < len(l.groups) && l.groups[at].priority >= priority {
		if g := l.groups[at]; g.priority == priority && g.tenant == tenant {
			return g
		}
		at++
	}
	l.groups = slices.Insert(l.groups, at, &waitingGroup{priority: priority, tenant: tenant})
	return l.groups[at]
}

func (l *line) start(a *attempt, tenant *tenantCount) {
	l.running++
	tenant.running++
	a.inLine = true
	go a.run()
}

// release frees the slot of an attempt that the line has started.
func (l *line) release(a *attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	l.tenants[a.job.Tenant].running--
	l.forget(a)
	l.fillSlots()
}

func (l *line) forget(a *attempt) {
	tenant := l.tenants[a.job.Tenant]
	tenant.held--
	if tenant.held == 0 {
		delete(l.tenants, a.job.Tenant)
	}
}

func (l *line) fillSlots() {
	for l.running < l.capacity && len(l.groups) > 0 {
		i := l.nextGroup()
		g := l.groups[i]
		l.start(g.attempts[0], g.tenant)
		g.attempts = g.attempts[1:]
		if len(g.attempts) == 0 {
			l.groups = slices.Delete(l.groups, i, i+1)
		}
	}
}

func (l *line) nextGroup() (best int) {
	for i, g := range l.groups {
		leading := l.groups[best].tenant
		if g.priority < l.groups[0].priority || leading.running == 0 {
			break
		}
		if g.tenant.running*leading.held < leading.running*g.tenant.held {
			best = i
		}
	}
	return best
}

// checkWaits runs when the oldest job may have waited for too long.
func (l *line) checkWaits() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = nil
	if len(l.groups) == 0 {
		return
	}
	oldest := slices.MinFunc(l.groups, func(a, b *waitingGroup) int {
		return a.attempts[0].waitingSince.Compare(b.attempts[0].waitingSince)
	})
	if left := l.pace.patience() - time.Since(oldest.attempts[0].waitingSince); left > 0 {
		l.timer = time.AfterFunc(left, l.checkWaits)
		return
	}
	l.pace.stall()
	for _, g := range l.groups {
		for _, a := range g.attempts {
			l.forget(a)
			go a.finish(result{})
		}
	}
	l.groups = nil
}
