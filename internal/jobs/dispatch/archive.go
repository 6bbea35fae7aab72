package dispatch

import (
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// With an archive, retention removes a job only once that is archived. Until then the job waits apart, and holds up no other.

// SetArchive takes in what may leave etcd.
func (d *Dispatcher) SetArchive(s history.Standing) {
	was := d.archive
	d.archive = s
	d.deadLetters.changed = d.deadLetters.changed || was.TakesOwed != s.TakesOwed || was.Short != s.Short

	all := s.Short && !was.Short || !s.Attached
	var freed []*job
	for d.unarchived.len() > 0 && (all || d.isArchived(d.unarchived.top().Revision)) {
		freed = append(freed, d.unarchived.pop())
	}
	for _, j := range freed {
		d.addFinished(j)
	}
}

// isArchived reports whether what was written at a revision need not wait for the archive.
func (d *Dispatcher) isArchived(revision int64) bool {
	return !d.archive.Attached || revision <= d.archive.Position
}

// letGo reports whether a job may be deleted or trimmed now. If not, it sets the job aside.
//
// If etcd is short of space, one goes unarchived rather than stop the work. But never a dead letter, nor a job that the archive may
// still have as one.
func (s *sweep) letGo(j *job) bool {
	switch {
	case s.isArchived(j.Revision):
	case !s.archive.Short || j.State == schema.Failed || j.Reopened:
		s.removeFinished(j)
		s.unarchived.push(j)
		return false
	case !j.Trimmed:
		s.plan.Unarchived.Extend(1, j.Finished, j.Finished)
	}
	return true
}

// endRecalls gives back to retention the jobs that were recalled and not retried.
func (s *sweep) endRecalls() {
	for s.recalled.len() > 0 {
		j := s.recalled.top()
		if until := j.Recalled.Add(schema.RecallGrace); until > s.now && !j.Recalled.FarAfter(s.now) {
			s.plan.wakeAt(until)
			return
		}
		s.recalled.pop()
		j.Recalled = 0
		s.addFinished(j)
	}
}

// failedRetention says when dead letters leave etcd.
func (d *Dispatcher) failedRetention() schema.Retention {
	if d.archive.TakesOwed {
		return d.limits.FailedInEtcd()
	}
	return d.limits.Failed
}
