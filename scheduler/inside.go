package scheduler

import (
	"context"

	"github.com/tenure/tenure/internal/jobs/index"

	"github.com/tenure/tenure/internal/jobs/access"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// grant is embedded in a [QueueRef]: see package access.
type grant = access.Grant[Job, JobRef, BatchInfo]

// finder is embedded in a [QueuesMirror], for the dashboard's search.
type finder = index.Finder

// inside is a scheduler as package workflow sees it.
type inside struct{ s *Scheduler }

func (in inside) DB() *kv.DB { return in.s.db }

func (in inside) Now() stamp.Time { return in.s.now() }

func (in inside) Stored(queue string) schema.Queue { return in.s.Queue(queue).stored }

func (inside) Template(job Job) (schema.Template, error) { return job.template() }

func (inside) BatchInfo(b *schema.BatchResult) BatchInfo {
	return newBatchInfo(b.Queue, &schema.Batch{Name: b.Name, BatchRecord: b.BatchRecord}, 0)
}

func (inside) ForceCancel(ctx context.Context, job JobRef) error {
	if err := job.cancel(ctx, schema.Cancellation{Force: true}); err != nil {
		return job.wrap("cancel", err)
	}
	return job.wrap("cancel the children of", job.forceCancelChildren(ctx))
}

func (in inside) ChildIsLive(ctx context.Context, s *schema.Step) (bool, error) {
	return in.s.childIsLive(ctx, s)
}

func (in inside) CancelChild(ctx context.Context, s *schema.Step) error {
	return in.s.cancelChild(ctx, s, schema.Cancellation{})
}

func (in inside) RetryMembers(ctx context.Context, batch *schema.Child, fence kv.Write) error {
	_, _, err := in.s.Queue(batch.Queue).Batch(batch.Name).retryMembers(ctx, retrial{Retry: schema.Retry{Redo: schema.Resume}, fence: &fence})
	return err
}

func (in inside) CheckRetry(ctx context.Context, queue string, job schema.Job, step string) error {
	_, err := in.s.Queue(queue).retryWrites(ctx, []schema.Job{job}, retrial{Retry: schema.Retry{FromStep: step}})
	return err
}

func (inside) RetryFrom(ctx context.Context, job JobRef, step string) error {
	return job.retry(ctx, schema.Retry{FromStep: step})
}
