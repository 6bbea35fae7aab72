package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Retry runs the job now. One that has an outcome starts again, with all its attempts and no progress
// or expiry; one that is waiting only stops waiting. A workflow's run goes on from its failed step. For
// a member of a batch, see [BatchRef.Retry].
//
// It fails with [store.ErrExists] if another job now has its unique key. It fails with [ErrState] while the job's
// handler is running, or if the job has succeeded, is [JobInfo.Trimmed], or is the child of a run that has been undone.
func (r JobRef) Retry(ctx context.Context) error { return r.retry(ctx, schema.Retry{}) }

// RunAgain is [JobRef.Retry] even for an ordinary job that has succeeded, whose work is then done a second time.
func (r JobRef) RunAgain(ctx context.Context) error { return r.retry(ctx, schema.Retry{Again: true}) }

func (r JobRef) retry(ctx context.Context, how schema.Retry) error {
	return r.wrap("retry", kv.RetryOnConflict(ctx, func() error {
		j, err := r.record(ctx)
		if err != nil {
			return err
		}
		if how.FromStep != "" && !j.State.Final() {
			return fmt.Errorf("%w: it has no outcome yet", ErrState)
		}
		return r.queue.retry(ctx, []schema.Job{j}, retrial{Retry: how})
	}))
}

// A retrial says how to retry jobs. It is zero for a person's ordinary retry.
type retrial struct {
	schema.Retry
	// fence is set if it is the jobs' parent that retries them.
	fence *kv.Write
}

// retry retries one job, or several that are of one batch or of none, in one commit.
func (q QueueRef) retry(ctx context.Context, jobs []schema.Job, how retrial) error {
	writes, err := q.retryWrites(ctx, jobs, how)
	if err != nil {
		return err
	}
	return q.s.commit(ctx, writes...)
}

func (q QueueRef) retryWrites(ctx context.Context, jobs []schema.Job, how retrial) ([]kv.Write, error) {
	var writes []kv.Write
	var batch schema.Batch
	if first := jobs[0]; first.Batch != "" && first.State.Final() {
		var err error
		batch, err = q.readBatchIfAny(ctx, first.Batch)
		if err != nil {
			return nil, err
		}
		writes = append(writes, q.stored.Rejoin(batch, jobs))
	}
	parents := map[schema.Parent]bool{}
	for _, j := range jobs {
		w, err := q.stored.RunNow(j, how.Retry, q.s.now())
		if err != nil {
			return nil, err
		}
		writes = append(writes, w)
		onlyUndoes := j.OwesUndos() && how.FromStep == ""
		if parent := cmp.Or(j.Parent, batch.Parent); parent != nil && j.State.Final() && !onlyUndoes {
			parents[*parent] = true
		}
	}
	if how.fence != nil {
		return append(writes, *how.fence), nil
	}
	for parent := range parents {
		guard, err := q.stored.CheckWanted(ctx, q.s.db.Reader(), &parent)
		if err != nil {
			return nil, err
		}
		writes = append(writes, guard)
	}
	return writes, nil
}

// readBatchIfAny returns a batch without a state if it is missing or corrupt.
func (q QueueRef) readBatchIfAny(ctx context.Context, name string) (schema.Batch, error) {
	b, err := q.stored.ReadBatch(ctx, q.s.db.Reader(), name)
	if errors.Is(err, kv.ErrNotFound) || errors.Is(err, kv.ErrCorrupt) {
		return b, nil
	}
	return b, err
}
