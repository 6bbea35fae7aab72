package scheduler

import (
	"context"
	"errors"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// This file finds and stops the jobs and batches that a run's steps have started.

// isGone reports whether an error shows that there is no such job or batch to wait for.
func isGone(err error) bool { return errors.Is(err, kv.ErrNotFound) || errors.Is(err, kv.ErrCorrupt) }

// childJob reads the job of a step. It fails with [kv.ErrNotFound] if another job has taken its id.
func (s *Scheduler) childJob(ctx context.Context, child *schema.Child) (schema.Job, error) {
	j, err := s.Queue(child.Queue).Job(child.Name).record(ctx)
	if err == nil && !child.Is(&j.Record) {
		return schema.Job{}, kv.ErrNotFound
	}
	return j, err
}

func (s *Scheduler) childIsLive(ctx context.Context, step *schema.Step) (live bool, err error) {
	if step.Kind == schema.BatchStep {
		var b schema.Batch
		b, err = s.Queue(step.Child.Queue).Batch(step.Child.Name).read(ctx)
		live = !b.State.Ended()
	} else {
		var j schema.Job
		j, err = s.childJob(ctx, step.Child)
		live = !j.IsOver()
	}
	if isGone(err) {
		return false, nil
	}
	return live, err
}

// cancelChild does nothing to a child that has ended or is gone. A batch is always cancelled in the ordinary way.
func (s *Scheduler) cancelChild(ctx context.Context, step *schema.Step, c schema.Cancellation) (err error) {
	q := s.Queue(step.Child.Queue)
	if step.Kind == schema.BatchStep {
		err = q.Batch(step.Child.Name).Cancel(ctx)
	} else {
		c.Child = step.Child
		err = q.Job(step.Child.Name).cancel(ctx, c)
	}
	if isGone(err) || errors.Is(err, ErrState) {
		return nil
	}
	return err
}

// forceCancelChildren goes down the whole tree under a run.
func (r JobRef) forceCancelChildren(ctx context.Context) error {
	s := r.queue.s
	steps, err := r.queue.stored.ReadSteps(ctx, s.db.Reader(), r.ID)
	if err != nil {
		return err
	}
	for i := range steps {
		step := &steps[i]
		if !step.MayHaveLiveChild() {
			continue
		}
		if err := s.cancelChild(ctx, step, schema.Cancellation{Force: true}); err != nil {
			return err
		}
		if step.Kind == schema.BatchStep {
			continue
		}
		child, err := s.childJob(ctx, step.Child)
		if err == nil && child.Run != nil {
			err = s.Queue(step.Child.Queue).Job(child.ID).forceCancelChildren(ctx)
		}
		if err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}
