package workflow_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// blocked waits until the run is blocked, and returns why.
func (n *node) blocked(job scheduler.JobRef) (why string) {
	n.t.Helper()
	Until(n.t, "the run is blocked", func() bool {
		info := Must(job.Get(n.ctx))(n.t)
		require.False(n.t, info.State.Final(), "%+v", info)
		why = info.Blocked
		return why != "" && info.State == scheduler.Waiting
	})
	return why
}

// withFraudCheck puts a step that has a result in front of the usual ones.
func (n *node) withFraudCheck(verdict error, steps ...string) {
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		ok, err := workflow.Do(ctx, r, "fraud-check", func(context.Context, step) (bool, error) { return false, verdict }, once)
		if err != nil || !ok {
			return 0, cmp.Or(err, errors.New("fraud"))
		}
		return 0, n.do(ctx, r, steps...)
	})
}

func TestADeployThatHidesAnUndoBlocksTheRunUntilTheRollback(t *testing.T) {
	for name, c := range map[string]struct {
		verdict error
		outcome scheduler.State
		why     string
	}{
		"cancelled":        {outcome: scheduler.Cancelled, why: `first needs the result of step "fraud-check"`},
		"the check is no":  {outcome: scheduler.Failed, why: "first fails with: fraud"},
		"the check errors": {outcome: scheduler.Failed, verdict: errBad, why: `first fails with: step "fraud-check": bad`},
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			steps := []string{"undo refund", "charge", "undo release", "wait"}
			n.deploySteps(steps...)
			job := n.start(options{})
			n.parked(job, "wait")
			require.Equal(t, []string{"undo release", "undo refund"}, Must(workflow.Get(n.ctx, job))(t).Undos)

			n.withFraudCheck(c.verdict, steps...)
			if c.outcome == scheduler.Cancelled {
				require.NoError(t, job.Cancel(n.ctx))
			} else {
				require.NoError(t, poke.Send(n.ctx, job, 0))
			}
			why := n.blocked(job)
			require.Contains(t, why, `it owes undo "undo release"`)
			require.Contains(t, why, c.why)
			require.Contains(t, Must(job.Why(n.ctx))(t).Reason, "rollback")
			require.Equal(t, 1, Must(n.Statuses(n.ctx))(t)[0].Blocked)
			require.ErrorIs(t, job.Delete(n.ctx), scheduler.ErrState)
			n.requireRan("charge")

			n.deploySteps(steps...) // the clock stands still, so only this can wake the run
			require.Empty(t, n.outcome(job, c.outcome).Blocked)
			n.requireRan("undo release", "undo refund")
		})
	}
}

func TestANewStepWithoutAResultHidesNoUndoEvenIfItFails(t *testing.T) {
	n := single(t)
	n.deploySteps("undo refund", "charge", "wait")
	job := n.start(options{})
	n.parked(job, "wait")
	n.deploySteps("fail check", "undo refund", "charge", "wait")
	require.NoError(t, poke.Send(n.ctx, job, 0))
	n.outcome(job, scheduler.Failed)
	n.requireRan("charge", "fail check", "undo refund")
}

func TestAnUndoIsNeverMadeFromAnInventedResult(t *testing.T) {
	n := single(t)
	n.deploySteps("undo refund", "charge", "wait")
	job := n.start(options{})
	n.parked(job, "wait")
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		account, err := workflow.Do(ctx, r, "look up", func(context.Context, step) (string, error) { return "acme", nil })
		if err != nil {
			return 0, err
		}
		r.Undo(ctx, "undo refund", n.logged("refund "+account, nil))
		return 0, n.do(ctx, r, "charge", "wait")
	})
	require.NoError(t, job.Cancel(n.ctx))
	n.blocked(job)
	n.requireRan("charge")
}

func TestAnUndoIsRecordedBeforeItsStepIsCalled(t *testing.T) {
	n := single(t)
	charging := make(chan struct{})
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "undo refund", n.logged("undo refund", nil))
		return 0, r.Do(ctx, "charge", func(ctx context.Context, _ step) error {
			close(charging)
			<-ctx.Done()
			return nil
		})
	})
	job := n.start(options{})
	Receive(t, charging)
	require.Equal(t, scheduler.Running, stepOf(Must(workflow.Get(n.ctx, job))(t), "charge").State)
	n.deploySteps("charge")
	require.NoError(t, job.Cancel(n.ctx))
	require.Contains(t, n.blocked(job), "dropped it")
}

func TestNoDeployHidesAnUndoThatIsAJob(t *testing.T) {
	n := single(t)
	refunds := make(chan int, 1)
	require.NoError(t, scheduler.Handle(n.Scheduler, plain, func(_ context.Context, _ *scheduler.Attempt, cents int) error {
		refunds <- cents
		return nil
	}))
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "undo first", n.logged("undo first", nil))
		r.UndoJob(ctx, "refund", plain.Job(42).With(options{Timeout: time.Hour}))
		return 0, n.do(ctx, r, "charge", "wait")
	})
	job := n.start(options{})
	n.parked(job, "wait")

	// Not even the arguments decode any more.
	workflow.Unhandle(n.Scheduler, flow)
	require.NoError(t, workflow.Handle(n.Scheduler, workflow.New[string, int](flow.Name()), func(context.Context, run, string) (int, error) { return 0, nil }))
	require.NoError(t, job.Cancel(n.ctx))
	require.Equal(t, 42, Receive(t, refunds))
	require.Contains(t, n.blocked(job), "the arguments do not decode")
	refund := stepOf(Must(workflow.Get(n.ctx, job))(t), "refund")
	require.Equal(t, scheduler.Succeeded, refund.State)
	require.Equal(t, time.Hour, Must(n.Queue("").Job(refund.Child).Get(n.ctx))(t).Timeout)
}

func TestAnUndoJobThatCouldBeLostIsRefused(t *testing.T) {
	n := single(t)
	for why, job := range map[string]scheduler.Job{
		"has an ID":   plain.Job(0).With(options{ID: "refund"}),
		"expires":     plain.Job(0).With(options{ExpiresAfter: time.Hour}),
		"unique":      plain.Job(0).With(options{UniqueKey: "u"}),
		"never start": plain.Job(0).With(options{Key: "acct"}),
		"too large":   scheduler.NewKind[string]("big").Job(strings.Repeat("x", 70<<10)),
	} {
		n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
			r.UndoJob(ctx, "refund", job)
			return 0, n.do(ctx, r, "charge")
		})
		require.Contains(t, lastError(n.outcome(n.start(options{Key: "acct"}), scheduler.Failed)), why)
		n.requireRan()
	}
}

func TestARunRemembersItsVersion(t *testing.T) {
	n := single(t)
	deploy := func(version int) {
		workflow.Unhandle(n.Scheduler, flow)
		require.NoError(t, workflow.Handle(n.Scheduler, flow.WithVersion(version), func(ctx context.Context, r run, _ int) (int, error) {
			return r.Version(), n.do(ctx, r, "wait")
		}))
	}
	deploy(1)
	old := n.start(options{})
	n.parked(old, "wait")
	deploy(2)
	young := n.start(options{})
	n.parked(young, "wait")
	require.NoError(t, poke.Send(n.ctx, old, 0))
	require.Equal(t, 1, Must(flow.Wait(n.ctx, old))(t))

	deploy(1)
	require.NoError(t, poke.Send(n.ctx, young, 0))
	require.Contains(t, n.blocked(young), "began under version 2")
	deploy(3)
	require.Equal(t, 2, Must(flow.Wait(n.ctx, young))(t))
	require.Equal(t, 2, n.outcome(young, scheduler.Succeeded).Version)
}

// deployTyped deploys a workflow that records the value, waits, and then returns the JSON of what it was given back.
func deployTyped[T any](n *node, value T) {
	workflow.Unhandle(n.Scheduler, flow)
	require.NoError(n.t, workflow.Handle(n.Scheduler, workflow.New[int, T](flow.Name()), func(ctx context.Context, r run, _ int) (T, error) {
		got, err := workflow.Do(ctx, r, "charge", func(context.Context, step) (T, error) { return value, nil })
		if err != nil {
			return got, err
		}
		return got, n.do(ctx, r, "wait")
	}))
}

func TestARenamedFieldFailsTheAttemptAndAnAddedOrDroppedOneDoesNot(t *testing.T) {
	type line struct{ Cents int }
	type charge struct {
		Cents int
		Note  string `json:"note,omitempty"`
		Lines []line
	}
	for name, c := range map[string]struct {
		deploy  func(*node)
		renamed string
	}{
		"added": {deploy: func(n *node) {
			deployTyped(n, struct {
				charge
				Tax int
			}{})
		}},
		"dropped": {deploy: func(n *node) { deployTyped(n, struct{ Note string }{}) }},
		"renamed": {renamed: `"cents"`, deploy: func(n *node) {
			deployTyped(n, struct {
				Amount int `json:",omitempty"`
				Lines  []line
			}{})
		}},
		"renamed within": {renamed: `"lines/*/cents"`, deploy: func(n *node) {
			deployTyped(n, struct {
				Cents int
				Lines []*struct{ Amount int }
			}{})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			deployTyped(n, charge{Cents: 42, Lines: []line{{Cents: 42}}})
			job := n.start(options{})
			n.parked(job, "wait")
			c.deploy(n)
			require.NoError(t, poke.Send(n.ctx, job, 0))
			if c.renamed != "" {
				require.Contains(t, n.failedAttempt(job), c.renamed)
				deployTyped(n, charge{})
				require.NoError(t, job.Retry(n.ctx))
			}
			n.outcome(job, scheduler.Succeeded)
		})
	}
}

// failedAttempt waits until the run backs off, and returns why.
func (n *node) failedAttempt(job scheduler.JobRef) string {
	n.t.Helper()
	var info workflow.Info
	Until(n.t, "an attempt has failed", func() bool {
		info = Must(workflow.Get(n.ctx, job))(n.t)
		require.False(n.t, info.State.Final(), "%+v", info)
		return info.Failures > 0 && info.State == scheduler.Scheduled
	})
	return lastError(info)
}

func TestARenamedFieldOfTheArgumentsOrOfASignalFailsTheAttempt(t *testing.T) {
	type before struct{ Cents, Unsent int }
	type after struct{ Amount, Unsent int }
	sent := json.RawMessage(`{"cents":42,"unknown":1}`) // which fits neither, and that is no rename
	for name, deploy := range map[string]func(*node){"arguments": deployReader[after, before], "signal": deployReader[before, after]} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			deployReader[before, before](n)
			job := Must(n.Enqueue(n.ctx, scheduler.Job{Kind: flow.Name(), Args: sent}))(t).JobRef
			require.NoError(t, workflow.NewSignal[json.RawMessage]("paid").Send(n.ctx, job, sent))
			n.parked(job, "wait")
			deploy(n)
			require.NoError(t, poke.Send(n.ctx, job, 0))
			require.Contains(t, n.failedAttempt(job), `its field "cents" has a value, and the type now has "amount"`)
		})
	}
}

func deployReader[A, S any](n *node) {
	workflow.Unhandle(n.Scheduler, flow)
	require.NoError(n.t, workflow.Handle(n.Scheduler, workflow.New[A, int](flow.Name()), func(ctx context.Context, r run, _ A) (int, error) {
		if _, err := workflow.NewSignal[S]("paid").Receive(ctx, r, "payment", 0); err != nil {
			return 0, err
		}
		return 0, n.do(ctx, r, "wait")
	}))
}

func TestALargeNumberInAnInterfaceKeepsItsDigits(t *testing.T) {
	n := single(t)
	value := map[string]any{"id": int64(9007199254740993), "small": 7}
	echo := workflow.New[map[string]any, []any]("echo")
	require.NoError(t, workflow.Handle(n.Scheduler, echo, func(ctx context.Context, r run, args map[string]any) ([]any, error) {
		got, err := workflow.Do(ctx, r, "a", func(context.Context, step) (map[string]any, error) { return value, nil })
		return []any{args["id"], got["id"], got["small"]}, err
	}))
	job := Must(n.Enqueue(n.ctx, echo.Job(value)))(t).JobRef
	require.Equal(t, []any{json.Number("9007199254740993"), json.Number("9007199254740993"), 7.0}, Must(echo.Wait(n.ctx, job))(t))
}

func TestARenamedFieldOfAnUndoJobFailsItsAttempt(t *testing.T) {
	n := single(t)
	type (
		before struct{ Cents int }
		after  struct{ Amount int }
	)
	require.NoError(t, scheduler.Handle(n.Scheduler, scheduler.NewKind[after]("refund"), func(context.Context, *scheduler.Attempt, after) error {
		t.Error("it has refunded nothing")
		return nil
	}))
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.UndoJob(ctx, "refund", scheduler.NewKind[before]("refund").Job(before{Cents: 5}).With(options{MaxAttempts: 1}))
		return 0, n.do(ctx, r, "charge", "fail")
	})
	info := n.outcome(n.start(options{}), scheduler.Failed)
	require.Equal(t, []string{"refund"}, info.Undos)
	require.Contains(t, stepOf(info, "refund").Error, `its field "cents" has a value`)
}
