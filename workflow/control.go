package workflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
)

// open checks a reference to a run, and returns its queue.
func open(run scheduler.JobRef) (*engine.Queue, error) {
	q := kv.Reveal(run).Queue
	if q == nil || run.ID == "" {
		return nil, check.Refuse("the JobRef has no queue or no id")
	}
	return q, errors.Join(check.Name("the queue's name", q.Stored.Name), check.Size("the id", len(run.ID), 2*check.MaxName))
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
	q, err := open(run)
	if err == nil {
		err = q.Cancel(ctx, run.ID, schema.Cancellation{Force: true, Seen: kv.Reveal(run).Seen})
	}
	if err != nil {
		return wrap("cancel", run, err)
	}
	return wrap("cancel the children of", run, q.ForceCancelChildren(ctx, run.ID))
}
