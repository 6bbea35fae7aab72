package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A removal gathers the writes that delete some jobs.
type removal struct {
	s       *Scheduler
	how     deletion
	batches map[batchID]schema.Batch // those that it has read since it last wrote one
	jobs    []removedJob             // a run comes after its children
	// toCancel has the steps whose children cannot be deleted.
	toCancel []*schema.Step
}

type batchID struct{ queue, name string }

// A removedJob is the writes that delete one job.
type removedJob struct {
	writes []kv.Write
	row    []history.Deletion // if the archive may have it
	// If a batch awaits it, these are that batch, and the outcome to count.
	batch   batchID
	outcome schema.State
}

func newRemoval(s *Scheduler, how deletion) *removal {
	return &removal{s: s, how: how, batches: map[batchID]schema.Batch{}}
}

// add fails with [ErrState] for a job that must stay.
func (r *removal) add(ctx context.Context, q QueueRef, j *schema.Job) error {
	return r.addTree(ctx, q, j, r.how.force, q.stored.ReportDeletion(j, r.how.puts()))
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
	evenIfRunning := r.how.full && force // on a full etcd, no job ever leaves its worker
	if err := j.CheckIdle(); err != nil && !evenIfRunning {
		return err
	}
	removed := removedJob{writes: append([]kv.Write{q.stored.DeleteJob(j)}, more...)}
	if j.MayHaveRow() {
		removed.row = []history.Deletion{{Sort: history.Jobs, Place: q.name, ID: j.ID, Incarnation: j.Created}}
	}
	if j.Batch != "" {
		if err := r.leaveBatch(ctx, q, j, &removed); err != nil {
			return err
		}
	}
	for i := range steps {
		if err := r.addChild(ctx, &steps[i], q.stored.JobUnchanged(j)); err != nil {
			return err
		}
	}
	r.jobs = append(r.jobs, removed)
	return nil
}

// leaveBatch has a member's batch count it. A full etcd cannot record that. A success is then left out of the count. Any
// other member takes the batch with it, which would otherwise succeed without that member.
func (r *removal) leaveBatch(ctx context.Context, q QueueRef, j *schema.Job, removed *removedJob) error {
	id := batchID{queue: q.name, name: j.Batch}
	b, err := r.batch(ctx, id)
	switch {
	case err != nil:
		return err
	case !b.Awaits(j), r.how.full && j.State == schema.Succeeded:
		removed.writes = append(removed.writes, q.stored.BatchUnchanged(&b))
		return nil
	case r.how.full:
		whole, err := r.how.wholeBatches(ctx, &b)
		if err != nil {
			return err
		}
		if !whole {
			return fmt.Errorf("%w; purge all the jobs of batch %q, or force the delete, and the batch goes too", errUncounted, b.Name)
		}
	}
	removed.batch = id
	removed.outcome = j.State
	if !j.State.Final() {
		removed.outcome = schema.Cancelled
	}
	return nil
}

// checkOwesNothing fails unless it is certain that no undo is lost with a job. Only a run that is parked has recorded all
// its undos.
func checkOwesNothing(j *schema.Job, steps []schema.Step) error {
	if j.IsUndo() && !j.State.Final() {
		return fmt.Errorf("%w; this job is that undo, of run %q, so let it run, or force the delete", errOwesUndo, j.Parent.ID)
	}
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
		child, err := kv.Reveal(r.s).ChildJob(ctx, step.Child)
		if engine.IsGone(err) || child.State.Final() {
			return nil
		}
		if err == nil {
			err = r.addTree(ctx, r.s.Queue(step.Child.Queue), &child, false, []kv.Write{parentUnchanged})
		}
		if !errors.Is(err, ErrState) {
			return err
		}
	}
	if r.how.full {
		r.s.db.Process().Log.Warn("etcd is too full to cancel the child of a deleted run, which goes on by itself: purge it too",
			zap.String("queue", step.Child.Queue), zap.String(string(step.Kind), step.Child.Name))
		return nil
	}
	r.toCancel = append(r.toCancel, step)
	return nil
}

func (r *removal) batch(ctx context.Context, id batchID) (schema.Batch, error) {
	if b, known := r.batches[id]; known {
		return b, nil
	}
	b, err := r.s.Queue(id.queue).engine.BatchIfAny(ctx, id.name)
	if err == nil {
		r.batches[id] = b
	}
	return b, err
}

// commit deletes the jobs that have been added since the last commit.
func (r *removal) commit(ctx context.Context) (deleted int, _ error) {
	jobs, toCancel := r.jobs, r.toCancel
	r.jobs, r.toCancel = nil, nil
	for _, step := range toCancel {
		if err := kv.Reveal(r.s).CancelChild(ctx, step, schema.Cancellation{NoFollowUp: true}); err != nil {
			return 0, err
		}
	}
	for chunk := range slices.Chunk(jobs, jobsPerPurge) {
		if err := r.commitChunk(ctx, chunk); err != nil {
			clear(r.batches) // one of them may be why
			return deleted, err
		}
		deleted += len(chunk)
		progress.Add(ctx, len(chunk))
	}
	return deleted, nil
}

func (r *removal) commitChunk(ctx context.Context, jobs []removedJob) error {
	writes := slices.Clone(r.how.guards)
	counts := map[batchID]schema.Outcomes{}
	var rows []history.Deletion
	for _, j := range jobs {
		writes = append(writes, j.writes...)
		rows = append(rows, j.row...)
		if j.outcome != "" {
			count := counts[j.batch]
			count.Add(j.outcome, 1)
			counts[j.batch] = count
		}
	}
	for id, count := range counts {
		b, read := r.batches[id]
		if !read {
			return kv.ErrConflict // an earlier commit has changed it
		}
		delete(r.batches, id)
		q := r.s.Queue(id.queue).stored
		if r.how.full {
			writes = append(writes, q.RemoveBatch(&b, schema.WithoutPuts)...)
		} else {
			writes = append(writes, q.CountDeleted(b, count))
		}
	}
	err := r.s.commitDelete(ctx, r.how, writes, rows...)
	for id := range counts {
		if err == nil && r.how.full {
			r.s.db.Process().Log.Warn("a batch was deleted with its jobs, since etcd is too full to record its end: its follow-ups will not run",
				zap.String("queue", id.queue), zap.String("batch", id.name))
		}
	}
	return err
}

// commitDelete tells the archive of what the writes delete, unless etcd is too full for that.
func (s *Scheduler) commitDelete(ctx context.Context, how deletion, writes []kv.Write, rows ...history.Deletion) error {
	if how.full || how.wholeQueue || len(rows) == 0 {
		return s.commit(ctx, writes...)
	}
	return history.CommitDelete(ctx, s.db, writes, rows...)
}
