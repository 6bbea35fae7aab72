package dispatch

import (
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// The leader reads each job that it ends, for its follow-up, so a round of them is small.
const (
	jobsPerEnding = 50
	endingsAtOnce = 8
)

// An Ending is jobs to which the leader gives an outcome.
type Ending struct {
	// State is [schema.Expired], or [schema.Cancelled] for the members of a batch.
	State schema.State
	Jobs  []schema.Job
}

// endJobs takes every job that has expired out of the running at once, wherever it waits. It plans
// the outcomes of as many of those, and of the jobs to cancel, as a round allows.
func (d *Dispatcher) endJobs(now stamp.Time, plan *Plan) {
	for d.expiring.len() > 0 && d.expiring.top().HasExpired(now) {
		j := d.expiring.top()
		d.unlink(j)
		j.isExpired = true
		d.link(j)
	}
	if d.expiring.len() > 0 {
		plan.wakeAt(d.expiring.top().Expires)
	}
	d.planEndings(&d.expired, schema.Expired, plan)
	d.planEndings(&d.toCancel, schema.Cancelled, plan)
}

func (d *Dispatcher) planEndings(waiting *heap[*job], state schema.State, plan *Plan) {
	for waiting.len() > 0 && d.endings < endingsAtOnce {
		ending := Ending{State: state}
		for waiting.len() > 0 && len(ending.Jobs) < jobsPerEnding {
			j := waiting.top()
			d.hold(j, j.Record)
			ending.Jobs = append(ending.Jobs, j.Job)
		}
		plan.Endings = append(plan.Endings, ending)
		d.endings++
	}
}

// SettleEnding ends the hold on the jobs of one of [Plan.Endings].
func (d *Dispatcher) SettleEnding(e Ending) {
	d.endings--
	d.release(e.Jobs...)
}
