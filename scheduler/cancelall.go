package scheduler

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// CancelAll is [JobRef.Cancel] for each unfinished job that matches, and returns how many it
// cancelled. It leaves alone the jobs that are enqueued after it began, their follow-ups among them,
// the runs that are undoing already, and the jobs that undo a step of a run.
// It takes many commits, so it can fail part-way.
func (q QueueRef) CancelAll(ctx context.Context, f Filter) (cancelled int, err error) {
	if err := f.checkSelects(); err != nil {
		return 0, q.wrap("cancel the jobs of", err)
	}
	began, err := q.s.db.Reader().Now(ctx)
	if err != nil {
		return 0, q.wrap("cancel the jobs of", err)
	}
	var count atomic.Int64
	var unread error
	cancels, cancelCtx := errgroup.WithContext(ctx)
	cancels.SetLimit(128) // side by side, they share requests
	for j, err := range q.records(cancelCtx, f) {
		if err != nil || cancelCtx.Err() != nil {
			unread = cmp.Or(err, rpc.Ended(cancelCtx))
			break
		}
		if j.State == "" || j.State.Final() || j.Created > began || j.IsUndo() || j.IsEnding() {
			continue
		}
		cancels.Go(func() error {
			err := q.Job(j.ID).cancel(cancelCtx, schema.Cancellation{})
			if err == nil {
				count.Add(1)
				progress.Add(ctx, 1)
			}
			if errors.Is(err, ErrState) || errors.Is(err, kv.ErrNotFound) {
				return nil // it has finished in the meantime
			}
			return err
		})
	}
	err = cmp.Or(cancels.Wait(), unread)
	return int(count.Load()), q.wrap("cancel the jobs of", err)
}
