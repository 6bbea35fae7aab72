package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Delete removes the job, even a corrupt one, and frees its id. It fails with [ErrState] while the job's handler is
// running, or its batch has yet to count it, and for a run that may owe an undo: cancel that run, and delete it once it
// has ended. The unfinished children of a run are deleted with it, or else cancelled.
func (r JobRef) Delete(ctx context.Context) error {
	_, err := r.delete(ctx, deletion{}, Filter{})
	return r.wrap("delete", err)
}

// ForceDelete is [JobRef.Delete] even for a run that owes an undo, which then never runs.
func (r JobRef) ForceDelete(ctx context.Context) error {
	_, err := r.delete(ctx, deletion{force: true}, Filter{})
	return r.wrap("delete", err)
}

var (
	errOwesUndo  = fmt.Errorf("%w: it is a run that may owe an undo", ErrState)
	errNoSuchJob = fmt.Errorf("%w", kv.ErrNotFound) // told apart from a guard that finds its queue gone
)

// A deletion says how to delete jobs.
type deletion struct {
	force  bool       // even runs that owe an undo
	guards []kv.Write // for each commit
}

// delete deletes the job if it matches, and returns how many jobs went with it, itself included.
func (r JobRef) delete(ctx context.Context, how deletion, f Filter) (deleted int, _ error) {
	err := kv.RetryOnConflict(ctx, func() error {
		j, err := r.record(ctx)
		switch {
		case errors.Is(err, kv.ErrNotFound):
			return errNoSuchJob
		case err != nil && !errors.Is(err, kv.ErrCorrupt):
			return err
		case !f.at(r.queue.s.now()).matchesRecord(&j):
			return nil
		}
		removal := newRemoval(r.queue.s, how)
		if err := removal.add(ctx, r.queue, &j); err != nil {
			return err
		}
		n, err := removal.commit(ctx)
		deleted += n
		return err
	})
	return deleted, err
}

// hasLiveRelatives reports whether deleting a job can affect its parent or its children.
func hasLiveRelatives(j *schema.Job) bool {
	return mayHaveLiveChildren(j) || j.Parent != nil && !j.State.Final()
}

func mayHaveLiveChildren(j *schema.Job) bool {
	return j.MayHaveEffects() || j.Run != nil && j.Run.Forced
}

// A removal gathers the writes that delete some jobs.
type removal struct {
	s       *Scheduler
	how     deletion
	batches map[batchID]schema.Batch // those that it has read
	jobs    [][]kv.Write             // for each job; a run comes after its children
}

type batchID struct{ queue, name string }

func newRemoval(s *Scheduler, how deletion) *removal {
	return &removal{s: s, how: how, batches: map[batchID]schema.Batch{}}
}

// add fails with [ErrState] for a job that must stay.
func (r *removal) add(ctx context.Context, q QueueRef, j *schema.Job) error {
	return r.addTree(ctx, q, j, r.how.force, q.stored.ReportDeletion(j))
}

// addTree adds a job, with some more writes, after those of its children that can go too.
func (r *removal) addTree(ctx context.Context, q QueueRef, j *schema.Job, force bool, more []kv.Write) error {
	var steps []schema.Step
	if mayHaveLiveChildren(j) {
		var err error
		steps, err = q.stored.ReadSteps(ctx, r.s.db.Reader(), j.ID)
		if err != nil && (!force || !errors.Is(err, kv.ErrCorrupt)) {
			return err
		}
	}
	if err := checkOwesNothing(j, steps); err != nil && !force {
		return err
	}
	if err := j.CheckIdle(); err != nil {
		return err
	}
	writes := append([]kv.Write{q.stored.DeleteJob(j)}, more...)
	if j.Batch != "" {
		b, err := r.batch(ctx, q, j.Batch)
		if err != nil {
			return err
		}
		if b.Awaits(j) {
			return fmt.Errorf("%w: batch %q has yet to count it; cancel it, or the batch", ErrState, j.Batch)
		}
		writes = append(writes, q.stored.BatchUnchanged(&b))
	}
	for i := range steps {
		if err := r.addChild(ctx, &steps[i], q.stored.JobUnchanged(j)); err != nil {
			return err
		}
	}
	r.jobs = append(r.jobs, writes)
	return nil
}

// checkOwesNothing fails unless it is certain that no undo is lost with a job. Only a run that is parked has recorded all
// its undos.
func checkOwesNothing(j *schema.Job, steps []schema.Step) error {
	if j.OwesUndos() {
		return fmt.Errorf("%w; retry it, which finishes its undos, or force the delete", errOwesUndo)
	}
	live, notes := schema.LiveSteps(steps)
	owes := len(schema.OwedUndos(live)) > 0 || schema.HasUnrecordedUndos(live, notes)
	if j.MayHaveEffects() && (owes || !j.IsParked() || j.IsEnding()) {
		return fmt.Errorf("%w; cancel it and wait for its outcome, or force the delete", errOwesUndo)
	}
	return nil
}

// addChild adds the unfinished job of a step. If that cannot be deleted, or is a batch, it is cancelled.
func (r *removal) addChild(ctx context.Context, step *schema.Step, parentUnchanged kv.Write) error {
	if !step.MayHaveLiveChild() || step.Kind == schema.UndoStep {
		return nil
	}
	if step.Kind != schema.BatchStep {
		child, err := r.s.childJob(ctx, step.Child)
		if isGone(err) || child.State.Final() {
			return nil
		}
		if err == nil {
			err = r.addTree(ctx, r.s.Queue(step.Child.Queue), &child, false, []kv.Write{parentUnchanged})
		}
		if !errors.Is(err, ErrState) {
			return err
		}
	}
	return r.s.cancelChild(ctx, step, schema.Cancellation{NoFollowUp: true})
}

func (r *removal) batch(ctx context.Context, q QueueRef, name string) (schema.Batch, error) {
	id := batchID{queue: q.name, name: name}
	if b, known := r.batches[id]; known {
		return b, nil
	}
	b, err := q.readBatchIfAny(ctx, name)
	if err == nil {
		r.batches[id] = b
	}
	return b, err
}

// commit deletes the jobs that have been added since the last commit.
func (r *removal) commit(ctx context.Context) (deleted int, _ error) {
	jobs := r.jobs
	r.jobs = nil
	for chunk := range slices.Chunk(jobs, jobsPerPurge) {
		if err := r.s.commit(ctx, append(slices.Concat(chunk...), r.how.guards...)...); err != nil {
			return deleted, err
		}
		deleted += len(chunk)
	}
	return deleted, nil
}
