package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// open returns the scheduler and the queue of a run.
func open(run scheduler.JobRef) (inside, schema.Queue, error) {
	in := insideOf(run.Queue())
	if in == nil || run.ID == "" {
		return nil, schema.Queue{}, check.Refuse("the JobRef has no queue or no id")
	}
	queue := run.Queue().Name()
	return in, in.Stored(queue), errors.Join(check.Name("the queue's name", queue), check.Size("the id", len(run.ID), 2*check.MaxName))
}

func wrap(verb string, run scheduler.JobRef, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s run %.400q in queue %.300q: %w", verb, run.ID, run.Queue().Name(), err)
}

// Retry has a run that has an outcome go on. With no step named it is [scheduler.JobRef.Retry]:
//
//   - The run goes on from the step whose failure ended it, or from the wait in which it was cancelled.
//   - If its undos have run, it starts again from where the first of them was registered.
//   - If an undo has failed for good, only that is retried. Retry again to go forward.
//
// fromStep also runs that step again, and all that began after it. Retry fails with [store.ErrNotFound] if the
// run has no such step, and with [scheduler.ErrState] if it has no outcome yet.
func Retry(ctx context.Context, run scheduler.JobRef, fromStep string) error {
	info, err := Get(ctx, run)
	if err != nil {
		return err
	}
	isFrom := func(s StepInfo) bool { return s.Name == fromStep && s.Kind != UndoStep }
	if fromStep != "" && !slices.ContainsFunc(info.Steps, isFrom) {
		return wrap("retry", run, fmt.Errorf("step %.300q: %w", fromStep, store.ErrNotFound))
	}
	return insideOf(run.Queue()).RetryFrom(ctx, run.Queue().Name(), run.ID, fromStep)
}

// ForceCancel gives a run the outcome [scheduler.Cancelled] at once, without its undo steps, and then does the same
// to its child jobs. It cancels a batch of the run in the ordinary way. Use it for a run whose code is gone,
// or whose undo is stuck. [scheduler.JobRef.Cancel] is the cancel that undoes.
//
// If it fails part-way, call it again.
func ForceCancel(ctx context.Context, run scheduler.JobRef) error {
	in, queue, err := open(run)
	if err != nil {
		return wrap("cancel", run, err)
	}
	if err := in.Cancel(ctx, queue.Name, run.ID, true); err != nil {
		return err
	}
	return wrap("cancel the children of", run, forceCancelChildren(ctx, in, queue, run.ID))
}

func forceCancelChildren(ctx context.Context, in inside, queue schema.Queue, id string) error {
	stored, err := queue.ReadSteps(ctx, in.DB().Reader(), id)
	if err != nil {
		return err
	}
	for _, s := range stored {
		if s.State != schema.Pending || s.Child == nil {
			continue
		}
		err := cancelChild(ctx, in, &s, true)
		if err == nil && s.Kind == schema.ChildStep {
			err = forceCancelChildren(ctx, in, queue.Sibling(s.Child.Queue), s.Child.Name)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, scheduler.ErrState) {
			return err
		}
	}
	return nil
}
