package scheduler

import (
	"context"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// Retry runs the job now. One that has an outcome starts again, with all its attempts and no progress
// or expiry; one that is waiting only stops waiting. A workflow's run goes on from its failed step. For
// a member of a batch, see [BatchRef.Retry].
//
// A job that is only in the archive comes back from there, unless a later job has had its id.
//
// It fails with [store.ErrExists] if another job now has its unique key. It fails with [ErrState] while the job's
// handler is running, or if the job has succeeded, is [JobInfo.Trimmed], or is the child of a run that has been undone.
func (r JobRef) Retry(ctx context.Context) error { return r.retry(ctx, schema.Retry{}) }

// RunAgain is [JobRef.Retry] even for an ordinary job that has succeeded, whose work is then done a second time.
func (r JobRef) RunAgain(ctx context.Context) error { return r.retry(ctx, schema.Retry{Again: true}) }

func (r JobRef) retry(ctx context.Context, how schema.Retry) error {
	if err := r.check(); err != nil {
		return r.wrap("retry", err)
	}
	return r.wrap("retry", r.queue.engine.Retry(ctx, r.ID, r.seen(), how))
}
