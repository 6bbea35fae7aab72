package dispatch

import (
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// The leader reads each job that expires, for its follow-up, so a round of them is small.
const (
	jobsPerExpiry  = 50
	expiriesAtOnce = 8
)

// expire takes every job that has expired out of the running at once, wherever it waits, and
// plans the outcomes of as many as a round allows.
func (d *Dispatcher) expire(now stamp.Time, plan *Plan) {
	for d.expiring.len() > 0 && d.expiring.top().HasExpired(now) {
		j := d.expiring.top()
		d.unlink(j)
		j.isExpired = true
		d.link(j)
	}
	if d.expiring.len() > 0 {
		plan.wakeAt(d.expiring.top().Expires)
	}
	for d.expired.len() > 0 && d.expiries < expiriesAtOnce {
		var jobs []schema.Job
		for d.expired.len() > 0 && len(jobs) < jobsPerExpiry {
			j := d.expired.top()
			d.hold(j, j.Record)
			jobs = append(jobs, j.Job)
		}
		plan.Expiries = append(plan.Expiries, jobs)
		d.expiries++
	}
}

// SettleExpiry ends the hold on the jobs of one of [Plan.Expiries].
func (d *Dispatcher) SettleExpiry(jobs []schema.Job) {
	d.expiries--
	d.release(jobs...)
}
