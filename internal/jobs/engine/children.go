package engine

import (
	"context"
	"errors"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// ChildJob reads the job of a step. It fails with [kv.ErrNotFound] if another job has taken its id.
func (e Engine) ChildJob(ctx context.Context, child *schema.Child) (schema.Job, error) {
	j, err := e.Queue(child.Queue).Record(ctx, child.Name, kv.Seen{})
	if err == nil && !child.Is(&j.Record) {
		return schema.Job{}, kv.ErrNotFound
	}
	return j, err
}

// ChildIsLive reports whether a step's job or batch has yet to end.
func (e Engine) ChildIsLive(ctx context.Context, step *schema.Step) (live bool, err error) {
	if step.Kind == schema.BatchStep {
		var b schema.Batch
		b, err = e.Queue(step.Child.Queue).Batch(ctx, step.Child.Name, kv.Seen{})
		live = !b.State.Ended()
	} else {
		var j schema.Job
		j, err = e.ChildJob(ctx, step.Child)
		live = !j.IsOver()
	}
	if IsGone(err) {
		return false, nil
	}
	return live, err
}

// CancelChild does nothing to a child that has ended or is gone. A batch is always cancelled in the ordinary way.
func (e Engine) CancelChild(ctx context.Context, step *schema.Step, c schema.Cancellation) (err error) {
	q := e.Queue(step.Child.Queue)
	if step.Kind == schema.BatchStep {
		err = q.CancelBatch(ctx, step.Child.Name, kv.Seen{})
	} else {
		c.Child = step.Child
		err = q.Cancel(ctx, step.Child.Name, c)
	}
	if IsGone(err) || errors.Is(err, schema.ErrState) {
		return nil
	}
	return err
}

// ForceCancelChildren goes down the whole tree under a run.
func (q *Queue) ForceCancelChildren(ctx context.Context, id string) error {
	steps, err := q.Stored.ReadSteps(ctx, q.DB.Reader(), id)
	if err != nil {
		return err
	}
	for i := range steps {
		step := &steps[i]
		if !step.MayHaveLiveChild() {
			continue
		}
		if err := q.CancelChild(ctx, step, schema.Cancellation{Force: true}); err != nil {
			return err
		}
		if step.Kind == schema.BatchStep {
			continue
		}
		child, err := q.ChildJob(ctx, step.Child)
		if err == nil && child.Run != nil {
			err = q.Queue(step.Child.Queue).ForceCancelChildren(ctx, child.ID)
		}
		if err != nil && !IsGone(err) {
			return err
		}
	}
	return nil
}
