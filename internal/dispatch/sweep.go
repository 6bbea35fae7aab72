package dispatch

import (
	"slices"

	"github.com/tenure/tenure/internal/stamp"
)

const (
	jobsPerSweep = 50
	// One round at a time, and no larger, leaves most of the store's requests to
	// the jobs that are running.
	jobsPerRound = 20 * jobsPerSweep
)

// class is the index of a finished job's retention.
func class(j *job) int {
	if j.State == Succeeded {
		return 0
	}
	return 1
}

// SettleSweep ends the hold on the jobs of one of [Plan.Sweeps].
func (d *Dispatcher) SettleSweep(jobs []Job) {
	d.sweeping--
	d.release(jobs...)
}

func (d *Dispatcher) sweep(now stamp.Time, plan *Plan) {
	if d.sweeping > 0 {
		return
	}
	var round []Job
	remove := func(j *job) {
		d.hold(j, j.Record)
		round = append(round, j.Job)
	}
	for i, keep := range [...]Retention{d.limits.Succeeded, d.limits.Failed} {
		for kept := &d.kept[i]; kept.len() > 0 && len(round) < jobsPerRound; {
			j := kept.top()
			if expiry := j.Finished.Add(keep.Age); kept.len() <= keep.Count && expiry > now {
				plan.wakeAt(expiry)
				break
			}
			if kept.remove(j); j.Named {
				d.doomed.push(j)
			} else {
				remove(j)
			}
		}
	}
	for d.doomed.len() > 0 && len(round) < jobsPerRound {
		j := d.doomed.top()
		if expiry := j.Enqueued.Add(d.limits.Dedup); expiry > now {
			plan.wakeAt(expiry)
			break
		}
		remove(j)
	}
	plan.Sweeps = slices.Collect(slices.Chunk(round, jobsPerSweep))
	d.sweeping = len(plan.Sweeps)
}
