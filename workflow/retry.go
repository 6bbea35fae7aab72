package workflow

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// Retry has a run that has an outcome go on. With no step named it is [scheduler.JobRef.Retry]:
//
//   - The run goes on from the step whose failure ended it, or from the wait in which it was cancelled. A child
//     goes on likewise, and of a batch only the jobs that did not succeed run.
//   - If its undos have run, the steps that came after them run again, with new ids.
//   - If it did not get through its undos, it only finishes those. Retry again to go forward.
//
// fromStep also runs that step again, with a new id, and all that began after it. Their undos run first.
// [PlanRetry] says beforehand what will run.
//
// Retry fails with [store.ErrNotFound] if the run has no such step. It fails with [scheduler.ErrState] if a step is
// named and the run has no outcome yet, or if none is named and the run has succeeded.
func Retry(ctx context.Context, run scheduler.JobRef, fromStep string) error {
	if _, _, err := readForRetry(ctx, run, fromStep); err != nil {
		return wrap("retry", run, err)
	}
	ref := kv.Reveal(run)
	return wrap("retry", run, ref.Queue.Retry(ctx, run.ID, ref.Seen, schema.Retry{FromStep: fromStep}))
}

// A RetryPlan is what [Retry] would do.
type RetryPlan struct {
	// Undos is the names of the undo steps that run first, in that order.
	Undos []string
	// Ending, if it is set, is the outcome that the run has after those. It does not go forward.
	Ending scheduler.State
	// Steps is the recorded steps that then run again, in the order in which they began.
	Steps []RetriedStep
	// Incomplete says that more undos may run first. The run began under a release that did not record them.
	Incomplete bool
}

// A RetriedStep is a step that a retry runs again.
type RetriedStep struct {
	Name string
	Kind StepKind
	// Resumes says that it had not succeeded, and goes on: a child from where it stopped, and a batch with the
	// jobs that did not succeed.
	Resumes bool
	// NewID says that it gets a new [Step.ID], so outside systems will take it for a new request.
	NewID bool
}

// PlanRetry says what [Retry] would do now, and changes nothing. It fails as Retry does, and with
// [scheduler.ErrState] for any run that has no outcome.
func PlanRetry(ctx context.Context, run scheduler.JobRef, fromStep string) (RetryPlan, error) {
	job, stored, err := readForRetry(ctx, run, fromStep)
	var next *schema.RunState
	if err == nil {
		next, err = stateAfterRetry(ctx, run, &job, fromStep)
	}
	if err != nil {
		return RetryPlan{}, wrap("plan a retry of", run, err)
	}
	planned := steps.PlanRetry(stored, *next)
	plan := RetryPlan{Ending: scheduler.State(planned.Ending), Incomplete: planned.Incomplete}
	for _, undo := range planned.Undos {
		plan.Undos = append(plan.Undos, undo.Name)
	}
	for _, s := range planned.Steps {
		plan.Steps = append(plan.Steps, RetriedStep{
			Name:    s.Name,
			Kind:    StepKind(s.Kind),
			Resumes: s.Redo == schema.Resume,
			NewID:   s.Redo == schema.Renew,
		})
	}
	return plan, nil
}

// readForRetry reads a run, and checks that it has the named step, if one is named.
func readForRetry(ctx context.Context, run scheduler.JobRef, fromStep string) (schema.Job, []schema.Step, error) {
	q, err := open(run)
	if err != nil {
		return schema.Job{}, nil, err
	}
	job, err := q.RecordToRetry(ctx, run.ID, kv.Seen{Incarnation: kv.Reveal(run).Seen.Incarnation})
	if err != nil {
		return schema.Job{}, nil, err
	}
	stored, err := q.Stored.ReadSteps(ctx, q.DB.Reader(), run.ID)
	live, _ := schema.LiveSteps(stored)
	isFrom := func(s schema.Step) bool { return s.Name == fromStep && s.Kind != schema.UndoStep }
	if err == nil && fromStep != "" && !slices.ContainsFunc(live, isFrom) {
		err = fmt.Errorf("step %.300q: %w", fromStep, store.ErrNotFound)
	}
	return job, stored, err
}

// stateAfterRetry makes the checks of a retry, and returns the state that it would leave.
func stateAfterRetry(ctx context.Context, run scheduler.JobRef, job *schema.Job, fromStep string) (*schema.RunState, error) {
	switch {
	case job.Run == nil:
		return nil, check.Refuse("it is an ordinary job, and has no steps")
	case !job.State.Final():
		return nil, fmt.Errorf("%w: it has no outcome yet", scheduler.ErrState)
	}
	how := engine.Retrial{Retry: schema.Retry{FromStep: fromStep}}
	if _, err := kv.Reveal(run).Queue.RetryWrites(ctx, []schema.Job{*job}, how); err != nil {
		return nil, err
	}
	return job.Retried(schema.Retry{FromStep: fromStep})
}
