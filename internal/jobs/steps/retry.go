package steps

import (
	"errors"

	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// retry carries out a manual retry, and then goes on. It can take many attempts, since the children of the steps
// that it repeats must end first, and the undos of those steps must run.
func (a *attempt) retry() (handler.RunOutput, error) {
	run := a.Call.Run.RunState
	plan := PlanRetry(a.history.all(), run)
	if plan.Incomplete {
		if _, err := a.findUndos(); err != nil {
			return handler.RunOutput{}, err
		}
		plan = PlanRetry(a.history.all(), run)
	}
	if plan.Ending != "" {
		if err := a.history.saveNotes(a.ctx, plan.notes); err != nil {
			return handler.RunOutput{}, err
		}
		return a.end(plan.Ending)
	}

	var resumed, repeated []schema.Step
	for _, s := range plan.Steps {
		if s.Redo == schema.Resume {
			resumed = append(resumed, s.Step)
		} else {
			repeated = append(repeated, s.Step)
		}
	}
	waitsForResumed, badResumed := a.awaitChildren(resumed, false)
	waitsForRepeated, badRepeated := a.awaitChildren(repeated, true)
	if err := errors.Join(badResumed, badRepeated); err != nil {
		return handler.RunOutput{}, err
	}
	if waitsForResumed || waitsForRepeated {
		return untilWoken, nil
	}
	if len(plan.Undos) > 0 {
		return a.undoAndRetry(plan.Undos)
	}
	// Readers drop the chunks of each step that is set aside, since the run may now take a path without it.
	for _, s := range plan.Steps {
		a.Call.Stream.Begin(a.sourceOf(s.Name, 1), s.Streamed)
	}
	if err := a.Call.FlushStream(a.ctx); err != nil {
		return handler.RunOutput{}, err
	}
	if err := a.history.saveNotes(a.ctx, plan.notes); err != nil {
		return handler.RunOutput{}, err
	}
	return a.advance()
}

// undoAndRetry runs the undos that stand before a retry. If one fails for good, so does the run.
func (a *attempt) undoAndRetry(undos []schema.Step) (handler.RunOutput, error) {
	code, err := a.findUndos()
	if err != nil {
		return handler.RunOutput{}, err
	}
	done, err := a.runUndos(undos, code, "")
	switch {
	case err != nil || done.parkUntil != 0:
		return handler.RunOutput{ParkUntil: done.parkUntil}, err
	case done.failure != nil:
		return handler.RunOutput{}, &handler.RetryError{Err: done.failure, Permanent: true}
	}
	return a.retry()
}
