package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// untilWoken parks a run until a child wakes it.
var untilWoken = handler.RunOutput{ParkUntil: schema.Never}

// end carries out an outcome other than success. It cancels the run's children, waits for them, and then
// runs the undo steps, last first.
func (a *attempt) end(outcome schema.State) (handler.RunOutput, error) {
	waiting, err := a.awaitChildren(a.history.all(), true)
	if err != nil {
		return handler.RunOutput{}, err
	}
	if waiting {
		return untilWoken, nil
	}
	code, err := a.findUndos()
	if err != nil {
		return handler.RunOutput{}, err
	}
	live, _ := a.history.live()
	done, err := a.runUndos(schema.OwedUndos(live), code, outcome)
	if err != nil || done.parkUntil != 0 {
		return handler.RunOutput{ParkUntil: done.parkUntil}, err
	}
	end := schema.RunEnd{State: outcome}
	end.Undone = slices.ContainsFunc(live, func(s schema.Step) bool { return s.Kind == schema.UndoStep })
	if done.failure != nil {
		end.State = schema.Failed
		end.Why = done.failure.Error()
		end.Owed = outcome
	}
	return handler.RunOutput{End: &end}, nil
}

// awaitChildren reports whether a child of these steps has yet to end, and can cancel such children. Their reports stay
// in the inbox, so that the function sees the same in each attempt.
func (a *attempt) awaitChildren(steps []schema.Step, cancel bool) (waiting bool, _ error) {
	for i := range steps {
		s := &steps[i]
		if !s.MayHaveLiveChild() || s.Kind == schema.UndoStep {
			continue
		}
		live, err := a.Journal.ChildIsLive(a.ctx, s)
		if err == nil && live && cancel {
			err = a.Journal.CancelChild(a.ctx, s)
		}
		if err != nil {
			return false, err
		}
		waiting = waiting || live
	}
	return waiting, nil
}

// undoing is how far some undos have come.
type undoing struct {
	// parkUntil is set if one of them waits. Otherwise they all have an outcome.
	parkUntil stamp.Time
	// failure names those that have failed for good.
	failure error
}

// runUndos advances undos, one after another. It fails with [blocked] when it comes to one that the code lacks.
func (a *attempt) runUndos(owed []schema.Step, code replay, outcome schema.State) (done undoing, _ error) {
	r := a.newRun(advancing)
	for i := range owed {
		s := r.history.find(owed[i].Name, schema.UndoStep)
		s.run = r
		s.branch = &r.root
		err := s.runUndo(code, outcome)
		switch {
		case r.broken != nil:
			return undoing{}, r.broken
		case r.parkUntil != 0:
			return undoing{parkUntil: r.parkUntil}, nil
		case err != nil:
			return undoing{}, err
		case s.State == schema.Failed:
			done.failure = errors.Join(done.failure, fmt.Errorf("undo %q has failed for good: %s", s.Name, s.Error))
		}
	}
	return done, nil
}

// runUndo advances an undo step. It gets all its attempts once in each pass.
func (s *step) runUndo(code replay, outcome schema.State) error {
	r := s.run
	begun := s.State != schema.Registered && s.Pass == r.Call.Run.Pass
	if begun && s.State == schema.Failed {
		return nil
	}
	if r.ctx.Err() != nil {
		return r.abandon(context.Cause(r.ctx))
	}
	work := Undo{Job: s.Job}
	if u := code.undos[s.Name]; u != nil && s.Job == nil {
		work = u.work
	}
	if work.Job == nil && work.Func == nil {
		return blocked(fmt.Sprintf("it owes undo %q, which its code does not reach: %s", s.Name, code.end))
	}
	if !begun {
		s.beginUndo(outcome)
	}

	switch {
	case work.Job != nil && (!begun || s.Child == nil):
		s.Job = work.Job
		return s.startJob(*work.Job, nil)
	case work.Job != nil:
		return s.collect(nil)
	case !begun:
		// A retry must know of this even if the function never returns, or it would take the effect to be standing.
		if err := s.save(Entry{}); err != nil {
			return err
		}
	}
	return s.try(r.ctx, work.Policy, nil, work.Func)
}

// beginUndo gives an undo a fresh start, under the id that it has.
func (s *step) beginUndo(outcome schema.State) {
	s.setAside = s.StepRecord
	s.redo = schema.Resume
	s.State = schema.Pending
	s.Seq = s.run.history.nextSeq()
	s.Pass = s.run.Call.Run.Pass
	s.Ending = outcome
	s.Started = s.run.now()
	s.Finished = 0
	s.Until = 0
	s.Attempts = 0
	s.Error = ""
}
