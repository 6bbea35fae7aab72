package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Purge deletes the jobs that match, except those whose handler is running or whose batch has yet to
// count them, and returns how many. It takes many commits, so it can fail part-way.
func (q QueueRef) Purge(ctx context.Context, f Filter) (deleted int, err error) {
	deleted, err = q.purge(ctx, f)
	return deleted, q.wrap("purge", err)
}

func (q QueueRef) purge(ctx context.Context, f Filter, guards ...kv.Write) (deleted int, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		var missed error
		batches := map[string]schema.Batch{}
		for jobs, err := range chunks(q.records(ctx, f), jobsPerPurge) {
			n := 0
			if err == nil {
				n, err = q.deleteAll(ctx, jobs, batches, guards)
			}
			if errors.Is(err, kv.ErrConflict) {
				missed = err
			} else if err != nil {
				return err
			}
			deleted += n
		}
		return missed
	})
	return deleted, err
}

// jobsPerPurge fits one commit, even if each job has a claim and a parent.
const jobsPerPurge = 24

// deleteAll deletes, in one commit, those of the jobs that can be deleted.
func (q QueueRef) deleteAll(ctx context.Context, jobs []schema.Job, batches map[string]schema.Batch, guards []kv.Write) (deleted int, _ error) {
	var writes []kv.Write
	for _, j := range jobs {
		more, err := q.deleteWrites(ctx, &j, batches)
		if errors.Is(err, ErrState) {
			continue
		}
		if err != nil {
			return 0, err
		}
		writes = append(writes, more...)
		deleted++
	}
	if deleted == 0 {
		return 0, nil
	}
	if err := q.s.commit(ctx, append(writes, guards...)...); err != nil {
		return 0, err
	}
	return deleted, nil
}

// deleteWrites fails with [ErrState] for a job that must stay. batches keeps those that it has read.
func (q QueueRef) deleteWrites(ctx context.Context, j *schema.Job, batches map[string]schema.Batch) ([]kv.Write, error) {
	if err := j.CheckIdle(); err != nil {
		return nil, err
	}
	b, known := batches[j.Batch]
	if j.Batch != "" && !known {
		var err error
		b, err = q.readBatchIfAny(ctx, j.Batch)
		if err != nil {
			return nil, err
		}
		batches[j.Batch] = b
	}
	if b.Awaits(j) {
		return nil, fmt.Errorf("%w: batch %q has yet to count it; cancel it, or the batch", ErrState, j.Batch)
	}
	writes := append([]kv.Write{q.stored.DeleteJob(j)}, q.stored.ReportDeletion(j)...)
	if j.Batch != "" {
		writes = append(writes, q.stored.BatchUnchanged(&b))
	}
	return writes, nil
}

// Delete removes the queue with its settings, schedules, batches and jobs. It cancels the
// jobs that are running, and waits for their handlers to return.
//
// From its first step the queue takes and starts no job. If it fails after that,
// call it again. Once it has succeeded the name is free, and starts clean.
func (q QueueRef) Delete(ctx context.Context) error {
	if err := q.check(); err != nil {
		return q.wrap("delete", err)
	}
	g, err := q.stored.Gate().Read(ctx, q.s.db.Reader())
	if err == nil && g.Value != gate.Deleting {
		err = q.s.commit(ctx, q.stored.BeginDelete(g))
	}
	if err == nil {
		err = kv.RetryOnConflict(ctx, func() error { return q.tryFinishDelete(ctx, g) })
	}
	return q.wrap("delete", err)
}

// tryFinishDelete fails with [kv.ErrConflict] while a handler is still running.
func (q QueueRef) tryFinishDelete(ctx context.Context, g gate.Gate) error {
	same := q.stored.SameIncarnation(g)
	for b, err := range q.stored.ScanBatches(ctx, q.s.db.Reader()) {
		if err == nil {
			err = q.s.commit(ctx, append(q.stored.ReportBatchDeletion(&b), q.stored.DeleteBatch(&b), same)...)
		}
		if err != nil {
			return err
		}
	}
	if _, err := q.purge(ctx, Filter{}, same); err != nil {
		return err
	}
	for j, err := range q.records(ctx, Filter{}) {
		if err == nil && j.Worker != "" {
			err = q.Job(j.ID).cancel(ctx, schema.Cancellation{NoFollowUp: true, Force: true}, same)
		}
		if err != nil && !errors.Is(err, ErrState) && !errors.Is(err, kv.ErrNotFound) {
			return err
		}
	}
	return q.s.commit(ctx, q.stored.FinishDelete(g))
}
