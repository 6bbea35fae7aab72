package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// A step is one that the function has asked for, and that has no outcome.
type step struct {
	schema.Step
	run    *Run
	branch *branch
	isNew  bool // it is not recorded
}

// take is the one way in which the function gets the outcome of a step. If the step has none, take calls
// advance, which gives it one or returns an error.
func (r *Run) take(ctx context.Context, name string, kind schema.StepKind, advance func(*step) error) (schema.StepRecord, error) {
	s, skip, err := r.begin(ctx, name, kind)
	if err != nil || skip {
		return schema.StepRecord{}, err
	}
	defer r.active.Done()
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
func (r *Run) begin(ctx context.Context, name string, kind schema.StepKind) (s *step, skip bool, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.branchOf(ctx)
	if r.returned || r.broken != nil || r.fatal != nil || r.next != nil {
		return nil, false, ErrParked
	}
	if err := r.claimName(b, name); err != nil {
		return nil, false, err
	}
	stored, recorded := r.history.find(name, kind)
	if stored.Kind != kind {
		r.broken = fmt.Errorf("step %q is recorded with the kind %q, and the code asks for the kind %q: give the new step another name", name, stored.Kind, kind)
		return nil, false, ErrParked
	}
	if recorded {
		r.replayed++
		b.confirmUndos()
	}
	s = &step{Step: stored, run: r, branch: b, isNew: !recorded}
	switch {
	case s.State != schema.Pending:
	case r.mode == skipping && s.isNew && r.unasked() > 0 && len(r.asked) < 2*MaxSteps:
		b.skipped = true
		return nil, true, nil
	case r.mode != advancing || b.isStopped():
		b.stopped = true
		return nil, false, ErrParked
	case r.ctx.Err() != nil:
		r.broken = context.Cause(r.ctx)
		return nil, false, ErrParked
	case ctx.Err() != nil:
		return nil, false, context.Cause(ctx)
	case s.isNew:
		if err := r.history.checkRoom(); err != nil && s.Writes == 0 {
			return nil, false, r.refuse(fmt.Errorf("step %q: %w", name, err))
		}
		s.Started = r.now()
		s.AfterUndo = len(r.undos) > 0
	}
	r.active.Add(1)
	return s, false, nil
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
	s.branch.stopped = true
	r.parkUntil = stamp.Earliest(r.parkUntil, cmp.Or(until, schema.Never))
	return ErrParked
}

// save records the step as it stands. It fails with a [*Refused], or abandons the attempt.
func (s *step) save(e Entry) error {
	e.Step = &s.Step
	if s.State != schema.Pending {
		s.Finished = s.run.now()
	}
	err := s.run.history.save(s.run.ctx, &e)
	if _, refused := errors.AsType[*Refused](err); err != nil && !refused {
		return s.run.abandon(err)
	}
	s.isNew = s.isNew && err != nil
	return err
}

// fail records that the step has failed for good.
func (s *step) fail(why string) error {
	s.State = schema.Failed
	s.Error = schema.ErrorText(why)
	return s.save(Entry{})
}

// Undecodable fails the attempt for a recorded value that the code can no longer read. A rollback mends that.
func (r *Run) Undecodable(name string, cause error) error {
	return r.abandon(fmt.Errorf("what step %q has recorded does not decode: %w; restore its type, or give the step another name", name, cause))
}
