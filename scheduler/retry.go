package scheduler

import (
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
// It fails with [ErrState] while the job's handler is running, or if it is [JobInfo.Trimmed]; and with
// [store.ErrExists] if another job now has its unique key.
func (r JobRef) Retry(ctx context.Context) error { return r.retryFrom(ctx, "") }

func (r JobRef) retryFrom(ctx context.Context, step string) error {
	return r.wrap("retry", kv.RetryOnConflict(ctx, func() error {
		j, err := r.record(ctx)
		if err != nil {
			return err
		}
		if step != "" && !j.State.Final() {
			return fmt.Errorf("%w: it has no outcome yet", ErrState)
		}
		return r.queue.retry(ctx, []schema.Job{j}, step)
	}))
}

// retry retries one job, or finished members of one batch, in one commit.
func (q QueueRef) retry(ctx context.Context, jobs []schema.Job, fromStep string) error {
	var writes []kv.Write
	if first := jobs[0]; first.Batch != "" && first.State.Final() {
		b, err := q.readBatchIfAny(ctx, first.Batch)
		if err != nil {
			return err
		}
		writes = append(writes, q.stored.Rejoin(b, jobs))
	}
	for _, j := range jobs {
		w, err := q.stored.RunNow(j, fromStep, q.s.now())
		if err != nil {
			return err
		}
		writes = append(writes, w)
	}
	return q.s.commit(ctx, writes...)
}

// readBatchIfAny returns a batch without a state if it is missing or corrupt.
func (q QueueRef) readBatchIfAny(ctx context.Context, name string) (schema.Batch, error) {
	b, err := q.stored.ReadBatch(ctx, q.s.db.Reader(), name)
	if errors.Is(err, kv.ErrNotFound) || errors.Is(err, kv.ErrCorrupt) {
		return b, nil
	}
	return b, err
}
