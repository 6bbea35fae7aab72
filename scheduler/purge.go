package scheduler

import (
	"context"
	"errors"

	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Purge deletes the jobs that match, except those whose handler is running, and
// returns how many. It takes many commits, so it can fail part-way.
func (q QueueRef) Purge(ctx context.Context, f Filter) (deleted int, err error) {
	deleted, err = q.purge(ctx, f)
	return deleted, q.wrap("purge", err)
}

func (q QueueRef) purge(ctx context.Context, f Filter, guards ...kv.Write) (deleted int, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		var missed error
		for jobs, err := range chunks(q.records(ctx, f), 50) {
			var writes []kv.Write
			for _, j := range jobs {
				if j.Worker == "" {
					writes = append(writes, q.stored.DeleteJob(&j))
				}
			}
			if len(writes) > 0 {
				err = q.s.commit(ctx, append(writes, guards...)...)
			}
			switch {
			case errors.Is(err, kv.ErrConflict):
				missed = err
			case err != nil:
				return err
			default:
				deleted += len(writes)
			}
		}
		return missed
	})
	return deleted, err
}

// Delete removes the queue with its settings, schedules and jobs. It cancels the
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
	if _, err := q.purge(ctx, Filter{}, same); err != nil {
		return err
	}
	for j, err := range q.records(ctx, Filter{}) {
		if err == nil && j.Worker != "" {
			err = q.Job(j.ID).cancel(ctx, schema.Cancellation{NoFollowUp: true}, same)
		}
		if err != nil && !errors.Is(err, ErrState) && !errors.Is(err, kv.ErrNotFound) {
			return err
		}
	}
	return q.s.commit(ctx, q.stored.FinishDelete(g))
}
