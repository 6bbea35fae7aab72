package dispatch

import (
	"cmp"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A job is a [schema.Job] and its places in the dispatcher.
type job struct {
	schema.Job
	stored         *schema.Record // the stored record, while a plan holds the job
	tenant         *tenant        // nil once the job is finished and no worker has it
	bucket         *bucket        // nil unless it is in the ready index
	timeIndex      int32          // in timers, or in one of the heaps of finished jobs
	bucketIndex    int32
	expiryIndex    int32 // in expiring, expired or toCancel
	memberIndex    int32
	untrimmedIndex int32
	isDue          bool
	isExpired      bool
	retained       bool
	skew           stamp.Time // how far ahead the clock was that set its time
}

// due is [schema.Record.Due] by this leader's clock.
func (j *job) due() stamp.Time { return j.Due() - j.skew }

func (j *job) dueOrEnqueued() stamp.Time { return cmp.Or(j.due(), j.Enqueued) }

// timedAt is when the library gave the job its time, by the clock that it used for that. It is
// none for a time that a user chose.
func (j *job) timedAt() stamp.Time {
	switch {
	case j.Retry != 0:
		return cmp.Or(j.RetrySet, j.Started)
	case j.Schedule != "":
		return j.Enqueued
	}
	return 0
}

// checkTimers corrects the waits that a clock far ahead has set, which would otherwise last
// until real time caught up, and hold their keys for as long. It stores nothing, since this
// leader's clock may be the wrong one.
func (d *Dispatcher) checkTimers(now stamp.Time, plan *Plan) {
	for j := range d.unchecked {
		if at := j.timedAt(); at.FarAfter(now) {
			d.unlink(j)
			j.skew = at - now
			d.link(j)
			plan.Ahead = max(plan.Ahead, at)
		}
	}
	clear(d.unchecked)
}

func (j *job) precedes(other *job) bool { return j.Precedes(&other.Job) }

func (j *job) isAheadInKey(other *job) bool { return j.IsAheadInKey(&other.Job) }

// outranks is the order in which jobs start: by priority, then by due time.
func (j *job) outranks(other *job) bool {
	if j.Priority != other.Priority {
		return j.Priority > other.Priority
	}
	if a, b := j.dueOrEnqueued(), other.dueOrEnqueued(); a != b {
		return a < b
	}
	return j.precedes(other)
}

// SetJob takes in a job's record.
func (d *Dispatcher) SetJob(stored schema.Job) {
	j := d.jobs[stored.ID]
	if j == nil {
		j = &job{}
		d.jobs[stored.ID] = j
	} else {
		if j.Worker != "" && stored.Worker == "" {
			d.tenants.ended = append(d.tenants.ended, endedJob{tenant: j.tenant, started: j.Started})
		}
		d.unlink(j)
		stored.ID = j.ID // one copy is kept
	}
	*j = job{Job: stored}
	intern(&j.Kind, &d.last.kind)
	intern(&j.State, &d.last.state)
	if j.IsOver() {
		j.Trace = ""
		j.Body = nil // it will only be deleted
	}
	d.link(j)
	d.checkWake(j.ID)
}

// intern has a run of jobs keep one copy of a string that they have in common.
func intern[S ~string](own, last *S) {
	if *own == *last {
		*own = *last
	}
	*last = *own
}

// DropJob forgets a job.
func (d *Dispatcher) DropJob(id string) {
	if j := d.jobs[id]; j != nil {
		d.unlink(j)
		delete(d.jobs, id)
		d.checkRestart(id)
		d.checkWake(id)
	}
}

// hold treats a job as having the given record until it is released or changes.
func (d *Dispatcher) hold(j *job, as schema.Record) {
	d.unlink(j)
	j.stored = new(j.Record)
	j.Record = as
	d.link(j)
}

// release undoes hold for the jobs that the write did not change.
func (d *Dispatcher) release(jobs ...schema.Job) {
	for i := range jobs {
		switch j := d.jobs[jobs[i].ID]; {
		case j == nil || j.Revision != jobs[i].Revision || j.stored == nil:
		case j.Revision == 0:
			d.schedules[j.Schedule].ticksAlone = true
			d.DropJob(j.ID) // it was never stored
		default:
			d.unlink(j)
			j.Record = *j.stored
			j.stored = nil
			d.link(j)
		}
	}
}

// link enters a job wherever its record puts it, and unlink takes it out.
func (d *Dispatcher) link(j *job) {
	j.tenant = nil
	if !j.IsOver() {
		j.tenant = d.tenants.get(j.Tenant)
		j.Tenant = j.tenant.name // one copy is kept
	}
	d.count(j, +1)
	if j.Batch != "" {
		d.addToBatch(j)
	}
	if j.Worker != "" {
		d.addToWorker(j)
	}
	switch {
	case j.stored != nil:
	case d.mustCancel(j):
		d.toCancel.push(j)
	case j.Worker != "":
	case j.State.Final():
		d.addFinished(j)
	case j.isExpired:
		d.expired.push(j)
	case j.State == schema.Pending:
		if j.Expires != 0 {
			d.expiring.push(j)
		}
		if j.IsParked() && (d.hasWake(j.ID) || d.blocked.mayGoOn(j) || j.Run.MayLackReport(d.intactSince)) {
			j.Retry = min(j.Retry, j.RetrySet)
			j.isDue = true
		}
		j.isDue = j.isDue || j.Due() == 0
		if !j.isDue {
			d.timers.push(j)
			if j.skew == 0 && j.timedAt() != 0 {
				d.unchecked[j] = true
			}
		}
		// A job that is waiting to be retried keeps its place in an ordered key.
		if j.isDue || j.HoldsKey() {
			d.ready.add(j)
		}
	}
}

func (d *Dispatcher) unlink(j *job) {
	d.count(j, -1)
	if j.Worker != "" {
		d.removeFromWorker(j)
	}
	if j.bucket != nil {
		d.ready.remove(j)
	}
	d.timers.remove(j)
	d.expiring.remove(j)
	d.expired.remove(j)
	d.toCancel.remove(j)
	if j.Batch != "" {
		d.removeFromBatch(j)
	}
	delete(d.unchecked, j)
	d.removeFinished(j)
}

func (d *Dispatcher) count(j *job, delta int) {
	if j.tenant != nil {
		d.tenants.markChanged(j.tenant)
	}
	if !j.State.Final() {
		d.backlog += delta
		j.tenant.backlog += delta
	}
	if j.Worker != "" {
		d.running += delta
		j.tenant.running += delta
		d.ready.addRunning(j.Key, delta)
	}
	if j.HoldsKey() {
		d.ready.addHolder(j.Key, delta)
	}
	if j.IsBlocked() {
		d.blocked.track(j, delta > 0)
	}
	if d.deadLetters.Add(&j.Record, delta) {
		d.deadLetters.changed = true
	}
	if j.Schedule != "" {
		d.trackScheduleJob(j, delta > 0)
	}
}

func (d *Dispatcher) releaseDueJobs(now stamp.Time, plan *Plan) {
	for d.timers.len() > 0 {
		j := d.timers.top()
		if at := j.due().Add(-d.Ahead); at > now {
			plan.wakeAt(at)
			return
		}
		d.unlink(j)
		j.isDue = true
		d.link(j)
	}
}
