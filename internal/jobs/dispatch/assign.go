package dispatch

import (
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// An assignment fits one commit on a stock etcd. Its width counts guards or operations, whichever
// a job needs more of.
const (
	maxAssignmentWidth = 100
	widthOfTick        = 2
)

// maxInflightRounds limits the rounds of assignments that are not yet committed. At the limit,
// ready jobs accumulate into larger commits.
const maxInflightRounds = 2

// SetLimits takes in the queue's configuration.
func (d *Dispatcher) SetLimits(l schema.Limits) {
	l = l.WithDefaults()
	if d.firstSweep != 0 && (l.Succeeded != d.limits.Succeeded || l.Failed != d.limits.Failed || l.Cancelled != d.limits.Cancelled || l.Dedup != d.limits.Dedup) {
		d.retentionEdited = true
	}
	d.limits = l
	d.deadLetters.changed = true
	d.tenants.setDefaults(l.Tenants)
}

// Paused reports whether the queue is.
func (d *Dispatcher) Paused() bool { return d.limits.Paused }

// SetRate takes in the [schema.Assignment.Rate] that was last stored.
func (d *Dispatcher) SetRate(full stamp.Time) { d.rate.restore(full) }

// An Assignment gives jobs to one worker.
type Assignment struct {
	schema.Assignment
	// Ticks create those of the jobs that have no revision yet.
	Ticks []*schema.Tick

	width int
	round *round
}

// A round is the assignments of one step.
//
// Each stores the state that its rate limits have at the end of the round. No other round uses
// those limits until all are settled, so that an older state is never stored over a newer.
type round struct {
	unsettled   int
	rateLimited []*tenant
}

// SettleAssignment ends the hold on an assignment's jobs and slots.
func (d *Dispatcher) SettleAssignment(a Assignment) {
	a.round.unsettled--
	if a.round.unsettled == 0 {
		d.rounds--
		for _, t := range a.round.rateLimited {
			t.storingRate = false
			d.tenants.markChanged(t)
		}
	}
	d.release(a.Jobs...)
	for _, t := range a.Ticks {
		d.SettleTick(*t)
	}
}

func (d *Dispatcher) assign(now stamp.Time, plan *Plan) {
	if d.limits.Paused || d.limits.Rate > 0 && d.rounds > 0 {
		return
	}
	r := &round{}
	filling := map[*worker]int{} // the index of each worker's last assignment in the plan
	for d.running < d.limits.Concurrency {
		j, w, start := d.nextStart(now, plan)
		if j == nil {
			break
		}
		i, ok := filling[w]
		if !ok || plan.Assignments[i].width >= maxAssignmentWidth {
			i = len(plan.Assignments)
			filling[w] = i
			plan.Assignments = append(plan.Assignments, d.newAssignment(w, r))
		}
		d.addToAssignment(&plan.Assignments[i], j, start, now)
	}
	r.unsettled = len(plan.Assignments)
	if r.unsettled > 0 {
		d.rounds++
	}
	for i := range plan.Assignments {
		d.addRates(&plan.Assignments[i])
		plan.Assignments[i].Calm = len(d.classes.active) == 0
	}
}

// nextStart returns the best job that can be assigned now, its worker, and when the rate limits let
// it start. If a rate limit is why there is none, it asks to be woken.
func (d *Dispatcher) nextStart(now stamp.Time, plan *Plan) (_ *job, _ *worker, start stamp.Time) {
	latest := now.Add(d.Lookahead)
	start = d.rate.next(d.limits.Rate, d.limits.Burst, now)
	// A tenant whose turn comes after the queue's would waste the queue's turns in between. So
	// it is admitted only if no other job can start.
	horizon := latest
	if d.limits.Rate > 0 {
		horizon = min(start, latest)
	}
	for {
		d.tenants.admit(horizon)
		d.tenants.refresh(now)
		j, w := d.classes.match(d.mayGoAhead)
		turn := d.tenants.nextTurn()
		switch {
		case j != nil && start <= latest:
			return j, w, max(start, j.tenant.nextStart(now))
		case j != nil:
			turn = start
		case turn != 0 && turn <= latest:
			horizon = turn
			continue
		}
		if turn != 0 {
			plan.wakeAt(turn.Add(-d.Lookahead / 2)) // by then several turns can share a commit
		}
		return nil, nil, 0
	}
}

// mayGoAhead reports whether a job may be assigned ahead of a free slot. One under a rate limit may not, since jobs
// that have waited for slots could then start closer together than the limit allows.
func (d *Dispatcher) mayGoAhead(j *job) bool {
	return d.limits.Rate == 0 && j.tenant.limits.Rate == 0 && j.MayWaitAtWorker()
}

func (d *Dispatcher) newAssignment(w *worker, r *round) Assignment {
	_, ready, _ := d.Depth()
	room := max(1, min(maxAssignmentWidth, w.places(), ready))
	a := Assignment{round: r}
	a.Worker = w.Worker
	a.Jobs = make([]schema.Job, 0, room)
	a.Starts = make([]schema.Start, 0, room)
	return a
}

func (d *Dispatcher) addToAssignment(a *Assignment, j *job, start, now stamp.Time) {
	woken := d.hasWake(j.ID)
	a.Starts = append(a.Starts, schema.Start{Retried: j.Started != 0 || j.Retry != 0, Paced: start > now, Woken: woken, Debounce: j.Debounce})
	a.width++
	if woken {
		a.width++
	}
	if j.Debounce != "" {
		a.width++
	}
	if j.Revision == 0 {
		a.Ticks = append(a.Ticks, d.schedules[j.Schedule].tentativeTick)
		a.width += widthOfTick
		if d.schedules[j.Schedule].spec.Calendar != "" {
			a.width++
		}
	}
	start = max(start, j.due())
	d.takeTurns(a, j.tenant, start)
	d.tenants.chargeStart(j.tenant)
	d.hold(j, j.AssignedTo(a.Worker.ID, start))
	a.Jobs = append(a.Jobs, j.Job)
}

// takeTurns counts a start against the rate limits of the queue and of a tenant.
func (d *Dispatcher) takeTurns(a *Assignment, t *tenant, start stamp.Time) {
	if d.limits.Rate > 0 {
		d.rate.take(d.limits.Rate, start)
	}
	if t.limits.Rate == 0 {
		return
	}
	t.rate.take(t.limits.Rate, start)
	if !slices.ContainsFunc(a.TenantRates, func(r schema.TenantRate) bool { return r.Tenant == t.name }) {
		a.TenantRates = append(a.TenantRates, schema.TenantRate{Tenant: t.name})
		a.width++
	}
}

// addRates gives an assignment the states to store, once its round is complete.
func (d *Dispatcher) addRates(a *Assignment) {
	if d.limits.Rate > 0 {
		a.Rate = d.rate.full
	}
	for i := range a.TenantRates {
		t := d.tenants.get(a.TenantRates[i].Tenant)
		a.TenantRates[i].Full = t.rate.full
		if !t.storingRate {
			t.storingRate = true
			a.round.rateLimited = append(a.round.rateLimited, t)
		}
	}
}
