package dispatch

import (
	"cmp"

	"github.com/tenure/tenure/internal/stamp"
)

// A job is a [Job] and its places in the dispatcher.
type job struct {
	Job
	before    *Record // the stored record, while a plan holds the job
	timeIndex int32   // in timers, kept or doomed
	laneIndex int32
	ripe      bool // it is due
}

// precedes is the order in which jobs were enqueued.
func (j *job) precedes(other *job) bool {
	return cmp.Or(cmp.Compare(j.Created, other.Created), cmp.Compare(j.Position, other.Position), cmp.Compare(j.ID, other.ID)) < 0
}

// outranks is the order in which jobs start: by priority, then by due time.
func (j *job) outranks(other *job) bool {
	if j.Priority != other.Priority {
		return j.Priority > other.Priority
	}
	if a, b := cmp.Or(j.Due(), j.Enqueued), cmp.Or(other.Due(), other.Enqueued); a != b {
		return a < b
	}
	return j.precedes(other)
}

// SetJob takes in a job's record.
func (d *Dispatcher) SetJob(stored Job) {
	j := d.jobs[stored.ID]
	if j == nil {
		j = &job{}
		d.jobs[stored.ID] = j
	} else {
		d.unlink(j)
		stored.ID = j.ID // one copy is kept
	}
	*j = job{Job: stored}
	share(&j.Kind, &d.last.kind)
	share(&j.State, &d.last.state)
	if j.State.Final() && j.Worker == "" {
		j.Trace, j.Body = "", nil // it will only be deleted
	}
	d.link(j)
}

// share has a run of jobs keep one copy of a string that they have in common.
func share[S ~string](own, last *S) {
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
	}
}

// hold treats a job as having the given record until it is released or changes.
func (d *Dispatcher) hold(j *job, as Record) {
	d.unlink(j)
	j.before, j.Record = new(j.Record), as
	d.link(j)
}

// release undoes hold for the jobs that the write did not change.
func (d *Dispatcher) release(jobs ...Job) {
	for i := range jobs {
		switch j := d.jobs[jobs[i].ID]; {
		case j == nil || j.Revision != jobs[i].Revision || j.before == nil:
		case j.Revision == 0:
			d.schedules[j.Schedule].apart = true
			d.DropJob(j.ID) // it was never stored
		default:
			d.unlink(j)
			j.Record, j.before = *j.before, nil
			d.link(j)
		}
	}
}

// link enters a job wherever its record puts it, and unlink takes it out.
func (d *Dispatcher) link(j *job) {
	d.count(j, +1)
	switch {
	case j.Worker != "":
		d.employ(j)
	case j.before != nil:
	case j.State.Final():
		d.kept[class(j)].push(j)
	case j.State == Pending:
		if j.ripe = j.ripe || j.Due() == 0; !j.ripe {
			d.timers.push(j)
		}
		// A job that is waiting to be retried keeps its place in an ordered key.
		if j.ripe || j.ordered() && j.Started != 0 {
			d.ready.add(j)
		}
	}
}

func (d *Dispatcher) unlink(j *job) {
	d.count(j, -1)
	if j.Worker != "" {
		d.dismiss(j)
	}
	if j.laneIndex != 0 {
		d.ready.remove(j)
	}
	d.timers.remove(j)
	d.kept[class(j)].remove(j)
	d.doomed.remove(j)
}

func (d *Dispatcher) count(j *job, delta int) {
	if !j.State.Final() {
		d.backlog += delta
	}
	if j.Worker != "" {
		d.running += delta
		d.ready.occupy(j.Key, delta)
	}
	if j.Schedule != "" {
		d.track(j, delta > 0)
	}
}

func (d *Dispatcher) ripen(now stamp.Time, plan *Plan) {
	for d.timers.len() > 0 {
		j := d.timers.top()
		if at := j.Due().Add(-d.Ahead); at > now {
			plan.wakeAt(at)
			return
		}
		d.unlink(j)
		j.ripe = true
		d.link(j)
	}
}
