package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// Never is when a run is due that waits without a time limit: the end of the year 9999.
const Never stamp.Time = 253_402_300_799_000_000

// RunState is what the record of a workflow's run has, beyond that of any job. Records share it, so
// it is changed only through [Record.editRun].
type RunState struct {
	// Parked says that the run waits for its time, or for a wake key.
	Parked bool `json:"parked,omitempty"`
	// Blocked says that it is parked for want of code.
	Blocked *Block `json:"blocked,omitempty"`
	// ChildrenSeen, if it is parked for a child, is the token of the attempt that parked it: see [Queue.MarkReportLost].
	ChildrenSeen int64 `json:"children_seen,omitempty"`
	// Ending is the outcome that the run will have, once its undo steps have run.
	Ending State `json:"ending,omitempty"`

	// Pass counts the retries. From is the step that a person has named for the last, and Redo is
	// set if the last came from the run's parent.
	Pass int32  `json:"pass,omitempty"`
	From string `json:"from,omitempty"`
	Redo Redo   `json:"redo,omitempty"`

	// These three say how its last pass ended. Settled means that it was left owing nothing. Owed is the
	// outcome that it was on its way to, if it did not get through its undos. Forced means that a person ended it.
	Settled bool  `json:"settled,omitempty"`
	Owed    State `json:"owed,omitempty"`
	Forced  bool  `json:"forced,omitempty"`
	// Undone is the pass since which it has neither run an undo nor gone back. The children of earlier passes are no longer wanted.
	Undone int32 `json:"undone,omitempty"`

	// Bytes is the size of its steps, and Inbox that of the signals which it has not received, as last measured.
	Bytes int32 `json:"bytes,omitempty"`
	Inbox int32 `json:"inbox,omitempty"`
	// Unread is [Inbox.Unread], likewise.
	Unread int32 `json:"unread,omitempty"`
	// Starter names the signal that has started it, if one has.
	Starter string `json:"starter,omitempty"`
	// Tick says that a schedule has started it, at its time: see [Seed].
	Tick bool `json:"tick,omitempty"`
}

// A Block says why a run cannot go on with the code that is deployed.
type Block struct {
	Why   string     `json:"why"`
	Since stamp.Time `json:"since"`
	// Token is that of the attempt which last found so. Code that is offered after it may do better.
	Token int64 `json:"token"`
}

// A Redo says how much a retry repeats, of a step or of a child that is a run. A greater one repeats more.
type Redo int8

// The degrees. Zero means that there is no retry.
const (
	// Resume goes on from where it stopped.
	Resume Redo = iota + 1
	// Repeat does it all again, under the same ids.
	Repeat
	// Renew does it all again, under new ids.
	Renew
)

// retried is the state in which a run that has an outcome begins its next pass.
func (run RunState) retried(from string, redo Redo) *RunState {
	run.Pass++
	run.From = from
	run.Redo = redo
	run.Forced = false
	if from != "" || redo >= Repeat {
		run.Undone = run.Pass
	}
	return &run
}

// Retried is the state that [Queue.RunNow] would give a run that has an outcome.
func (r *Record) Retried(how Retry) (*RunState, error) {
	if r.State == Succeeded && how.FromStep == "" {
		return nil, fmt.Errorf("%w: the run has succeeded, so all its steps are recorded; name the step to run again", ErrState)
	}
	return r.Run.retried(how.FromStep, how.Redo), nil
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

// IsBlocked reports whether the job is a run that lacks the code to go on.
func (r *Record) IsBlocked() bool { return r.Run != nil && r.Run.Blocked != nil }

// MayHaveEffects reports whether the job is an unfinished run that may have done something.
func (r *Record) MayHaveEffects() bool {
	if r.Run == nil || r.State.Final() {
		return false
	}
	return r.Started != 0 || r.Retry != 0 && !r.Run.Settled
}

// OwesUndos reports whether the job is a run that got its outcome short of its undos, though nobody forced that.
func (r *Record) OwesUndos() bool {
	return r.Run != nil && r.State.Final() && r.Run.Owed != "" && !r.Run.Forced
}

// mustUndo reports whether an outcome has to wait, because the job is a run that may have had an effect.
func (r *Record) mustUndo(o outcome) bool {
	return r.MayHaveEffects() && o.state != Succeeded && !o.forced && o.run == nil && !r.IsEnding()
}

// beginEnding has a run attempted again, with all its attempts, to carry out an outcome.
func (r *Record) beginEnding(o outcome) {
	r.editRun(func(run *RunState) {
		run.Parked = false
		run.Blocked = nil
		run.Ending = o.state
		run.releaseStarter(o)
	})
	r.State = Pending
	r.Expires = 0
	r.Failures = 0
	r.Lost = 0
	r.retryIn(0, o.at)
}

// endPass notes what a run leaves behind as it gets an outcome.
func (r *Record) endPass(o outcome) {
	r.editRun(func(run *RunState) {
		mayHaveUndone := false
		switch {
		case o.run != nil:
			run.Owed = o.run.Owed
			run.Settled = o.run.Owed == ""
			mayHaveUndone = o.run.Undone
		case run.Ending != "": // it is forced, or out of attempts, on its way to an outcome
			run.Owed = run.Ending
			run.Settled = false
			mayHaveUndone = true
		case r.Started != 0:
			run.Owed = ""
			run.Settled = false
		}
		if mayHaveUndone {
			run.Undone = run.Pass + 1
		}
		run.releaseStarter(o)
		run.Forced = o.forced
		run.Parked = false
		run.Blocked = nil
		run.Ending = ""
	})
}

// releaseStarter lets the signal that has started a cancelled run go on to the next. A cancel takes a person, so that cannot go on for ever.
func (run *RunState) releaseStarter(o outcome) {
	if o.state == Cancelled && !o.forced {
		run.Starter = ""
	}
}

// RunSize is how much a run stores beside its job, for retention.
type RunSize struct{ Steps, Inbox, Unread int }

// With returns the size with that of an inbox.
func (size RunSize) With(inbox *Inbox, run *RunState) RunSize {
	return RunSize{Steps: size.Steps, Inbox: inbox.Size(), Unread: inbox.Unread(run)}
}

// SetRunSize records what an attempt has measured.
func (r *Record) SetRunSize(size RunSize) {
	r.editRun(func(run *RunState) {
		run.Bytes = int32(size.Steps)
		run.Inbox = int32(size.Inbox)
		run.Unread = int32(size.Unread)
	})
}

// SetInboxSize is the write that has a finished run count the signals which came after its last attempt. It reports false
// if that changes nothing which matters.
func (q Queue) SetInboxSize(j FullJob, inbox *Inbox) (w kv.Write, changes bool) {
	before := j.Record
	j.SetRunSize(RunSize{Steps: int(j.Run.Bytes)}.With(inbox, j.Run))
	w = q.storeState(q.unchanged("measure run", &j.Job), &j)
	return w, j.Size != before.Size || j.Run.Unread != before.Run.Unread
}

// Unread counts the signals that a run has ended without receiving.
func (r *Record) Unread() int {
	if r.Run == nil || !r.State.Final() {
		return 0
	}
	return int(r.Run.Unread)
}

// Recounted is a change that also has only so many signals count towards [MaxSignals].
func (a Attempt) Recounted(c Change, unreadSignals int) Change {
	for _, op := range a.Session.queue.restartSignalCount(a.JobID, unreadSignals) {
		c = c.With(op)
	}
	return c
}

// BecomeRun hands back a job that was enqueued as a plain one, but has a workflow for its handler.
// Only its record can tell a cancel that there may be steps to undo.
func (a Attempt) BecomeRun(j FullJob) Change {
	j.editRun(func(*RunState) {})
	return a.HandBack(j)
}

// A blocked run is attempted again as soon as other code is offered. In case that attempt goes to a worker with the
// old code, it is also attempted after as long as it has been blocked, within these bounds.
const (
	leastBlockedWait = 5 * time.Second
	mostBlockedWait  = 10 * time.Minute
)

// Block parks a run until the code that it lacks may have been deployed.
func (a Attempt) Block(j FullJob, why string, now stamp.Time) Change {
	block := Block{Why: why, Since: now, Token: a.Token}
	if j.IsBlocked() {
		block.Since = j.Run.Blocked.Since
	}
	j.editRun(func(run *RunState) {
		run.Blocked = &block
		run.ChildrenSeen = 0
	})
	wait := min(max(now.Sub(block.Since), leastBlockedWait), mostBlockedWait)
	return a.park(j, now.Add(wait), now)
}

// Unblock notes that an attempt has had the code that it needed.
func (r *Record) Unblock() {
	if r.IsBlocked() {
		r.editRun(func(run *RunState) { run.Blocked = nil })
	}
}

// Park hands a run back until a time, or until its wake key is written. The run has made progress, so its
// counts of attempts start again.
func (a Attempt) Park(j FullJob, until stamp.Time, awaitsChild bool, now stamp.Time) Change {
	if !awaitsChild {
		j.editRun(func(run *RunState) { run.ChildrenSeen = 0 })
		return a.park(j, until, now)
	}
	j.editRun(func(run *RunState) { run.ChildrenSeen = a.Token })
	change := a.park(j, until, now)
	change.Write.Guards = append(change.Write.Guards, a.Session.queue.ensureIntact())
	return change
}

func (a Attempt) park(j FullJob, until stamp.Time, now stamp.Time) Change {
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
// signals that it has not received stay, and count towards [MaxSignals].
func (a Attempt) Continue(j FullJob, args json.RawMessage, unreadSignals int, now stamp.Time) Change {
	q := a.Session.queue
	j.Work.Seed = q.SeedOf(&j).Derive("continued")
	j.Run = &RunState{Inbox: j.Run.Inbox, Unread: j.Run.Unread, Starter: j.Run.Starter}
	j.Enqueued = max(now, j.Enqueued+1)
	j.Failures = 0
	j.Lost = 0
	j.retryIn(0, now)
	j.Work.Args = args
	change := a.handBackWithBody(j, j.Work.encode())
	change.Write.Ops = append(change.Write.Ops, kv.DeleteSpan(q.stepsSpan(j.ID)))
	return a.Recounted(change, unreadSignals)
}

// A RunEnd is how an attempt ends a run that has not succeeded, once it has nothing more to do.
type RunEnd struct {
	State State
	// Why, unless it is empty, joins the run's errors.
	Why string
	// Undone says that an undo has run. Owed is the outcome that the run was on its way to, if one has failed for good.
	Undone bool
	Owed   State
}

// EndRun gives its outcome to a run whose undo steps are over.
func (a Attempt) EndRun(j FullJob, end RunEnd, now stamp.Time) Change {
	j.Worker = ""
	if end.Why != "" {
		a.addFailure(&j, end.Why, now)
	}
	return a.Session.queue.finish(a.fenced(recordState), j, outcome{state: end.State, at: now, node: a.Session.node, run: &end})
}
