package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var (
	order    = workflow.New[bool, int]("order") // whose argument says that it fails in the end
	approval = workflow.NewSignal[string]("approval")

	stepOptions = workflow.StepOptions{MaxAttempts: 1000, Backoff: 20 * time.Millisecond, MaxBackoff: 100 * time.Millisecond}
)

// startOrder starts a run, and may send it signals or cancel it, at about the times when it waits.
func (n *Node) startOrder(ctx context.Context) {
	id := n.name()
	o := scheduler.Options{Queue: check.Mixed, ID: id, MaxLost: neverLost, ExpiresAfter: pick(n, 0, 0, 0, 300*time.Millisecond)}
	receipt, err := n.jobs.Enqueue(ctx, order.Job(pick(n, false, false, true)).With(o))
	n.told(check.Enqueued, jobKey(check.Mixed, id), 0, duplicate(receipt.Outcome, err))
	for range n.random.IntN(4) {
		backoff.Sleep(ctx, n.upTo(200*time.Millisecond))
		name := n.name()
		revision, err := n.st.Commit(ctx, approval.SendWrite(receipt.JobRef, name), store.NewCollection[int](n.st, "signals").Create(name, 0))
		n.told(check.Created, "records/signals/"+name, revision, err)
	}
	if n.random.IntN(5) == 0 {
		n.report(check.Report{Kind: check.Cancels, Name: jobKey(check.Mixed, id)})
		_ = receipt.Cancel(ctx)
	}
}

// order has a step of every kind. The ids of its children start with its own, and a plus.
func (n *Node) order(ctx context.Context, run *workflow.Run, fails bool) (int, error) {
	child := func(name string) scheduler.Job {
		return part.Job(false).With(scheduler.Options{ID: run.ID() + "+" + name})
	}
	receive := func(name string) error {
		_, err := approval.Receive(ctx, run, name, 200*time.Millisecond)
		if errors.Is(err, workflow.ErrTimeout) {
			return nil
		}
		return err
	}
	run.Undo(ctx, check.Undo, n.effect(run, check.Undo), stepOptions)
	for _, step := range []func() error{
		func() error { return run.Do(ctx, check.FirstStep, n.effect(run, check.FirstStep), stepOptions) },
		func() error { return receive("first") },
		func() error {
			_, err := workflow.Call[struct{}](ctx, run, "child", child("only"))
			return err
		},
		func() error { return receive("second") },
		func() error { return run.Sleep(ctx, "rest", 50*time.Millisecond) },
		func() error {
			_, err := workflow.CallBatch(ctx, run, "children", []scheduler.Job{child("1"), child("2")})
			return err
		},
		func() error { return run.Do(ctx, "ship", n.effect(run, "ship"), stepOptions) },
	} {
		if err := step(); err != nil {
			return 0, err
		}
	}
	if fails {
		return 0, errors.New("failing on purpose")
	}
	return 0, nil
}

// effect is a step that stages a record named "run:step:token". Like pay, it ignores its context.
func (n *Node) effect(run *workflow.Run, name string) func(context.Context, *workflow.Step) error {
	return func(ctx context.Context, step *workflow.Step) error {
		n.report(check.Report{Kind: check.Steps, Name: check.StepKey(run.ID(), name), Numbers: []int64{step.Token()}})
		time.Sleep(rand.N(80 * time.Millisecond))
		step.OnSuccess(store.NewCollection[int](n.st, "effects").Create(fmt.Sprintf("%s:%s:%d", run.ID(), name, step.Token()), 0))
		switch chance := rand.IntN(16); {
		case chance < 2:
			return errors.New("failing on purpose")
		case chance < 5 && name != check.Undo:
			// The step's commit then races the news of the cancel, so that only its fence stops it.
			n.report(check.Report{Kind: check.Cancels, Name: jobKey(check.Mixed, run.ID())})
			_ = n.jobs.Queue(check.Mixed).Job(run.ID()).Cancel(ctx)
		}
		return nil
	}
}
