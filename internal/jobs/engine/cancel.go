package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Cancel fills in the cancellation's node and time. None of the guards may fail with
// [kv.ErrConflict], which would be tried again.
func (q *Queue) Cancel(ctx context.Context, id string, c schema.Cancellation, guards ...kv.Write) error {
	return kv.RetryOnConflict(ctx, func() error { return q.TryCancel(ctx, id, c, guards...) })
}

// TryCancel is [Queue.Cancel] that leaves a [kv.ErrConflict] to its caller.
func (q *Queue) TryCancel(ctx context.Context, id string, c schema.Cancellation, guards ...kv.Write) error {
	c.Node = q.DB.Process().Node
	c.Now = q.Now()
	change, err := q.Stored.Cancel(ctx, q.DB.Reader(), id, c)
	if err != nil || change == nil {
		return err
	}
	_, err = change.Commit(q.DB.Process().Log, func(writes ...kv.Write) (int64, error) {
		return q.DB.Committer().Commit(ctx, slices.Concat(guards, writes)...)
	})
	return err
}

// CancelBatch has the queue's leader cancel a batch's members.
func (q *Queue) CancelBatch(ctx context.Context, name string, seen kv.Seen) error {
	return kv.RetryOnConflict(ctx, func() error {
		stored, err := q.Batch(ctx, name, seen)
		switch {
		case err != nil || stored.Cancelled:
			return err
		case stored.State.Ended():
			return fmt.Errorf("%w: the batch has %s", schema.ErrState, stored.State)
		}
		return q.Commit(ctx, q.Stored.CancelBatch(stored, q.Now()))
	})
}
