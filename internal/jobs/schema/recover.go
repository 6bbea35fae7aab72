package schema

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// FailsIfLost reports whether the loss of the current attempt ends the job for good.
func (r *Record) FailsIfLost() bool {
	return r.State == Running && r.Lost+1 >= cmp.Or(r.MaxLost, DefaultMaxLost)
}

// Recovered is the record once its dead worker's name is off it. A running job has then lost
// an attempt, and is due again after the wait.
func (r Record) Recovered(wait time.Duration, now stamp.Time) Record {
	r.Worker = ""
	if r.State != Running {
		return r
	}
	r.State = Pending
	r.Lost++
	if wait > 0 {
		r.retryIn(wait, now)
	}
	return r
}

// Recover takes a job from a worker whose key is gone. For a job that
// [Record.FailsIfLost], use [Queue.FailLost] instead.
func (q Queue) Recover(j Job, wait time.Duration, now stamp.Time) Change {
	j.Record = j.Recovered(wait, now)
	change := Change{Write: q.putRecord("recover job", &j)}
	if j.Parent != nil && j.IsOver() { // it was cancelled while it ran
		change.notify = []kv.Write{j.Parent.notify(q.root, ChildReport{State: j.State, Unsettled: j.isUnsettled()})}
	}
	return change
}

// FailLost gives the outcome [Failed] to a job that has lost its last attempt with its worker.
// If the job's handler had not started, it is not to blame, and only returns to the queue.
func (q Queue) FailLost(j FullJob, node string, now stamp.Time) Change {
	guarded := q.unchanged("recover job", &j.Job)
	j.Worker = ""
	if j.Unstarted {
		j.State = Pending
		return Change{Write: q.storeState(guarded, &j)}
	}
	why := fmt.Sprintf("%d attempts were lost with their workers", j.Lost+1)
	j.addError(AttemptError{Attempt: j.AttemptNumber(), At: now, Node: node, Text: why})
	j.Lost++
	return q.finish(guarded, j, outcome{state: Failed, at: now, node: node})
}
