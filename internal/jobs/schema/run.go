package schema

import (
	"cmp"
	"encoding/json"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// Never is when a run is due that waits without a time limit: the end of the year 9999.
const Never stamp.Time = 253_402_300_799_000_000

// RunState is what the record of a workflow's run has, beyond that of any job. Records share it, so
// it is changed only through [Record.editRun].
type RunState struct {
	// Parked says that the run waits for its time, or for a wake key.
	Parked bool `json:"parked,omitempty"`
	// Ending is the outcome that the run will have, once its undo steps have run.
	Ending State `json:"ending,omitempty"`
	// Pass counts the manual retries, and From is the step that the last is to start from, if any.
	Pass int32  `json:"pass,omitempty"`
	From string `json:"from,omitempty"`
	// Bytes is the size of its steps, as of the end of its last attempt.
	Bytes int32 `json:"bytes,omitempty"`
}

// editRun makes the job a run, if it is none yet.
func (r *Record) editRun(change func(*RunState)) {
	run := *cmp.Or(r.Run, &RunState{})
	change(&run)
	r.Run = &run
}

// IsParked reports whether the job is a run that is waiting.
func (r *Record) IsParked() bool { return r.Run != nil && r.Run.Parked }

// IsEnding reports whether the job is a run that has yet to finish its undo steps.
func (r *Record) IsEnding() bool { return r.Run != nil && r.Run.Ending != "" }

func (r *Record) unpark() {
	if r.IsParked() {
		r.editRun(func(run *RunState) { run.Parked = false })
	}
}

// mustUndo reports whether an outcome has to wait, because the job is a run that may have had an effect.
func (r *Record) mustUndo(o outcome) bool {
	mayHaveRun := r.Started != 0 || r.Retry != 0
	return r.Run != nil && mayHaveRun && o.state != Succeeded && !o.skipUndo && !r.IsEnding()
}

// beginEnding has a run attempted again, with all its attempts, to carry out an outcome.
func (r *Record) beginEnding(o outcome) {
	r.editRun(func(run *RunState) {
		run.Parked = false
		run.Ending = o.state
	})
	r.State = Pending
	r.Expires = 0
	r.Failures = 0
	r.Lost = 0
	r.retryIn(0, o.at)
}

// SetStepBytes records the size of a run's steps, for retention.
func (r *Record) SetStepBytes(bytes int) { r.editRun(func(run *RunState) { run.Bytes = int32(bytes) }) }

// BecomeRun hands back a job that was enqueued as a plain one, but has a workflow for its handler.
// Only its record can tell a cancel that there may be steps to undo.
func (a Attempt) BecomeRun(j FullJob) Change {
	j.editRun(func(*RunState) {})
	return a.HandBack(j)
}

// Park hands a run back until a time, or until its wake key is written. The run has made progress, so its
// counts of attempts start again.
func (a Attempt) Park(j FullJob, until stamp.Time, now stamp.Time) Change {
	j.editRun(func(run *RunState) { run.Parked = true })
	j.Failures = 0
	j.Lost = 0
	j.Retry = until
	j.RetrySet = now
	return a.handBackWithBody(j, j.Body)
}

// handBackWithBody moves the body, unless that is nil, to a key of its own. The leader keeps every
// record in memory.
func (a Attempt) handBackWithBody(j FullJob, body []byte) Change {
	j.Body = nil
	change := a.HandBack(j)
	if body != nil {
		change.Write.Ops = append(change.Write.Ops, kv.Op{Key: a.Session.queue.partKey(j.ID, bodyPart), Value: body})
	}
	return change
}

// Continue starts a run afresh, under the same id and with new arguments. Its steps are deleted. The
// signals that it has not received stay.
func (a Attempt) Continue(j FullJob, args json.RawMessage, now stamp.Time) Change {
	q := a.Session.queue
	j.Run = &RunState{}
	j.Enqueued = max(now, j.Enqueued+1) // the ids of steps are made from this
	j.Failures = 0
	j.Lost = 0
	j.retryIn(0, now)
	j.Work.Args = args
	change := a.handBackWithBody(j, j.Work.encode())
	change.Write.Ops = append(change.Write.Ops, kv.DeleteSpan(q.stepsSpan(j.ID)), kv.Delete(q.partKey(j.ID, signalCountPart)))
	return change
}

// EndRun gives its outcome to a run whose undo steps are over. why, unless it is empty, joins its errors.
func (a Attempt) EndRun(j FullJob, state State, why string, now stamp.Time) Change {
	j.Worker = ""
	if why != "" {
		a.addFailure(&j, why, now)
	}
	return a.Session.queue.finish(a.fenced(recordState), j, outcome{state: state, at: now, node: a.Session.node, skipUndo: true})
}

// A Wake is a run's wake key. It is state, not an event, so no wake-up is lost: a parked run that has
// one is due, and its assignment deletes the key. The attempt then reads whatever came before that.
type Wake struct {
	Job      string
	Revision int64
}

// DeleteWake is the write that deletes the wake key of a job that is finished or gone.
func (q Queue) DeleteWake(w Wake) kv.Write {
	key := q.wakeKey(w.Job)
	return kv.Write{Verb: "delete wake key", Name: w.Job, Guards: []kv.Guard{kv.Modified(key, w.Revision)}, Ops: []kv.Op{kv.Delete(key)}}
}
