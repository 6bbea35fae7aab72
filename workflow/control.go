package workflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/scheduler"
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

// ForceCancel gives a run the outcome [scheduler.Cancelled] at once, without its undo steps, and then does the same
// to its child jobs. It cancels a batch of the run in the ordinary way. Use it for a run whose code is gone,
// or whose undo is stuck. [scheduler.JobRef.Cancel] is the cancel that undoes.
//
// If it fails part-way, call it again.
func ForceCancel(ctx context.Context, run scheduler.JobRef) error {
	in, _, err := open(run)
	if err != nil {
		return wrap("cancel", run, err)
	}
	return in.ForceCancel(ctx, run)
}
