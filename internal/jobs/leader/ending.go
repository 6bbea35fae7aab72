package leader

import (
	"context"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// endJobs gives jobs an outcome. Those for which that is a single write share a commit.
func (w *writer) endJobs(ctx context.Context, e dispatch.Ending, now stamp.Time) (revision int64, err error) {
	loaded, err := w.withParts(ctx, e.Jobs...)
	if err != nil {
		return 0, err
	}
	var together []kv.Write
	var counted []schema.Job
	for _, full := range loaded {
		change, err := w.ending(ctx, full, e.State, now)
		if err != nil {
			return 0, err
		}
		if change.IsOneWrite() && full.Worker == "" {
			together = append(together, change.Write)
			counted = append(counted, full.Job)
			continue
		}
		revision, err = w.commitChange(ctx, change)
		if err != nil {
			return 0, err
		}
		w.countExpired(ctx, e.State, full.Job)
	}
	if len(together) == 0 {
		return revision, nil
	}
	revision, err = w.commit(ctx, together...)
	if err == nil {
		w.countExpired(ctx, e.State, counted...)
	}
	return revision, err
}

func (w *writer) ending(ctx context.Context, j schema.FullJob, state schema.State, now stamp.Time) (schema.Change, error) {
	node := w.db.Process().Node
	if state == schema.Expired {
		return w.queue.Expire(j, node, now), nil
	}
	return w.queue.CancelUnfinished(ctx, w.db.Reader(), j, schema.Cancellation{Node: node, Now: now})
}

func (w *writer) countExpired(ctx context.Context, state schema.State, jobs ...schema.Job) {
	for i := 0; i < len(jobs) && state == schema.Expired; i++ {
		w.db.Process().Telemetry.Expired(ctx, w.queue.Name, jobs[i].Kind)
	}
}

// writeBatch ends a batch, closes it at its deadline, or deletes it.
func (w *writer) writeBatch(ctx context.Context, planned dispatch.BatchWrite, now stamp.Time) (int64, error) {
	b := planned.Batch
	switch planned.Action {
	case dispatch.DeleteBatch:
		return w.commit(ctx, w.queue.DeleteBatch(&b))
	case dispatch.TimeOutBatch:
		revision, err := w.commit(ctx, w.queue.TimeOutBatch(b, now))
		if err == nil {
			w.log.Warn("a batch was never closed, and will end as failed: close each batch once its jobs are enqueued", zap.String("batch", b.Name))
		}
		return revision, err
	}
	end, err := w.queue.EndBatch(ctx, w.db.Reader(), b, planned.Outcomes, now)
	if err != nil {
		return 0, err
	}
	revision, err := end.Commit(w.log, func(writes ...kv.Write) (int64, error) { return w.commit(ctx, writes...) })
	if err == nil {
		w.db.Process().Telemetry.BatchEnded(ctx, w.queue.Name, string(end.State()))
	}
	return revision, err
}
