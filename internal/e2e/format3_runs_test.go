package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// The runs that only dumps of format 3 and later have. Each has its id as its argument, and that chooses its path.
var (
	inSales  = scheduler.Options{Queue: "sales"}
	sale     = workflow.New[saleArgs, string]("sale").With(inSales).WithVersion(2)
	restock  = scheduler.NewKind[string]("restock").With(inSales)
	labelJob = scheduler.NewKind[string]("label").With(inSales)
)

type saleArgs struct {
	Path string `json:"path"`
	Note string `json:"note,omitempty"`
}

// A receipt writes a field that it cannot read.
type receipt struct {
	Cents int `json:"cents"`
}

func (r receipt) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"cents":%d,"currency":"EUR"}`, r.Cents), nil
}

// A seller is the code of those runs, before the dump or after it.
type seller struct {
	after    bool
	careless atomic.Bool // a deploy has put a step in front of the undos
	steps    tally
}

func (s *seller) step(run *workflow.Run, name string, fails bool) func(context.Context, *workflow.Step) error {
	return func(context.Context, *workflow.Step) error {
		s.steps.add(run.ID() + ": " + name)
		if fails && !s.after {
			return scheduler.Permanent(errors.New("declined"))
		}
		return nil
	}
}

func (s *seller) sell(ctx context.Context, run *workflow.Run, args saleArgs) (string, error) {
	if s.careless.Load() && args.Path == "blocked" {
		if _, err := approved.Receive(ctx, run, "fraud check", 0); err != nil {
			return "", err
		}
	}
	if args.Path == "undone by a job" {
		run.UndoJob(ctx, "restock", restock.Job(run.ID()))
	} else {
		run.Undo(ctx, "refund", s.step(run, "refund", args.Path == "owing"))
	}
	_, err := workflow.Do(ctx, run, "charge", func(ctx context.Context, step *workflow.Step) (receipt, error) {
		return receipt{Cents: 5}, s.step(run, "charge", false)(ctx, step)
	})
	if err != nil {
		return "", err
	}
	switch args.Path {
	case "owing", "renewed":
		err = run.Do(ctx, "pack", s.step(run, "pack", args.Path == "owing" || count(s.steps.list(), "renewed: pack") == 0))
	case "keyed":
		_, err = workflow.Call[struct{}](ctx, run, "label", labelJob.Job(run.ID()).With(scheduler.Options{ID: "its label"}))
	case "half a batch":
		labels := slices.Repeat([]scheduler.Job{labelJob.Job("never")}, 200)
		labels[len(labels)-1].ID = "owing" // which is taken
		_, err = workflow.CallBatch(ctx, run, "labels", labels)
	case "repeated":
		err = errors.Join(run.Sleep(ctx, "first", 0), run.Sleep(ctx, "second", 0))
	}
	if err != nil {
		return "", err
	}
	return approved.Receive(ctx, run, "approval", 0)
}

func (s *shop) fillSales(t *testing.T) {
	ctx, sales, code := Context(t), s.jobs.Queue("sales"), &seller{}
	require.NoError(t, errors.Join(
		sales.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: forever, KeepFailed: forever}),
		workflow.Handle(s.jobs, sale, code.sell)))
	await := func(id string, state scheduler.State) {
		t.Helper()
		Until(t, fmt.Sprintf("run %q is %s", id, state), func() bool { return Must(sales.Job(id).Get(ctx))(t).State == state })
	}
	start := func(path string, state scheduler.State) scheduler.JobRef {
		run := s.enqueue(t, sale.Job(saleArgs{Path: path}), scheduler.Options{ID: path, Key: path})
		await(path, state)
		return run
	}
	keyed := start("keyed", scheduler.Waiting)
	require.NoError(t, sales.Job("its label").Cancel(ctx))
	await("keyed", scheduler.Failed)
	require.NoError(t, keyed.Retry(ctx))
	await("keyed", scheduler.Waiting)
	start("owing", scheduler.Failed)
	start("half a batch", scheduler.Failed)
	require.NoError(t, workflow.ForceCancel(ctx, start("forced", scheduler.Waiting)))
	require.NoError(t, start("renewed", scheduler.Failed).Retry(ctx))
	await("renewed", scheduler.Waiting)

	repeated := start("repeated", scheduler.Waiting)
	require.NoError(t, approved.Send(ctx, repeated, "the first time"))
	await("repeated", scheduler.Succeeded)
	require.NoError(t, workflow.Retry(ctx, repeated, "first"))
	await("repeated", scheduler.Waiting)

	require.NoError(t, start("undone by a job", scheduler.Waiting).Cancel(ctx))
	Until(t, "its undo is enqueued", func() bool { return Must(sales.Counts(ctx))(t).States[scheduler.Ready] == 2 })

	blocked := start("blocked", scheduler.Waiting)
	unread := workflow.NewSignal[int]("unread")
	Must(s.st.Commit(ctx, unread.SendWrite(blocked, 1), unread.SendWrite(blocked, 2)))(t)
	code.careless.Store(true)
	require.NoError(t, blocked.Cancel(ctx))
	Until(t, "it is blocked", func() bool { return Must(blocked.Get(ctx))(t).Blocked != "" })
	require.NoError(t, sales.Pause(ctx))
}

func (s *shop) finishSales(t *testing.T) {
	ctx, sales, code := Context(t), s.jobs.Queue("sales"), &seller{after: true}
	require.Equal(t, 2, Must(workflow.Get(ctx, sales.Job("keyed")))(t).Version)
	require.ErrorIs(t, sales.Job("owing").Delete(ctx), scheduler.ErrState)
	require.NoError(t, sales.Job("forced").Delete(ctx))
	work := func(_ context.Context, job *scheduler.Attempt, run string) error {
		code.steps.add(run + ": " + job.Kind())
		return nil
	}
	require.NoError(t, errors.Join(
		workflow.Handle(s.jobs, sale, code.sell),
		scheduler.Handle(s.jobs, restock, work),
		scheduler.Handle(s.jobs, labelJob, work),
		sales.Job("owing").Retry(ctx),
		sales.Resume(ctx)))
	stop := Run(t, s.jobs.Run)
	for _, id := range []string{"keyed", "renewed", "repeated"} {
		require.NoError(t, approved.Send(ctx, sales.Job(id), "after the dump"))
		require.Equal(t, "after the dump", Must(sale.Wait(ctx, sales.Job(id)))(t), id)
	}
	for id, state := range map[string]scheduler.State{
		"owing": scheduler.Failed, "half a batch": scheduler.Failed, "blocked": scheduler.Cancelled, "undone by a job": scheduler.Cancelled,
	} {
		require.Equal(t, state, Must(sales.Job(id).Wait(ctx))(t).State, id)
	}
	require.NoError(t, stop())
	require.ElementsMatch(t, []string{"keyed: label", "owing: refund", "blocked: refund", "undone by a job: restock"}, code.steps.list())
}
