package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// unlimited is a queue without limits, whose jobs can be assigned ahead of a free slot or as they are enqueued.
const unlimited = "west"

var (
	queues = []string{"east", unlimited}
	pay    = scheduler.NewKind[int]("pay").With(scheduler.Options{MaxAttempts: 3, Backoff: 100 * time.Millisecond, MaxLost: 4})
	tick   = scheduler.NewKind[int]("tick").With(scheduler.Options{Queue: "east", MaxLost: 4})
)

func (n *Node) hook(name string) webhook.Spec {
	return webhook.Spec{
		Name:       name,
		Topic:      check.Topic,
		URL:        n.Receiver + "/" + name,
		Secret:     check.Secret,
		Timeout:    2 * time.Second,
		Backoff:    50 * time.Millisecond,
		MaxBackoff: time.Second,
		Window:     8,
	}
}

// setUp is what each process of a service would do at its start.
func (n *Node) setUp(ctx context.Context) {
	create := func(collection, name string) {
		insist(ctx, func() error {
			_, err := n.st.Commit(ctx, store.NewCollection[int](n.st, collection).Create(name, 0))
			return err
		})
	}
	create("hello", n.Process)
	create("counters", "shared")
	keep := scheduler.Retention{Count: 100}
	for _, q := range queues {
		config := scheduler.QueueConfig{KeepSucceeded: keep, KeepFailed: keep, Dedup: time.Second}
		if n.Database != nil {
			config.KeepCancelled.Count = 1
		}
		if q != unlimited {
			config.Concurrency = 8
		}
		insist(ctx, func() error { return n.jobs.Queue(q).Configure(ctx, config) })
	}
	insist(ctx, func() error {
		return n.hooks.Topic(check.Topic).Configure(ctx, webhook.TopicConfig{Retention: 3 * time.Second, MaxEvents: check.MaxEvents, Dedup: 5 * time.Second})
	})
	wide := n.hook("lasting-wide")
	picky := n.hook("lasting-picky")
	wide.Parallel = 4
	picky.MaxAttempts = 2
	picky.MaxBacklog = 200
	n.putHooks(ctx, n.hook("lasting-ordered"), n.hook("lasting-paused"), wide, picky)
	n.setUpMixed(ctx)
	n.setUpDesk(ctx)
	insist(ctx, func() error {
		return n.jobs.PutSchedule(ctx, scheduler.Schedule{
			Name:      check.Steady,
			Cron:      "@every 1s",
			Job:       tick.Job(0),
			Missed:    scheduler.MissedAll,
			MaxMissed: 10_000,
			Overlap:   scheduler.OverlapAllow,
		})
	})
	n.handle()
}

func (n *Node) putHooks(ctx context.Context, specs ...webhook.Spec) {
	for _, spec := range specs {
		insist(ctx, func() error {
			_, err := n.hooks.Put(ctx, spec)
			return err
		})
	}
}

// handle adds whichever handlers are missing.
func (n *Node) handle() {
	n.handleMixed()
	_ = scheduler.Handle(n.jobs, pay, n.pay)
	_ = scheduler.Handle(n.jobs, tick, func(ctx context.Context, _ *scheduler.Attempt, millis int) error {
		backoff.Sleep(ctx, time.Duration(millis)*time.Millisecond)
		return nil
	})
}

// pay ignores its context, as a paused process does, so that only fences stop it.
func (n *Node) pay(ctx context.Context, job *scheduler.Attempt, millis int) error {
	n.report(check.Report{Kind: check.Handles, Name: jobKey(job.Queue(), job.ID()), Numbers: []int64{job.Token()}})
	name := fmt.Sprintf("%s:%s:%d", job.Queue(), job.ID(), job.Token())
	time.Sleep(time.Duration(millis) * time.Millisecond)
	if millis%2 == 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = job.Commit(ctx, store.NewCollection[int](n.st, "marks").Create(name, 0)) // the history shows it
	}
	job.OnSuccess(store.NewCollection[int](n.st, "ledger").Create(name, 0), n.hooks.PublishWrite(event(name)))
	if rand.IntN(8) == 0 {
		return errors.New("failing on purpose")
	}
	return nil
}

func jobKey(queue, id string) string { return "queues/" + queue + "/jobs/" + id }

func event(id string) webhook.Event {
	return webhook.Event{Topic: check.Topic, Type: "x", ID: id, Payload: []byte(id)}
}

// lead takes part in plain elections. Each leader writes until its term is over, and
// then once more.
func (n *Node) lead(ctx context.Context) error {
	beats := store.NewCollection[int](n.st, "beats")
	counters := store.NewCollection[int64](n.st, "counters")
	beat := func(ctx context.Context, term *election.Term) error {
		for over := false; !over; {
			over = !backoff.Sleep(ctx, 400*time.Millisecond) || rand.IntN(20) == 0
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			writes := []store.Write{beats.Create(fmt.Sprintf("%s:%d:%s", term.Name(), term.Token(), n.name()), 0)}
			if counter, err := counters.Get(ctx, "shared"); err == nil {
				writes = append(writes, store.NewStatuses[int64](counters).Set(counter, counter.Value))
			}
			_, _ = term.Commit(ctx, writes...) // the history shows it
			cancel()
		}
		return ctx.Err()
	}
	group, err := election.NewGroup(n.st, "plain", election.GroupConfig{Grace: 10 * time.Second})
	if err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		return errors.Join(group.Add(election.New(n.st, "grouped"), election.Duty{Lead: beat}), group.Run(ctx))
	})
	parts.Go(func() error { return election.New(n.st, "alone").Lead(ctx, beat) })
	return parts.Wait()
}
