package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

type undo struct {
	name   string
	policy handler.Policy
	f      StepFunc
	// doubtful says that the run may never have come as far as this undo.
	doubtful bool
}

// Undo registers a step to run if the run does not succeed.
func (r *Run) Undo(ctx context.Context, name string, policy handler.Policy, f StepFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.branchOf(ctx)
	if r.returned || r.claimName(b, name) != nil {
		return
	}
	u := &undo{name: name, policy: policy, f: f, doubtful: b.skipped}
	r.undos = append(r.undos, u)
	if u.doubtful {
		b.doubtful = append(b.doubtful, u)
	}
}

// confirmUndos notes that the branch has reached a recorded step. So the run did come this far.
func (b *branch) confirmUndos() {
	for _, u := range b.doubtful {
		u.doubtful = false
	}
	b.doubtful = nil
	b.skipped = false
	if b.parent != nil {
		b.parent.confirmUndos()
	}
}

// end carries out an outcome other than success. It cancels the run's children, waits for them, and then
// runs the undo steps, last first.
func (a *attempt) end(outcome schema.State) (handler.RunOutput, error) {
	waiting, err := a.cancelChildren()
	if err != nil {
		return handler.RunOutput{}, err
	}
	if waiting {
		return handler.RunOutput{ParkUntil: schema.Never}, nil
	}
	undos, err := a.findUndos()
	if err != nil {
		return handler.RunOutput{}, err
	}
	r := a.newRun(advancing)
	var problems []string
	for _, u := range slices.Backward(undos) {
		s, err := r.runUndo(u, outcome)
		switch {
		case r.broken != nil:
			return handler.RunOutput{}, r.broken
		case err != nil:
			return handler.RunOutput{ParkUntil: r.parkUntil}, nil
		case s.State == schema.Failed:
			problems = append(problems, fmt.Sprintf("undo %q has failed for good: %s", s.Name, s.Error))
		}
	}
	if len(problems) > 0 {
		return handler.RunOutput{Outcome: schema.Failed, Why: strings.Join(problems, "\n")}, nil
	}
	return handler.RunOutput{Outcome: outcome}, nil
}

// runUndo advances an undo step. No limit applies to those.
func (r *Run) runUndo(u *undo, outcome schema.State) (*step, error) {
	stored, recorded := r.history.find(u.name, schema.UndoStep)
	s := &step{Step: stored, run: r, branch: &r.root, isNew: !recorded}
	switch {
	case s.Kind != schema.UndoStep:
		return s, r.abandon(fmt.Errorf("undo %q has the name of a recorded step: give it another", s.Name))
	case s.State != schema.Pending:
		return s, nil
	case r.ctx.Err() != nil:
		return s, r.abandon(context.Cause(r.ctx))
	case s.isNew:
		s.Started = r.now()
		s.Ending = outcome
	}
	return s, s.try(r.ctx, u.policy, u.f)
}

// cancelChildren reports whether a child has yet to end. Their reports stay in the inbox, so that the
// function sees the same in each attempt.
func (a *attempt) cancelChildren() (waiting bool, err error) {
	live, _ := a.history.live()
	for _, s := range live {
		if !hasChild(s) {
			continue
		}
		report, err := a.takeReport(&s)
		if err != nil {
			return false, err
		}
		if report != nil {
			continue
		}
		exists, err := a.Journal.CancelChild(a.ctx, &s)
		if err != nil {
			return false, err
		}
		waiting = waiting || exists
	}
	return waiting, nil
}

// findUndos replays the function as far as the run has come, and returns the undos that it registers.
//
// If the code has since gained a step, the replay stops there, short of steps that are recorded and of
// their undos. The new step must not run, so a second replay passes over it, with a zero result.
func (a *attempt) findUndos() ([]*undo, error) {
	r := a.newRun(replaying)
	_, _ = r.call() // only its undos matter
	// A panic where the run had come to is what may have failed it.
	_, isPanic := errors.AsType[panicked](r.broken)
	switch {
	case r.broken != nil && (!isPanic || r.unasked() > 0):
		return nil, r.broken
	case r.unasked() == 0:
		return r.undos, nil
	}
	further := a.newRun(skipping)
	_, _ = further.call()
	undos := slices.DeleteFunc(further.undos, func(u *undo) bool { return u.doubtful && !r.asked[u.name] })
	if len(undos) < len(r.undos) {
		return r.undos, nil // a zero result has thrown the function off
	}
	return undos, nil
}
