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
type grant = access.Grant[Job, BatchInfo]

// finder is embedded in a [QueuesMirror], for the dashboard's search.
type finder = index.Finder

// inside is a scheduler as package workflow sees it.
type inside struct{ s *Scheduler }

func (in inside) DB() *kv.DB { return in.s.db }

func (in inside) Now() stamp.Time { return in.s.now() }

func (in inside) Stored(queue string) schema.Queue { return in.s.Queue(queue).stored }

func (inside) Template(job Job) (schema.Template, error) { return job.template() }

func (inside) BatchInfo(b *schema.BatchResult) BatchInfo {
	return newBatchInfo(b.Queue, b.Name, &b.BatchRecord, 0)
}

func (in inside) Cancel(ctx context.Context, queue, id string, force bool) error {
	job := in.s.Queue(queue).Job(id)
	return job.wrap("cancel", job.cancel(ctx, schema.Cancellation{Force: force}))
}

func (in inside) CancelBatch(ctx context.Context, queue, name string) error {
	return in.s.Queue(queue).Batch(name).Cancel(ctx)
}

func (in inside) RetryFrom(ctx context.Context, queue, id, step string) error {
	return in.s.Queue(queue).Job(id).retryFrom(ctx, step)
}
