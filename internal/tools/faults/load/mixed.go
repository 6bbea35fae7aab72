package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// This is the load on tenants, batches and claims. Its jobs share one queue with some that can never run.

// neverLost is more attempts than a run can lose.
const neverLost = 100

var (
	inMixed = scheduler.Options{Queue: check.Mixed, MaxLost: neverLost, MaxAttempts: 1}
	part    = scheduler.NewKind[bool]("part").With(inMixed) // whose argument says that it adds another to its batch
	row     = scheduler.NewKind[int]("row").With(inMixed)
	poison  = scheduler.NewKind[int]("poison").With(inMixed)
)

func (n *Node) setUpMixed(ctx context.Context) {
	q := n.jobs.Queue(check.Mixed)
	keep := scheduler.Retention{Count: 200}
	insist(ctx, func() error {
		return q.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: keep, KeepFailed: keep, Dedup: time.Second})
	})
	insist(ctx, func() error { return q.Tenant("small").Configure(ctx, scheduler.TenantConfig{Concurrency: 1}) })
	insist(ctx, func() error { return q.Tenant("slow").Configure(ctx, scheduler.TenantConfig{Rate: 20, Weight: 2}) })
	insist(ctx, func() error { return q.Tenant(check.PausedTenant).Pause(ctx) })

	keyed := n.hook("lasting-keyed")
	keyed.Parallel = 4
	keyed.OrderedByKey = true
	many := n.hook("lasting-many")
	many.Parallel = 2
	many.OrderedByKey = true
	many.CallEvents = 5
	rewound := n.hook(check.Rewound)
	rewound.Parallel = 4
	n.putHooks(ctx, keyed, many, rewound, n.hook(check.Dead))
}

func (n *Node) handleMixed() {
	_ = workflow.Handle(n.jobs, talk, listen)
	_ = scheduler.Handle(n.jobs, part, n.part)
	_ = scheduler.HandleResult(n.jobs, bulky, echo)
	_ = scheduler.Handle(n.jobs, poison, func(context.Context, *scheduler.Attempt, int) error { panic("on purpose") })
	chunks := scheduler.ChunkConfig{Size: 3, Wait: 50 * time.Millisecond}
	_ = scheduler.HandleChunks(n.jobs, row, chunks, func(_ context.Context, rows []*scheduler.ChunkJob[int]) error {
		if len(rows) > 1 {
			rows[0].Fail(errors.New("failing on purpose"))
		}
		return nil
	})
}

func (n *Node) part(ctx context.Context, job *scheduler.Attempt, spawns bool) error {
	backoff.Sleep(ctx, rand.N(40*time.Millisecond))
	if spawns {
		job.OnSuccess(n.jobs.EnqueueWrite(part.Job(false).With(scheduler.Options{Batch: job.Batch()})))
	}
	return nil
}

// runBatch leaves a batch to time out, if it cannot close it.
func (n *Node) runBatch(ctx context.Context) {
	batch := n.jobs.Queue(check.Mixed).Batch(n.name())
	then := part.Job(false).With(scheduler.Options{ID: batch.Name() + check.Then})
	if batch.Open(ctx, scheduler.BatchOptions{Then: &then, OpenFor: 5 * time.Second}) != nil {
		return
	}
	members := make([]scheduler.Job, n.random.IntN(5))
	for i := range members {
		members[i] = pick(n, part.Job(false), part.Job(true), part.Job(true), row.Job(0)).With(scheduler.Options{Batch: batch.Name()})
	}
	_, _ = n.jobs.EnqueueMany(ctx, members)
	_ = batch.Close(ctx, scheduler.BatchOptions{})
	backoff.Sleep(ctx, n.upTo(200*time.Millisecond))
	_, _ = n.jobs.Enqueue(ctx, part.Job(false).With(scheduler.Options{Batch: batch.Name()})) // too late, if it has closed
}

func (n *Node) enqueueMixed(ctx context.Context) {
	jobs := make([]scheduler.Job, 3)
	for i := range jobs {
		jobs[i] = pick(n, part.Job(false), part.Job(false), row.Job(0), poison.Job(0)).With(scheduler.Options{
			ID:           n.name(),
			Tenant:       pick(n, "small", "small", "slow", "other", check.PausedTenant),
			ExpiresAfter: pick(n, 0, 0, 30*time.Millisecond),
		})
	}
	if n.random.IntN(8) == 0 {
		jobs[0].Kind = check.Unhandled
	}
	receipts, err := n.jobs.EnqueueMany(ctx, jobs)
	for _, r := range receipts {
		n.told(check.Enqueued, jobKey(check.Mixed, r.ID), 0, duplicate(r.Outcome, err))
	}
}

// claim enqueues jobs that are unique or debounced, faster than they run.
func (n *Node) claim(ctx context.Context) {
	o := pick(n, scheduler.Options{UniqueKey: "u"}, scheduler.Options{Debounce: 50 * time.Millisecond, DebounceKey: "d"})
	for range 3 {
		_, _ = n.jobs.Enqueue(ctx, part.Job(false).With(o))
	}
}

// rewind sends a webhook's last few events again.
func (n *Node) rewind(ctx context.Context) {
	ref := n.hooks.Webhook(check.Rewound)
	status, err := ref.Status(ctx)
	switch {
	case err != nil || status.Cursor < 4:
	case n.random.IntN(2) == 0:
		_ = ref.Replay(ctx, status.Cursor-3, status.Cursor)
	default:
		_ = ref.Seek(ctx, webhook.Position{Number: status.Cursor - 3})
	}
}
