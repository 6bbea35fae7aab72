package dispatch

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Recovery takes a job from a worker whose key is gone.
type Recovery struct {
	Job schema.Job // as it is stored
	// Wait is the back-off before the next attempt, if there is one.
	Wait time.Duration
}

// recover works from state, not from the event of a worker's going, so a new
// leader does what the last one left undone.
func (d *Dispatcher) recover(plan *Plan) {
	for _, id := range slices.Sorted(maps.Keys(d.orphans)) {
		if j := d.orphans[id]; j.stored == nil {
			plan.Recoveries = append(plan.Recoveries, Recovery{Job: j.Job, Wait: waitAfterLoss(&j.Job)})
			d.hold(j, j.Record)
		}
		delete(d.orphans, id) // releasing it brings it back
	}
}

// SettleRecovery ends the hold on the job of a recovery.
func (d *Dispatcher) SettleRecovery(r Recovery) { d.release(r.Job) }

// waitAfterLoss backs off from the second lost attempt, so that a job which kills its process
// does not do so without a pause.
func waitAfterLoss(j *schema.Job) time.Duration {
	if j.Lost == 0 {
		return 0
	}
	return spread(j.ID, int64(j.Lost)+1, backoff.Ceiling(int(j.Lost), time.Second, 5*time.Minute))
}
