package dispatch

// maxRestarts is how many start keys are seen to at once.
const maxRestarts = 128

// restarts is the start keys of the queue's runs: see [schema.Restart].
type restarts struct {
	keys map[string]bool // by job id
	// due is the jobs that had a start key when they were over or gone.
	due, underWay map[string]bool
}

func newRestarts() restarts {
	return restarts{keys: map[string]bool{}, due: map[string]bool{}, underWay: map[string]bool{}}
}

// SetStart takes in whether a run has a start key.
func (d *Dispatcher) SetStart(id string, exists bool) {
	if exists == d.restarts.keys[id] {
		return
	}
	if exists {
		d.restarts.keys[id] = true
	} else {
		delete(d.restarts.keys, id)
	}
	if j := d.jobs[id]; j != nil && j.IsOver() { // retention is to leave it alone, or to take it up again
		d.unlink(j)
		d.link(j)
	}
	d.checkRestart(id)
	d.checkWake(id)
}

func (d *Dispatcher) restartIsDue(id string) bool {
	if !d.restarts.keys[id] {
		return false
	}
	j := d.jobs[id]
	return j == nil || j.IsOver() && j.stored == nil && !j.OwesUndos() && d.awaitedBy(j) == nil
}

func (d *Dispatcher) checkRestart(id string) {
	if d.restarts.keys[id] {
		d.restarts.due[id] = true
	}
}

func (d *Dispatcher) restart(plan *Plan) {
	for id := range d.restarts.due {
		if len(d.restarts.underWay) == maxRestarts {
			return
		}
		delete(d.restarts.due, id)
		if d.restartIsDue(id) && !d.restarts.underWay[id] {
			d.restarts.underWay[id] = true
			plan.Restarts = append(plan.Restarts, id)
		}
	}
}

// SettleRestart ends the hold on one of [Plan.Restarts].
func (d *Dispatcher) SettleRestart(id string) {
	delete(d.restarts.underWay, id)
	d.checkRestart(id)
}

// Unread is [schema.Record.Unread] of a job as it is stored, and zero for none.
func (d *Dispatcher) Unread(id string) int {
	switch j := d.jobs[id]; {
	case j == nil:
		return 0
	case j.stored != nil:
		return j.stored.Unread()
	default:
		return j.Unread()
	}
}
