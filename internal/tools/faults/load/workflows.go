package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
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
	n.orders = append(n.orders[max(len(n.orders)-ordersKept, 0):], id)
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

// ordersKept is how many of its earlier runs a node may come back to.
const ordersKept = 5

// retryOrder retries one of the node's last runs, as a person would. Many have no outcome yet, and refuse.
func (n *Node) retryOrder(ctx context.Context) {
	if len(n.orders) == 0 {
		return
	}
	id := pick(n, n.orders...)
	n.report(check.Report{Kind: check.Retries, Name: jobKey(check.Mixed, id)})
	_ = workflow.Retry(ctx, n.jobs.Queue(check.Mixed).Job(id), pick(n, "", "", check.FirstStep, "children", "ship"))
}

// A release is a variant of the workflow's code.
type release int

const (
	original release = iota
	// withFraudCheck has a step in front of the undo, so a run that began without that step cannot reach the undo.
	withFraudCheck
	// withoutRest has dropped a step.
	withoutRest
)

// deploy replaces the node's code, under whatever runs there are.
func (n *Node) deploy(context.Context) {
	n.deployRelease(pick(n, original, original, withFraudCheck, withoutRest))
}

func (n *Node) deployRelease(code release) {
	workflow.Unhandle(n.jobs, order)
	_ = workflow.Handle(n.jobs, order, func(ctx context.Context, run *workflow.Run, fails bool) (int, error) {
		return 0, n.order(ctx, run, code, fails)
	})
}

// order has a step of every kind. The ids of its children start with its own, and a plus.
func (n *Node) order(ctx context.Context, run *workflow.Run, code release, fails bool) error {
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
	if code == withFraudCheck {
		isHonest := func(context.Context, *workflow.Step) (bool, error) { return true, nil }
		if _, err := workflow.Do(ctx, run, check.FraudCheck, isHonest); err != nil {
			return err
		}
	}
	run.Undo(ctx, check.Undo, n.effect(run, check.Undo), stepOptions)
	for _, step := range []func() error{
		func() error { return run.Do(ctx, check.FirstStep, n.effect(run, check.FirstStep), stepOptions) },
		func() error { return receive("first") },
		func() error {
			run.UndoJob(ctx, "recall", part.Job(false))
			_, err := workflow.Call[struct{}](ctx, run, "child", child("only"))
			return err
		},
		func() error { return receive("second") },
		func() error {
			if code == withoutRest {
				return nil
			}
			return run.Sleep(ctx, "rest", 50*time.Millisecond)
		},
		func() error {
			_, err := workflow.CallBatch(ctx, run, "children", []scheduler.Job{child("1"), child("2")})
			return err
		},
		func() error { return run.Do(ctx, "ship", n.effect(run, "ship"), stepOptions) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if fails {
		return errors.New("failing on purpose")
	}
	return nil
}

// effect is a step that stages a record named "run:step:token". Like pay, it ignores its context.
func (n *Node) effect(run *workflow.Run, name string) func(context.Context, *workflow.Step) error {
	return func(ctx context.Context, step *workflow.Step) error {
		n.report(check.Report{Kind: check.Steps, Name: check.StepKey(run.ID(), name), ID: step.ID(), Numbers: []int64{step.Token()}})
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
