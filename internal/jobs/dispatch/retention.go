package dispatch

import (
	"cmp"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

const (
	jobsPerSweep = 50
	// One round at a time, and no larger, leaves most of the store's requests to
	// the jobs that are running.
	jobsPerRound = 20 * jobsPerSweep
)

// finished is the jobs under one retention.
type finished struct {
	jobs      heap[*job] // within retention, oldest first
	untrimmed heap[*job] // past it, and kept for their ids, but they have a Size
	bytes     int64      // the Size of all of those
}

// finishedLike returns those with the job's outcome.
func (d *Dispatcher) finishedLike(j *job) *finished {
	switch j.State {
	case schema.Succeeded:
		return &d.succeeded
	case schema.Failed:
		return &d.failed
	}
	return &d.cancelled
}

// addFinished enters a finished job that no worker has. No retention applies to a run that owes an undo, or has a start key.
func (d *Dispatcher) addFinished(j *job) {
	d.checkRestart(j.ID)
	if j.OwesUndos() || d.restarts.keys[j.ID] {
		return
	}
	if j.Recalled != 0 {
		d.recalled.push(j)
		return
	}
	if j.Trimmed {
		d.keepRecord(j)
		return
	}
	a := d.finishedLike(j)
	a.jobs.push(j)
	a.bytes += int64(j.Size)
	j.retained = true
}

// keepRecord holds on to a job that is past retention. A member stays until its batch has counted it,
// which links it again.
func (d *Dispatcher) keepRecord(j *job) {
	if d.awaitedBy(j) == nil {
		d.keptForID.push(j)
	}
}

// removeFinished undoes addFinished, if that was done.
func (d *Dispatcher) removeFinished(j *job) {
	d.keptForID.remove(j)
	d.recalled.remove(j)
	d.unarchived.remove(j)
	if j.retained {
		a := d.finishedLike(j)
		a.jobs.remove(j)
		a.untrimmed.remove(j)
		a.bytes -= int64(j.Size)
		j.retained = false
	}
}

// SettleSweep ends the hold on the jobs of one of [Plan.Sweeps] or [Plan.Trims].
func (d *Dispatcher) SettleSweep(jobs []schema.Job) {
	d.sweeping--
	d.release(jobs...)
}

// A sweep is one round of jobs to delete or trim.
type sweep struct {
	*Dispatcher
	now  stamp.Time
	plan *Plan
	jobs int // so far
}

func (d *Dispatcher) sweep(now stamp.Time, plan *Plan) {
	d.firstSweep = cmp.Or(d.firstSweep, now)
	s := sweep{Dispatcher: d, now: now, plan: plan}
	s.sweepBatches()
	if d.sweeping > 0 {
		return
	}
	s.endRecalls()
	s.applyRetention(&d.succeeded, d.limits.Succeeded, d.archive.Allowance)
	var allowance int64 // for what is not a success
	if d.archive.TakesOwed {
		allowance = d.archive.Allowance
	}
	s.applyRetention(&d.failed, d.failedRetention(), allowance)
	s.applyRetention(&d.cancelled, d.limits.Cancelled, allowance)
	for d.keptForID.len() > 0 && s.hasRoom() && s.reached(d.keptForID.top().Enqueued.Add(d.limits.Dedup)) {
		s.remove(d.keptForID.top())
	}
	plan.AwaitsArchive = plan.AwaitsArchive || d.unarchived.len() > 0
	d.sweeping = len(plan.Sweeps) + len(plan.Trims)
}

func (s *sweep) applyRetention(a *finished, keep schema.Retention, allowance int64) {
	for s.hasRoom() {
		tooLarge := exceeds(a.bytes, keep.Bytes) || exceeds(a.bytes+int64(a.jobs.len())*schema.RecordBytes, allowance)
		switch {
		case tooLarge && a.untrimmed.len() > 0:
			s.trim(a.untrimmed.top())
		case a.jobs.len() == 0:
			return
		case tooLarge, s.isPast(keep, a.jobs.len(), a.jobs.top().Finished):
			s.evict(a, a.jobs.top())
		default:
			return
		}
	}
}

// exceeds applies a limit, where zero is none.
func exceeds[N int | int64](n, limit N) bool { return limit > 0 && n > limit }

// isPast reports whether the oldest of so many is past a retention's count or age.
func (s *sweep) isPast(keep schema.Retention, count int, finished stamp.Time) bool {
	return exceeds(count, keep.Count) || keep.Age > 0 && s.reached(finished.Add(keep.Age))
}

func (s *sweep) hasRoom() bool { return s.jobs < jobsPerRound }

// reached reports whether an age has been reached, and otherwise asks to be woken then. One
// that was long past when the term began counts only after [stamp.Probation].
func (s *sweep) reached(keptUntil stamp.Time) bool {
	if s.firstSweep.FarAfter(keptUntil) && !s.retentionEdited {
		keptUntil = s.firstSweep.Add(stamp.Probation)
	}
	if keptUntil > s.now {
		s.plan.wakeAt(keptUntil)
	}
	return keptUntil <= s.now
}

// evict deletes a job that is past retention, unless its id must stay taken or its batch has yet to count it.
func (s *sweep) evict(a *finished, j *job) {
	if s.awaitedBy(j) == nil && (!j.Named || s.reached(j.Enqueued.Add(s.limits.Dedup))) {
		s.remove(j)
		return
	}
	a.jobs.remove(j)
	s.keepRecord(j)
	if j.Size > 0 {
		a.untrimmed.push(j)
	}
}

func (s *sweep) remove(j *job) {
	if !s.letGo(j) {
		return
	}
	s.hold(j, j.Record)
	s.plan.Sweeps = s.add(s.plan.Sweeps, j)
}

// trim leaves only the job's record, which keeps its id taken.
func (s *sweep) trim(j *job) {
	if !s.letGo(j) {
		return
	}
	s.hold(j, j.WithoutParts())
	s.plan.Trims = s.add(s.plan.Trims, j)
}

// add puts a job in the last of some commits, or in a new one.
func (s *sweep) add(commits [][]schema.Job, j *job) [][]schema.Job {
	if len(commits) == 0 || len(commits[len(commits)-1]) == jobsPerSweep {
		commits = append(commits, make([]schema.Job, 0, jobsPerSweep))
	}
	last := &commits[len(commits)-1]
	*last = append(*last, j.Job)
	s.jobs++
	return commits
}
