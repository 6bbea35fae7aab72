package schema

import (
	"encoding/json"
	"time"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// An Attempt is a worker's right to act on one job. Its methods return the writes that the
// worker may make, each under the attempt's fence.
type Attempt struct {
	Session *Session
	// SessionToken is the create revision of the session's key.
	SessionToken int64
	JobID        string
	Batch        string // that the job is a member of
	// Token is the revision of the job's record: normally that of the assignment.
	Token int64
	// OnFenced is called when a commit finds that the record has changed.
	OnFenced func()
}

// Fence holds while the session's key exists, and the job's record is unchanged.
func (a Attempt) Fence() kv.Write { return a.fenced("fence of job") }

func (a Attempt) fenced(verb string) kv.Write {
	s := a.Session
	sessionLives := kv.Created(s.key, a.SessionToken).AsFence(s.onFenced)
	jobUnchanged := kv.Modified(s.queue.jobKey(a.JobID), a.Token).AsFence(a.OnFenced)
	w := kv.Write{
		Verb:   verb,
		Name:   a.JobID,
		Origin: s.origin,
		Guards: []kv.Guard{sessionLives, jobUnchanged},
	}
	return s.queue.asMember(w, a.Batch)
}

const recordState = "record the state of job"

// MarkStarted is the write that says that the handler of a [FullJob.Unstarted] job is starting.
// From then on, the death of the process counts against the job.
func (a Attempt) MarkStarted() kv.Write {
	w := a.Fence()
	w.Ops = []kv.Op{kv.Delete(a.Session.queue.partKey(a.JobID, unstartedPart))}
	return w
}

// SaveProgress is the write that stores a handler's progress.
func (a Attempt) SaveProgress(progress json.RawMessage) kv.Write {
	w := a.fenced("save the progress of job")
	w.Ops = []kv.Op{{Key: a.Session.queue.partKey(a.JobID, progressPart), Value: progress}}
	return w
}

// SaveLabels is the write that stores the labels that the job's handlers have added.
func (a Attempt) SaveLabels(added label.Set) kv.Write {
	w := a.fenced("label job")
	w.Ops = []kv.Op{kv.Encode(a.Session.queue.partKey(a.JobID, labelsPart), added, nil)}
	return w
}

// Succeed gives the job the outcome [Succeeded], and a result unless that is nil.
func (a Attempt) Succeed(j FullJob, result json.RawMessage, now stamp.Time) Change {
	q := a.Session.queue
	w := a.fenced(recordState)
	j.Worker = ""
	if result != nil {
		j.Result = result
		w.Ops = []kv.Op{{Key: q.partKey(j.ID, resultPart), Value: result}}
	}
	return q.finish(w, j, outcome{state: Succeeded, at: now, node: a.Session.node})
}

// Fail records a failed attempt, and gives the job the outcome [Failed].
func (a Attempt) Fail(j FullJob, why string, now stamp.Time) Change {
	a.addFailure(&j, why, now)
	return a.Session.queue.finish(a.fenced(recordState), j, outcome{state: Failed, at: now, node: a.Session.node})
}

// Retry records a failed attempt, and has the job run again after a wait.
func (a Attempt) Retry(j FullJob, why string, wait time.Duration, now stamp.Time) Change {
	a.addFailure(&j, why, now)
	return a.Snooze(j, wait, now)
}

// BackOff is [Attempt.Retry] with a wait that the handler did not choose. A tick of the job's schedule can cut it short.
func (a Attempt) BackOff(j FullJob, why string, wait time.Duration, now stamp.Time) Change {
	a.addFailure(&j, why, now)
	j.retryIn(wait, now)
	j.BackingOff = j.Schedule != ""
	return a.HandBack(j)
}

func (a Attempt) addFailure(j *FullJob, why string, now stamp.Time) {
	j.addError(AttemptError{Attempt: j.AttemptNumber(), At: now, Node: a.Session.node, Text: why})
	j.Failures++
	j.Worker = ""
}

// Snooze is [Attempt.HandBack] with a wait before the next attempt.
func (a Attempt) Snooze(j FullJob, wait time.Duration, now stamp.Time) Change {
	j.retryIn(wait, now)
	return a.HandBack(j)
}

// HandBack returns the job to the queue without using up an attempt.
func (a Attempt) HandBack(j FullJob) Change {
	j.State = Pending
	return a.Release(j)
}

// Release takes the worker's name off a job, and leaves its state alone. A cancelled job keeps
// that name until its handler has returned. The token must then be the cancel's revision.
func (a Attempt) Release(j FullJob) Change {
	j.Worker = ""
	return a.Session.queue.storeAndReport(a.fenced(recordState), &j)
}
