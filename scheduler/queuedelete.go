package scheduler

import (
	"cmp"
	"context"
	"errors"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// Delete removes the queue with its settings, schedules, batches and jobs, the archived ones too. It cancels the
// jobs that are running, and waits for their handlers to return. Runs are not undone.
//
// It works on a full etcd too. From its first step the queue takes and starts no job.
// If it fails after that,
// call it again. Once it has succeeded the name is free, and starts clean.
func (q QueueRef) Delete(ctx context.Context) error {
	if err := q.check(); err != nil {
		return q.wrap("delete", err)
	}
	g, err := q.stored.Gate().Read(ctx, q.s.db.Reader())
	if err := cmp.Or(err, q.seen.Check(g.Incarnation, "")); err != nil {
		return q.wrap("delete", err)
	}
	how := deletion{force: true, wholeQueue: true, guards: []kv.Write{q.stored.SameIncarnation(g)}}
	switch {
	case q.s.etcdIsFull(ctx):
		how = q.onFullEtcd(how, Filter{})
		err = q.s.commit(ctx, q.stored.DeleteSchedules(g))
	case g.Value != gate.Deleting:
		err = q.s.commit(ctx, q.stored.BeginDelete(g))
	}
	if err == nil {
		err = kv.RetryOnConflict(ctx, func() error { return q.tryFinishDelete(ctx, g, how) })
	}
	return q.wrap("delete", err)
}

// tryFinishDelete fails with [kv.ErrConflict] while a handler is still running.
func (q QueueRef) tryFinishDelete(ctx context.Context, g gate.Gate, how deletion) error {
	same := q.stored.SameIncarnation(g)
	for b, err := range q.stored.ScanBatches(ctx, q.s.db.Reader()) {
		if err == nil {
			err = q.s.commit(ctx, append(q.stored.RemoveBatch(&b, how.puts()), same)...)
		}
		if err != nil {
			return err
		}
	}
	if _, err := q.purge(ctx, Filter{}, how); err != nil {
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
	rows := []history.Deletion{{Sort: history.Jobs, Place: q.name}, {Sort: history.Batches, Place: q.name}}
	return history.CommitDeleteEvenIfFull(ctx, q.s.db, []kv.Write{q.stored.FinishDelete(g)}, rows...)
}
