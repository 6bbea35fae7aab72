package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// load makes one call after another until the calm. Errors that it does not report
// are to be expected, and prove nothing.
func (n *Node) load(ctx context.Context) error {
	calls := []func(context.Context){
		n.enqueue, n.enqueue, n.enqueue, n.enqueue, n.publish, n.publish, n.createAndDelete, n.createAndDelete,
		n.flood, n.count, n.own, n.editSchedule, n.churnWebhook, n.toggle,
		n.startOrder, n.startOrder, n.retryOrder, n.retryOrder, n.deploy, n.runBatch, n.enqueueMixed, n.claim, n.rewind, n.ask, n.ask,
		n.operate, n.operate, n.operate,
	}
	if n.Blobs != "" {
		calls = append(calls, n.enqueueBulky)
	}
	if n.Database != nil {
		calls = append(calls, n.cancelOrRetryOld, n.cancelOrRetryOld)
	}
	if n.Outbox != nil {
		calls = append(calls, n.transact, n.transact, n.transact, n.transactSlowly)
	}
	for !n.calm.Load() && backoff.Sleep(ctx, n.upTo(n.Pause)) {
		// Short deadlines make unknown outcomes.
		patience := []time.Duration{n.upTo(20 * time.Millisecond), time.Second, 5 * time.Second, 5 * time.Second}[n.random.IntN(4)]
		ctx, cancel := context.WithTimeout(ctx, patience)
		calls[n.random.IntN(len(calls))](ctx)
		cancel()
	}
	if n.slow != nil {
		n.transactSlowly(ctx)
	}
	n.handle()
	n.deployRelease(original) // under which no run is blocked
	if ctx.Err() == nil {
		insist(ctx, func() error { return n.hooks.Webhook("lasting-paused").Resume(ctx) })
		n.report(check.Report{Kind: check.Calmed})
	}
	return nil
}

func (n *Node) upTo(d time.Duration) time.Duration { return time.Duration(n.random.Int64N(int64(d))) }

func pick[T any](n *Node, choices ...T) T { return choices[n.random.IntN(len(choices))] }

// told reports what a caller would conclude from an error alone.
func (n *Node) told(kind check.Kind, key string, revision int64, err error) {
	r := check.Report{Kind: kind, Name: key, Told: check.Applied, Numbers: []int64{revision}}
	if err != nil {
		r.Told = check.NotApplied
		r.Error = err.Error()
		if errors.Is(err, store.ErrUnknown) {
			r.Told = check.Unknown
		}
	}
	n.report(r)
}

// duplicate is an error for an outcome which says that a new id was taken.
func duplicate(outcome store.Outcome, err error) error {
	if outcome == store.Duplicate {
		return store.ErrExists
	}
	return err
}

func (n *Node) enqueue(ctx context.Context) {
	o := scheduler.Options{
		Queue: pick(n, queues...),
		ID:    n.name(),
		Key:   pick(n, "", "", "", "a", "b", "c"),
		After: pick(n, 0, 0, time.Second),
	}
	receipt, err := n.jobs.Enqueue(ctx, pay.Job(n.random.IntN(200)).With(o))
	key := jobKey(o.Queue, o.ID)
	n.told(check.Enqueued, key, 0, duplicate(receipt.Outcome, err))
	if n.random.IntN(5) != 0 {
		return
	}
	backoff.Sleep(ctx, n.upTo(100*time.Millisecond))
	n.report(check.Report{Kind: check.Cancels, Name: key})
	_ = receipt.Cancel(ctx)
	if n.random.IntN(2) == 0 {
		backoff.Sleep(ctx, n.upTo(200*time.Millisecond))
		n.report(check.Report{Kind: check.Retries, Name: key})
		_ = receipt.Retry(ctx)
	}
}

// cancelOrRetryOld cancels a job in a queue that keeps few of those, and retries one that has probably left etcd since.
func (n *Node) cancelOrRetryOld(ctx context.Context) {
	receipt, err := n.jobs.Enqueue(ctx, pay.Job(1).With(scheduler.Options{Queue: unlimited, ID: n.name(), After: time.Second}))
	if err == nil {
		n.report(check.Report{Kind: check.Cancels, Name: jobKey(unlimited, receipt.ID)})
		_ = receipt.Cancel(ctx)
		n.old = append(n.old, receipt.JobRef)
	}
	if len(n.old) > 3 {
		n.report(check.Report{Kind: check.Retries, Name: jobKey(unlimited, n.old[0].ID)})
		_ = n.old[0].Retry(ctx)
		n.old = n.old[1:]
	}
}

// flood enqueues jobs that are short enough to be assigned ahead.
func (n *Node) flood(ctx context.Context) {
	jobs := make([]scheduler.Job, pick(n, 1, 1, 80))
	for i := range jobs {
		jobs[i] = tick.Job(pick(n, 0, 0, 0, 2)).With(scheduler.Options{Queue: unlimited, ID: n.name()})
	}
	receipts, err := n.jobs.EnqueueMany(ctx, jobs)
	for _, r := range receipts {
		n.told(check.Enqueued, jobKey(unlimited, r.ID), 0, duplicate(r.Outcome, err))
	}
}

// publish comes in bursts, so that leaders change while there is a backlog.
func (n *Node) publish(ctx context.Context) {
	events := make([]webhook.Event, pick(n, 1, 1, 2, 8))
	for i := range events {
		events[i] = event(n.name())
		events[i].OrderingKey = pick(n, "", "a", "a", "b", "c")
	}
	receipts, err := n.hooks.PublishMany(ctx, events)
	for _, r := range receipts {
		n.told(check.Published, "events/"+check.Topic+"/payloads/"+r.ID, 0, duplicate(r.Outcome, err))
	}
}

// createAndDelete gives a late copy of the create something to bring back.
func (n *Node) createAndDelete(ctx context.Context) {
	scratch := store.NewCollection[int](n.st, "scratch")
	name := n.name()
	revision, err := n.st.Commit(ctx, scratch.Create(name, 0))
	n.told(check.Created, "records/scratch/"+name, revision, err)
	if record, err := scratch.Get(ctx, name); err == nil {
		_, _ = n.st.Commit(ctx, scratch.Delete(record))
	}
}

func (n *Node) count(ctx context.Context) {
	counters := store.NewCollection[int64](n.st, "counters")
	for _, edit := range []bool{true, false} {
		if status, err := store.NewStatuses[int64](counters).Get(ctx, "shared"); err == nil && status.Fresh {
			n.report(check.Report{Kind: check.ReadFresh, Numbers: []int64{status.Record.Value, status.Value}})
		}
		if edit {
			_, _ = counters.Modify(ctx, "shared", func(value *int64) error { *value++; return nil })
		}
	}
}

// own is a controller that carries on after its record has been deleted.
func (n *Node) own(ctx context.Context) {
	owners := store.NewCollection[int](n.st, "owners")
	name := fmt.Sprint(n.random.IntN(3))
	_, _ = n.st.Commit(ctx, owners.Create(name, 0))
	owner, err := owners.Get(ctx, name)
	if err != nil {
		return
	}
	for i := range 2 {
		if term, err := election.Bound(owner.AsOwner(), fmt.Sprint("controller-", i)).Try(ctx); err == nil {
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
				defer cancel()
				_ = term.Resign(ctx)
			}()
		}
		_, _ = n.st.Commit(ctx, store.Owned[int](owner.AsOwner(), "children").Create(n.name(), 0))
		_, _ = n.st.Commit(ctx, owners.Delete(owner))
	}
}

func (n *Node) editSchedule(ctx context.Context) {
	name := pick(n, "edited-1", "edited-2")
	ref := n.jobs.Queue("east").Schedule(name)
	put := func(ctx context.Context) error {
		return n.jobs.PutSchedule(ctx, scheduler.Schedule{
			Name:    name,
			Cron:    pick(n, "* * * * * *", "*/2 * * * * *", "@every 1s"),
			Job:     tick.Job(n.random.IntN(1200)),
			Jitter:  pick(n, 0, time.Second),
			Missed:  pick(n, scheduler.MissedLatest, scheduler.MissedSkip),
			Overlap: pick(n, scheduler.OverlapSkip, scheduler.OverlapAllow, scheduler.OverlapReplace),
		})
	}
	_ = pick(n, put, put, ref.Resume, ref.Resume, ref.Pause, ref.Delete)(ctx)
}

// churnWebhook gives each incarnation a URL of its own.
func (n *Node) churnWebhook(ctx context.Context) {
	spec := n.hook(pick(n, "brief-1", "brief-2"))
	spec.URL += "/" + n.name()
	ref := n.hooks.Webhook(spec.Name)
	if _, err := n.hooks.Create(ctx, spec); err != nil || n.random.IntN(3) == 0 {
		_ = pick(n, ref.Delete, ref.Delete, ref.Pause, ref.Resume)(ctx)
	}
}

func (n *Node) toggle(ctx context.Context) {
	ref := n.hooks.Webhook("lasting-paused")
	_ = pick(n, ref.Pause, ref.Resume, ref.Resume)(ctx)
	if n.random.IntN(4) == 0 {
		scheduler.Unhandle(n.jobs, pay)
	} else {
		n.handle()
	}
}
