package dispatch

import (
	"cmp"
	"math"
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// An assignment fits one commit on a stock etcd: a job needs one guard, and its tick
// two more.
const (
	guardsPerAssignment = 100
	guardsPerTick       = 2
)

// maxInflightRounds limits the rounds of assignments that are not yet committed. At the limit,
// ready jobs accumulate into larger commits.
const maxInflightRounds = 2

// SetLimits takes in the queue's configuration.
func (d *Dispatcher) SetLimits(l schema.Limits) {
	l = l.WithDefaults()
	if d.firstSweep != 0 && (l.Succeeded != d.limits.Succeeded || l.Failed != d.limits.Failed || l.Dedup != d.limits.Dedup) {
		d.retentionEdited = true
	}
	d.limits = l
}

// SetRate takes in the [schema.Assignment.Rate] that was last stored, so that the rate
// limit holds across leaders.
func (d *Dispatcher) SetRate(full stamp.Time) { d.rate = max(d.rate, full) }

// An Assignment gives jobs to one worker.
type Assignment struct {
	schema.Assignment
	// Ticks create those of the jobs that have no revision yet.
	Ticks []*schema.Tick

	unsettled *int // how many assignments of the same round are not settled
}

func (a *Assignment) guards() int { return len(a.Jobs) + guardsPerTick*len(a.Ticks) }

// SettleAssignment ends the hold on an assignment's jobs and slots.
func (d *Dispatcher) SettleAssignment(a Assignment) {
	*a.unsettled--
	if *a.unsettled == 0 {
		d.rounds--
	}
	d.release(a.Jobs...)
	for _, t := range a.Ticks {
		d.SettleTick(*t)
	}
}

func (d *Dispatcher) assign(now stamp.Time, plan *Plan) {
	rateLimited := d.limits.Rate > 0
	// With a rate limit, rounds do not overlap, so that an older state of the
	// limit is never stored over a newer.
	if d.limits.Paused || rateLimited && d.rounds > 0 {
		return
	}
	filling := map[*worker]int{} // the index of each worker's last assignment in the plan
	for d.running < d.limits.Concurrency {
		j, w := d.match()
		if j == nil || rateLimited && !d.takeRateToken(now, plan) {
			break
		}
		i, ok := filling[w]
		if !ok || plan.Assignments[i].guards() >= guardsPerAssignment {
			i = len(plan.Assignments)
			filling[w] = i
			plan.Assignments = append(plan.Assignments, d.newAssignment(w))
		}
		d.addToAssignment(&plan.Assignments[i], j, now)
	}
	unsettled := len(plan.Assignments)
	if unsettled == 0 {
		return
	}
	d.rounds++
	for i := range plan.Assignments {
		plan.Assignments[i].unsettled = &unsettled
		if rateLimited {
			plan.Assignments[i].Rate = d.rate
		}
	}
}

func (d *Dispatcher) newAssignment(w *worker) Assignment {
	_, ready, _ := d.Depth()
	capacity := max(1, min(guardsPerAssignment, w.freeSlots(), ready))
	return Assignment{Assignment: schema.Assignment{Worker: w.Worker, Jobs: make([]schema.Job, 0, capacity)}}
}

func (d *Dispatcher) addToAssignment(a *Assignment, j *job, now stamp.Time) {
	a.Retried = append(a.Retried, j.Started != 0 || j.Retry != 0)
	if j.Revision == 0 {
		a.Ticks = append(a.Ticks, d.schedules[j.Schedule].tentativeTick)
	}
	d.hold(j, j.AssignedTo(a.Worker.ID, max(now, j.due())))
	a.Jobs = append(a.Jobs, j.Job)
}

// match returns the best job that some worker has a slot for, and the worker with the most free
// slots among those that can take it.
func (d *Dispatcher) match() (*job, *worker) {
	best := d.bestReadyJob()
	if best == nil {
		return nil, nil
	}
	var chosen *worker
	for _, w := range d.workers {
		if !slices.Contains(w.Kinds, best.Kind) || !w.admits(best.Suspicion()) {
			continue
		}
		if chosen == nil || cmp.Or(cmp.Compare(w.freeSlots(), chosen.freeSlots()), cmp.Compare(chosen.ID, w.ID)) > 0 {
			chosen = w
		}
	}
	return best, chosen
}

func (d *Dispatcher) bestReadyJob() (best *job) {
	for _, w := range d.workers {
		if w.freeSlots() <= 0 {
			continue
		}
		for _, kind := range w.Kinds {
			for suspicion := range schema.Suspicions {
				j := d.ready.best(kind, suspicion)
				if j != nil && w.admits(suspicion) && (best == nil || j.outranks(best)) {
					best = j
				}
			}
		}
	}
	return best
}

// takeRateToken takes one start from the rate limit, a token bucket kept as the time at
// which it is full again.
func (d *Dispatcher) takeRateToken(now stamp.Time, plan *Plan) bool {
	interval := stamp.Time(math.Ceil(1e6 / d.limits.Rate))
	depth := interval * stamp.Time(d.limits.Burst)
	d.rate = min(max(d.rate, now), now+depth) // the limit, or the clock, may have changed
	if next := d.rate + interval - depth; next > now {
		plan.wakeAt(next)
		return false
	}
	d.rate += interval
	return true
}
