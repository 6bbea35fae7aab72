package dispatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/stamp"
)

// An assignment fits one commit on a stock etcd: a job needs one guard, and its tick
// two more.
const (
	guardsPerAssignment = 100
	guardsPerTick       = 2
)

// maxRounds has a busy leader gather what comes while its assignments are out, and so
// make fewer and larger ones.
const maxRounds = 2

// Limits is a queue's stored configuration. Zero means the default.
type Limits struct {
	Paused      bool          `json:"paused,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	Rate        float64       `json:"rate,omitempty"`
	Burst       int           `json:"burst,omitempty"`
	MaxBacklog  int           `json:"max_backlog,omitempty"`
	Succeeded   Retention     `json:"succeeded,omitzero"`
	Failed      Retention     `json:"failed,omitzero"`
	Dedup       time.Duration `json:"dedup,omitempty"`
}

// Retention says for how long finished jobs are kept, how many, and how many bytes of them.
type Retention struct {
	Age   time.Duration `json:"age,omitempty"`
	Count int           `json:"count,omitempty"`
	Bytes int64         `json:"bytes,omitempty"`
}

// WithDefaults fills in what is zero.
func (l Limits) WithDefaults() Limits {
	l.Concurrency, l.Burst = cmp.Or(l.Concurrency, math.MaxInt), max(l.Burst, 1)
	l.MaxBacklog, l.Dedup = cmp.Or(l.MaxBacklog, 1_000_000), cmp.Or(l.Dedup, time.Hour)
	l.Succeeded = l.Succeeded.withDefaults(24 * time.Hour)
	l.Failed = l.Failed.withDefaults(14 * 24 * time.Hour)
	return l
}

func (r Retention) withDefaults(age time.Duration) Retention {
	return Retention{Age: cmp.Or(r.Age, age), Count: cmp.Or(r.Count, 100_000), Bytes: cmp.Or(r.Bytes, 128<<20)}
}

// SetLimits takes in the queue's configuration.
func (d *Dispatcher) SetLimits(l Limits) {
	l = l.WithDefaults()
	if d.firstSweep != 0 && (l.Succeeded != d.limits.Succeeded || l.Failed != d.limits.Failed || l.Dedup != d.limits.Dedup) {
		d.retentionEdited = true
	}
	d.limits = l
}

// SetRate takes in the [Assignment.Rate] that was last stored, so that the rate
// limit holds across leaders.
func (d *Dispatcher) SetRate(full stamp.Time) { d.rate = max(d.rate, full) }

// An Assignment gives jobs to one worker.
type Assignment struct {
	Worker Worker
	Jobs   []Job      // as they should now be
	Again  []bool     // which of them have had an attempt before
	Ticks  []*Tick    // that create those of them which have no revision
	Rate   stamp.Time // the rate limit's state to store, or none

	round *int // how many of its step's assignments are not settled
}

func (a *Assignment) guards() int { return len(a.Jobs) + guardsPerTick*len(a.Ticks) }

// SettleAssignment ends the hold on an assignment's jobs and slots.
func (d *Dispatcher) SettleAssignment(a Assignment) {
	if *a.round--; *a.round == 0 {
		d.rounds--
	}
	d.release(a.Jobs...)
	for _, t := range a.Ticks {
		d.SettleTick(*t)
	}
}

func (d *Dispatcher) assign(now stamp.Time, plan *Plan) {
	limited := d.limits.Rate > 0
	// With a rate limit, rounds do not overlap, so that an older state of the
	// limit is never stored over a newer.
	if d.limits.Paused || limited && d.rounds > 0 {
		return
	}
	open := map[*worker]int{} // the assignment that is being filled for each
	for d.running < d.limits.Concurrency {
		j, w := d.match()
		if j == nil || limited && !d.spend(now, plan) {
			break
		}
		i, ok := open[w]
		if !ok || plan.Assignments[i].guards() >= guardsPerAssignment {
			most := max(1, min(guardsPerAssignment, w.room(), d.backlog-d.timers.len()-d.running))
			i, open[w] = len(plan.Assignments), len(plan.Assignments)
			plan.Assignments = append(plan.Assignments, Assignment{Worker: w.Worker, Jobs: make([]Job, 0, most)})
		}
		a := &plan.Assignments[i]
		if a.Again = append(a.Again, j.Started != 0 || j.Retry != 0); j.Revision == 0 {
			a.Ticks = append(a.Ticks, d.schedules[j.Schedule].trial)
		}
		running := j.Record
		running.State, running.Worker, running.Started = Running, w.ID, max(now, j.due())
		d.hold(j, running)
		a.Jobs = append(a.Jobs, j.Job)
	}
	round := len(plan.Assignments)
	d.rounds += min(round, 1)
	for i := range plan.Assignments {
		if plan.Assignments[i].round = &round; limited {
			plan.Assignments[i].Rate = d.rate
		}
	}
}

// match returns the best job that some worker has room for, and the worker with
// the most room for it.
func (d *Dispatcher) match() (best *job, taker *worker) {
	for _, w := range d.workers {
		if w.room() <= 0 {
			continue
		}
		for _, kind := range w.Kinds {
			for suspicion := range suspicions {
				j := d.ready.best(kind, suspicion)
				if j != nil && w.admits(suspicion) && (best == nil || j.outranks(best)) {
					best = j
				}
			}
		}
	}
	for _, w := range d.workers {
		if best != nil && slices.Contains(w.Kinds, best.Kind) && w.admits(best.Suspicion()) &&
			(taker == nil || cmp.Or(cmp.Compare(w.room(), taker.room()), cmp.Compare(taker.ID, w.ID)) > 0) {
			taker = w
		}
	}
	return best, taker
}

// spend takes one start from the rate limit, a token bucket kept as the time at
// which it is full again.
func (d *Dispatcher) spend(now stamp.Time, plan *Plan) bool {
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
