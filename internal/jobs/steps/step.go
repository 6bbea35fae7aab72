package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A step is one that the function has asked for.
type step struct {
	schema.Step
	run       *Run
	branch    *branch
	isNew     bool // it is not recorded
	newResult bool // see [Entry.NewResult]

	// If a retry has set an earlier record of it aside, these are that record, and how much to do again.
	setAside schema.StepRecord
	redo     schema.Redo
}

// A request is how the function asks for a step.
type request struct {
	name string
	kind schema.StepKind
	// hasResult says that the function gets a value from it.
	hasResult bool
}

// take is the one way in which the function gets the outcome of a step. If the step has none, take calls
// advance, which gives it one or returns an error.
func (r *Run) take(ctx context.Context, req request, advance func(*step) error) (schema.StepRecord, error) {
	s, skip, err := r.begin(ctx, req)
	if err != nil || skip {
		return schema.StepRecord{}, err
	}
	defer r.active.Done()
	if err := s.branch.recordUndos(s); err != nil {
		return schema.StepRecord{}, err
	}
	if s.State == schema.Pending {
		if err := advance(s); err != nil {
			return schema.StepRecord{}, err
		}
	}
	if s.State != schema.Failed {
		return s.StepRecord, nil
	}
	failure := &Failure{Step: s.Step}
	r.locked(func() { r.failures = append(r.failures, failure) })
	return s.StepRecord, failure
}

// begin looks a step up, and decides whether the function may have it. If so, the step counts as active.
func (r *Run) begin(ctx context.Context, req request) (s *step, skip bool, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.branchOf(ctx)
	if r.returned || r.broken != nil || r.fatal != nil || r.next != nil {
		return nil, false, ErrParked
	}
	if err := r.claimName(b, req.name); err != nil {
		return nil, false, err
	}
	s = r.history.find(req.name, req.kind)
	s.run = r
	s.branch = b
	if s.Kind != req.kind {
		r.broken = errOtherKind(&s.Step, req.kind)
		return nil, false, ErrParked
	}
	if !s.isNew {
		r.replayed++
	}
	isNext := b.lastUndo != nil && !b.pastUndo
	b.pastUndo = true
	if r.mode != advancing {
		b.placeUndos(s)
	}

	switch {
	case r.mode == skipping && !req.hasResult && r.isInTheWay(s):
		return nil, true, nil
	case s.State != schema.Pending:
		r.state.passed(b)
	case r.mode != advancing || b.isStopped():
		r.stop(b)
		if s.isNew {
			r.stoppedAt = cmp.Or(r.stoppedAt, s.Name)
		}
		return nil, false, ErrParked
	case r.ctx.Err() != nil:
		r.broken = context.Cause(r.ctx)
		return nil, false, ErrParked
	case ctx.Err() != nil:
		return nil, false, context.Cause(ctx)
	case s.isNew:
		if err := r.admit(&s.Step); err != nil {
			return nil, false, err
		}
		s.Started = r.now()
		s.follow(b.lastUndo)
		s.Next = isNext
	}
	r.active.Add(1)
	return s, false, nil
}

func errOtherKind(s *schema.Step, asked schema.StepKind) error {
	return fmt.Errorf("step %q is recorded with the kind %q, and the code asks for the kind %q: give the new step another name", s.Name, s.Kind, asked)
}

// admit fails the run if it has no room for a step. The caller holds the mutex.
func (r *Run) admit(s *schema.Step) error {
	if s.Writes > 0 {
		return nil
	}
	if err := r.history.admit(); err != nil {
		return r.refuse(fmt.Errorf("step %q: %w", s.Name, err))
	}
	return nil
}

// follow makes u, which may be nil, the undo of a new step.
func (s *step) follow(u *undo) {
	if u == nil {
		return
	}
	s.Undo = u.Name
	// A step that was never recorded may yet have had its effect. If its undo has run since, that is gone.
	if least := s.run.history.notes.LeastEdition; s.Writes == 0 && u.Edition > least {
		s.Edition = least + 1
	}
}

// id is the idempotency key of the step.
func (s *step) id() string { return idOfStep(s.run.Call, s.Name, s.Edition) }

func idOfStep(call *handler.Call, name string, edition int32) string {
	return call.Seed.Derive(strconv.Itoa(int(edition)), name)
}

// claimName checks the name of a step or an undo. The caller holds the mutex.
func (r *Run) claimName(b *branch, name string) error {
	err := check.Name("its name", name)
	switch {
	case err != nil:
	case strings.HasPrefix(name, schema.Reserved):
		err = check.Invalid(fmt.Errorf("its name starts with %q, which is reserved", schema.Reserved))
	case b.step != "":
		err = check.Invalid(fmt.Errorf("it is inside step %q, which does not run again once it is recorded; move it out", b.step))
	case r.asked[name] && b.isStopped():
		return ErrParked // a loop that has swallowed this error
	case r.asked[name]:
		err = check.Refuse("the run has another step of that name; in a loop, put the count in the name")
	}
	if err != nil {
		return r.refuse(fmt.Errorf("step %.300q: %w", name, err))
	}
	r.asked[name] = true
	return nil
}

// park stops the step's branch until a time, or until the run is woken.
func (s *step) park(until stamp.Time) error {
	r := s.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(s.branch)
	until = cmp.Or(until, schema.Never)
	r.parkUntil = stamp.Earliest(r.parkUntil, until)
	if s.Kind != schema.SleepStep && s.Kind != schema.SignalStep {
		r.workUntil = stamp.Earliest(r.workUntil, until)
	}
	return ErrParked
}

// save records the step as it stands. It fails with a [*Refused], or stops the run.
func (s *step) save(e Entry) error {
	e.Step = &s.Step
	e.NewResult = s.newResult
	s.newResult = false
	if s.State.Final() {
		s.Finished = s.run.finishTime()
	}
	save := s.run.history.saveWithinLimit
	if s.Kind == schema.UndoStep && s.State != schema.Registered {
		save = s.run.history.save
	}
	err := s.run.state.with(s.run.Call, func(state json.RawMessage) error {
		e.State = state
		return save(s.run.ctx, &e)
	})
	_, refused := errors.AsType[*Refused](err)
	switch {
	case err == nil:
		s.isNew = false
	case errors.Is(err, errTooManyBytes):
		_ = s.run.Refuse(fmt.Errorf("step %q: %w", s.Name, err)) // whatever the function does, that fails the run
		return ErrParked
	case !refused:
		return s.run.abandon(err)
	}
	return err
}

// fail records that the step has failed for good.
func (s *step) fail(why string) error {
	s.State = schema.Failed
	s.Error = schema.ErrorText(why)
	return s.save(Entry{})
}

// Open returns a record with its result. If that cannot be read, it fails the attempt.
func (r *Run) Open(name string, record schema.StepRecord) (_ schema.StepRecord, err error) {
	record.Result, err = r.Journal.Open(r.ctx, record.Result)
	if err != nil {
		return record, r.abandon(fmt.Errorf("read what step %q has recorded: %w", name, err))
	}
	return record, nil
}

// Undecodable fails the attempt for a recorded value that the code can no longer read. A rollback mends that.
func (r *Run) Undecodable(name string, cause error) error {
	return r.abandon(fmt.Errorf("what step %q has recorded does not decode: %w; restore its type, or give the step another name", name, cause))
}
