package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// The runs of a dump. Each has its id as its argument, and that chooses its path.
var (
	inRuns   = scheduler.Options{Queue: "runs"}
	shipment = workflow.New[string, string]("shipment").With(inRuns)
	parcel   = scheduler.NewKind[string]("parcel").With(inRuns)
	approved = workflow.NewSignal[string]("approved")
)

// A shipper is the code of those runs, before the dump or after it.
type shipper struct {
	after bool
	steps tally
}

func (s *shipper) step(run *workflow.Run, name string, err error) func(context.Context, *workflow.Step) error {
	return func(context.Context, *workflow.Step) error {
		s.steps.add(run.ID() + ": " + name)
		if s.after {
			return nil
		}
		return err
	}
}

func (s *shipper) ship(ctx context.Context, run *workflow.Run, path string) (string, error) {
	declined := scheduler.Permanent(errors.New("declined"))
	var refundErr error
	if path == "undoing" {
		refundErr = scheduler.RetryAfter(time.Hour, errors.New("the bank is closed"))
		if count(s.steps.list(), "undoing: refund") == 0 {
			refundErr = declined
		}
	}
	if path == "undoing" || path == "cancelled" {
		run.Undo(ctx, "refund", s.step(run, "refund", refundErr))
	}
	if err := run.Do(ctx, "charge", s.step(run, "charge", nil)); err != nil {
		return "", err
	}
	switch path {
	case "failed", "undoing":
		return "packed", run.Do(ctx, "pack", s.step(run, "pack", declined))
	case "backing off":
		return "packed", run.Do(ctx, "pack", s.step(run, "pack", scheduler.RetryAfter(time.Hour, errors.New("no boxes"))))
	case "sleeping":
		return "rested", run.Sleep(ctx, "rest", time.Hour)
	case "parent", "parent of a failure":
		return workflow.Call[string](ctx, run, "child", shipment.Job("child").With(scheduler.Options{ID: "child of " + path, Queue: "children"}))
	case "fan-out":
		batch, err := workflow.CallBatch(ctx, run, "parcels", []scheduler.Job{parcel.Job("a"), parcel.Job("b")})
		return fmt.Sprint(batch.Succeeded, " parcels"), err
	case "timed out":
		if _, err := approved.Receive(ctx, run, "early", time.Second); !errors.Is(err, workflow.ErrTimeout) {
			return "", err
		}
	case "renamed":
		if count(s.steps.list(), "renamed: old") > 0 {
			return "done", nil
		}
		if err := run.Do(ctx, "old", s.step(run, "old", nil)); err != nil {
			return "", err
		}
	}
	return approved.Receive(ctx, run, "approval", 0)
}

func count(list []string, item string) (n int) {
	for _, other := range list {
		if other == item {
			n++
		}
	}
	return n
}

func (s *shop) fillRuns(t *testing.T) {
	ctx, runs, children := Context(t), s.jobs.Queue("runs"), s.jobs.Queue("children")
	kept := scheduler.QueueConfig{KeepSucceeded: forever, KeepFailed: forever}
	require.NoError(t, errors.Join(runs.Configure(ctx, kept), children.Configure(ctx, kept), workflow.Handle(s.jobs, shipment, new(shipper).ship)))
	await := func(run scheduler.JobRef, state scheduler.State, steps int) {
		t.Helper()
		Until(t, fmt.Sprintf("run %q is %s with %d steps", run.ID, state, steps), func() bool {
			info, err := workflow.Get(ctx, run)
			return err == nil && info.State == state && len(info.Steps) == steps
		})
	}
	start := func(path string, state scheduler.State, steps int) scheduler.JobRef {
		run := s.enqueue(t, shipment.Job(path), scheduler.Options{ID: path, Tenant: "acme"})
		await(run, state, steps)
		return run
	}
	for _, path := range []string{"waiting", "signalled", "cancelled", "backing off", "sleeping", "parent", "parent of a failure", "fan-out"} {
		start(path, scheduler.Waiting, 2)
	}
	start("failed", scheduler.Failed, 2)

	timedOut := start("timed out", scheduler.Waiting, 2)
	s.clock.Advance(time.Second)
	await(timedOut, scheduler.Waiting, 3)

	renamed := start("renamed", scheduler.Waiting, 3)
	require.NoError(t, approved.Send(ctx, renamed, "yes"))
	await(renamed, scheduler.Succeeded, 3)

	undoing := start("undoing", scheduler.Failed, 3)
	require.NoError(t, undoing.Retry(ctx))
	await(undoing, scheduler.Waiting, 3)

	for _, path := range []string{"rewound", "to rewind"} {
		run := start(path, scheduler.Waiting, 2)
		require.NoError(t, approved.Send(ctx, run, "the first time"))
		await(run, scheduler.Succeeded, 2)
	}
	require.NoError(t, workflow.Retry(ctx, runs.Job("rewound"), "charge"))
	await(runs.Job("rewound"), scheduler.Waiting, 2)

	// What happens while the queue is paused is not acted on until after the dump.
	require.NoError(t, runs.Pause(ctx))
	await(children.Job("child of parent"), scheduler.Waiting, 2)
	await(children.Job("child of parent of a failure"), scheduler.Waiting, 2)
	require.NoError(t, errors.Join(
		approved.Send(ctx, runs.Job("signalled"), "before the dump"),
		approved.Send(ctx, children.Job("child of parent"), "by the child"),
		children.Job("child of parent of a failure").Cancel(ctx),
		runs.Job("cancelled").Cancel(ctx),
		workflow.Retry(ctx, runs.Job("to rewind"), "charge")))
	await(children.Job("child of parent"), scheduler.Succeeded, 2)
	await(children.Job("child of parent of a failure"), scheduler.Cancelled, 2)
}

func (s *shop) finishRuns(t *testing.T) {
	ctx, runs, code := Context(t), s.jobs.Queue("runs"), &shipper{after: true}
	require.True(t, Must(workflow.Get(ctx, runs.Job("renamed")))(t).Steps[1].Unused)
	require.NoError(t, errors.Join(
		workflow.Handle(s.jobs, shipment, code.ship),
		scheduler.Handle(s.jobs, parcel, func(context.Context, *scheduler.Attempt, string) error { return nil }),
		runs.Job("failed").Retry(ctx),
		runs.Resume(ctx)))
	for _, id := range []string{"waiting", "timed out", "rewound", "to rewind"} {
		require.NoError(t, approved.Send(ctx, runs.Job(id), "after the dump"))
	}
	stop := Run(t, s.jobs.Run)
	for id, result := range map[string]string{
		"waiting": "after the dump", "timed out": "after the dump", "rewound": "after the dump", "to rewind": "after the dump",
		"signalled": "before the dump", "parent": "by the child", "fan-out": "2 parcels",
		"backing off": "packed", "failed": "packed", "sleeping": "rested", "renamed": "done",
	} {
		require.Equal(t, result, Must(shipment.Wait(ctx, runs.Job(id)))(t), id)
	}
	for id, state := range map[string]scheduler.State{"cancelled": scheduler.Cancelled, "undoing": scheduler.Failed, "parent of a failure": scheduler.Failed} {
		require.Equal(t, state, Must(runs.Job(id).Wait(ctx))(t).State, id)
	}
	require.NoError(t, stop())
	require.ElementsMatch(t, []string{"backing off: pack", "failed: pack", "to rewind: charge", "cancelled: refund", "undoing: refund"}, code.steps.list())
}

// Format 2 stored only that a step came after some undo. In its dump, the run "cancelled" has yet to run its refund.
func TestARunOfFormat2IsBlockedRatherThanLoseAnUndo(t *testing.T) {
	t.Parallel()
	etcd, expire := load(t, string(Must(os.ReadFile("../../testdata/format-2.tsv"))(t)))
	expire()
	s := newShop(t, etcd, taken.Add(16*time.Hour))
	ctx, code := Context(t), &shipper{after: true}
	run := s.jobs.Queue("runs").Job("cancelled")
	require.ErrorIs(t, run.Delete(ctx), scheduler.ErrState)
	require.NoError(t, run.Queue().Resume(ctx))
	Run(t, s.jobs.Run)
	deploy := func(f workflow.Func[string, string]) {
		workflow.Unhandle(s.jobs, shipment)
		require.NoError(t, workflow.Handle(s.jobs, shipment, f))
	}
	awaitBlock := func(why string) {
		Until(t, "the run is blocked, since its code "+why, func() bool { return strings.Contains(Must(run.Get(ctx))(t).Blocked, why) })
	}

	deploy(func(ctx context.Context, run *workflow.Run, path string) (string, error) {
		if _, err := approved.Receive(ctx, run, "fraud check", 0); err != nil {
			return "", err
		}
		return code.ship(ctx, run, path)
	})
	awaitBlock(`does not reach step "charge"`)
	deploy(func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
		return code.ship(ctx, run, "without an undo")
	})
	awaitBlock(`has no undo before step "charge"`)
	require.Zero(t, count(code.steps.list(), "cancelled: refund"))

	deploy(code.ship)
	require.Equal(t, scheduler.Cancelled, Must(run.Wait(ctx))(t).State)
	require.Equal(t, 1, count(code.steps.list(), "cancelled: refund"))
}
