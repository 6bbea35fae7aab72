package steps

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// ErrParked is the error of a step that gets no outcome in this call of the function.
var ErrParked = handler.ErrParked

// A mode says what a call of the function does with a step that has no outcome.
type mode uint8

const (
	advancing mode = iota // it advances the step
	replaying             // it stops the branch
	skipping              // it passes over a step that has no result: see [attempt.findUndos]
)

// A Run is one call of a workflow's function.
type Run struct {
	*attempt
	mode     mode
	root     branch
	recorded int // the steps that were live when the call began, but for undo steps
	active   sync.WaitGroup

	mu       sync.Mutex
	asked    map[string]bool
	replayed int // of those that were recorded
	undos    []*undo
	// sought has the order of each undo that the run owes, and that this call has yet to reach.
	sought map[string]int32
	// stoppedAt is the first step at which a replay had to stop, if the run had not come to that step.
	stoppedAt string
	failures  []*Failure
	returned  bool
	// hasReceived says that the function has come to a wait for a signal.
	hasReceived bool
	suspends    bool
	// workUntil is parkUntil without the sleeps and the waits for signals.
	workUntil stamp.Time

	// With any of these, the function's own result is ignored. The first that is set decides.
	broken    error // the attempt fails, and the job is retried
	fatal     error // the run fails
	parkUntil stamp.Time
	next      json.RawMessage // the arguments to continue with
}

func (a *attempt) newRun(m mode) *Run {
	r := &Run{attempt: a, mode: m, asked: map[string]bool{}, sought: map[string]int32{}}
	r.root.run = r
	live, _ := a.history.live()
	for i := range live {
		switch s := &live[i]; {
		case s.Kind != schema.UndoStep:
			r.recorded++
		case s.State != schema.Succeeded && s.Job == nil:
			r.sought[s.Name] = s.Order
		}
	}
	return r
}

// call calls the function, and waits for the steps that it has left under way.
func (r *Run) call() (result json.RawMessage, err error) {
	defer func() {
		r.locked(func() { r.returned = true })
		r.active.Wait()
	}()
	err = r.catch(func() (err error) {
		result, err = r.fn(r.ctx, r)
		return err
	})
	return result, err
}

// catch runs part of the function. A panic is taken for a bug that a deploy may mend, so it fails only the attempt.
func (r *Run) catch(f func() error) error {
	returned := false
	err := callback.Catch(func() error {
		err := f()
		returned = true
		return err
	})
	if !returned {
		return r.abandon(err)
	}
	return err
}

func (r *Run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *Run) isBroken() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.broken != nil
}

// abandon fails the attempt. It returns the error for the function.
func (r *Run) abandon(cause error) error {
	r.locked(func() { r.broken = cmp.Or(r.broken, cause) })
	return ErrParked
}

// refuse fails the run, whatever the function does with the error. The caller holds the mutex.
func (r *Run) refuse(cause error) error {
	r.fatal = cmp.Or(r.fatal, cause)
	return cause
}

// Refuse fails the run for a mistake in its code, and returns that.
func (r *Run) Refuse(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refuse(cause)
}

// Continue has the run start afresh with these arguments, once the function has returned.
func (r *Run) Continue(args json.RawMessage) error {
	r.locked(func() { r.next = args })
	return ErrParked
}

// Version is that of the workflow under which the run began.
func (r *Run) Version() int { return r.history.version() }

// longAt is the steps at which a run should start afresh, since each wait has it read them all.
const longAt = 100

// IsLong reports whether the function has come to that many. It is the same at the same point of each call.
func (r *Run) IsLong() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.asked) >= longAt
}

// unasked is how many recorded steps the function has not asked for.
func (r *Run) unasked() int { return r.recorded - r.replayed }

// A Failure is the outcome of a step that has failed for good.
type Failure struct{ schema.Step }

func (f *Failure) Error() string { return f.StepRecord.Error }

// fatalSteps returns the failed steps that are the cause of the function's error. If that error has not
// kept its cause, it is taken to be the last step.
func (r *Run) fatalSteps(live []schema.Step, cause error) (fatal []int32) {
	for _, failure := range r.failures {
		if errors.Is(cause, failure) {
			fatal = append(fatal, failure.Seq)
		}
	}
	live = slices.DeleteFunc(slices.Clone(live), func(s schema.Step) bool { return s.Kind == schema.UndoStep })
	if last := len(live) - 1; len(fatal) == 0 && last >= 0 && live[last].State == schema.Failed {
		fatal = append(fatal, live[last].Seq)
	}
	slices.Sort(fatal)
	return fatal
}
