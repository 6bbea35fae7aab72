package dispatch

import "github.com/tenure/tenure/internal/jobs/schema"

const wakesPerDelete = 100

// wakes is the wake keys of the queue's runs: see [schema.Wake].
type wakes struct {
	revisions map[string]int64 // by job id
	// unneeded is the jobs that had a wake key when they were finished or gone.
	unneeded map[string]bool
	deleting bool // a delete is not settled
}

// SetWake takes in a run's wake key. One without a revision is gone.
func (d *Dispatcher) SetWake(w schema.Wake) {
	if w.Revision == 0 {
		delete(d.wakes.revisions, w.Job)
		delete(d.wakes.unneeded, w.Job)
		return
	}
	d.wakes.revisions[w.Job] = w.Revision
	if j := d.jobs[w.Job]; j != nil && j.IsParked() {
		d.unlink(j)
		d.link(j)
	}
	d.checkWake(w.Job)
}

func (d *Dispatcher) hasWake(id string) bool { return d.wakes.revisions[id] != 0 }

func (d *Dispatcher) wakeIsUnneeded(id string) bool {
	return d.hasWake(id) && (d.jobs[id] == nil || d.jobs[id].IsOver()) && !d.restarts.keys[id]
}

func (d *Dispatcher) checkWake(id string) {
	if d.wakeIsUnneeded(id) {
		d.wakes.unneeded[id] = true
	}
}

func (d *Dispatcher) deleteWakes(plan *Plan) {
	for id := range d.wakes.unneeded {
		if d.wakes.deleting || len(plan.Wakes) == wakesPerDelete {
			break
		}
		delete(d.wakes.unneeded, id)
		if d.wakeIsUnneeded(id) {
			plan.Wakes = append(plan.Wakes, schema.Wake{Job: id, Revision: d.wakes.revisions[id]})
		}
	}
	d.wakes.deleting = d.wakes.deleting || len(plan.Wakes) > 0
}

// SettleWakes ends the hold on [Plan.Wakes].
func (d *Dispatcher) SettleWakes(deleted []schema.Wake) {
	d.wakes.deleting = false
	for _, w := range deleted {
		d.checkWake(w.Job)
	}
}

// SetIntactSince takes in the revision since which no child's report has been lost, or zero. See [schema.Queue.MarkReportLost].
func (d *Dispatcher) SetIntactSince(revision int64) {
	d.intactSince = revision
	if revision != 0 {
		return // a listing has this key before the jobs, and otherwise it comes after its own deletion
	}
	for _, j := range d.jobs {
		if j.IsParked() {
			d.unlink(j)
			d.link(j)
		}
	}
}
