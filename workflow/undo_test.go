package workflow_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestUndosRunLastFirstOnAFailureAnExpiryAndACancel(t *testing.T) {
	for _, outcome := range []scheduler.State{scheduler.Failed, scheduler.Expired, scheduler.Cancelled} {
		t.Run(string(outcome), func(t *testing.T) {
			n := single(t)
			n.deploySteps("undo a", "a", "undo b", "b", "wait", "fail", "undo c", "c")
			after := plain.Job(0).With(options{ID: "after"})
			job := n.start(options{ExpiresAfter: time.Hour, OnFailure: &after, OnCancel: &after})
			n.parked(job, "wait")
			n.requireRan("a", "b")
			want := []string{"undo b", "undo a"}
			switch outcome {
			case scheduler.Failed:
				require.NoError(t, poke.Send(n.ctx, job, 0))
				want = append([]string{"fail"}, want...)
			case scheduler.Expired:
				n.clock.Advance(time.Hour)
			default:
				require.NoError(t, job.Cancel(n.ctx))
			}
			_, err := flow.Wait(n.ctx, job)
			runErr, _ := errors.AsType[*workflow.RunError](err)
			require.Equal(t, outcome, runErr.State)
			n.requireRan(want...)
			Must(n.Queue("").Job("after").Get(n.ctx))(t)
		})
	}
}

func TestACancelThatRacesAStep(t *testing.T) {
	for _, first := range []string{"cancel", "step"} {
		t.Run(first+" lands first", func(t *testing.T) {
			n := single(t)
			ledger := store.NewCollection[int](n.st, "ledger")
			recorded := make(chan struct{}, 5)
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				r.Undo(ctx, "undo", n.logged("undo", nil))
				if err := r.Do(ctx, "a", func(_ context.Context, s step) error { s.OnSuccess(ledger.Create("racing", 1)); return nil }); err != nil {
					return 0, err
				}
				recorded <- struct{}{}
				return 0, r.Do(ctx, "b", func(ctx context.Context, _ step) error { <-ctx.Done(); return nil })
			})
			record := n.tap.HoldCommits("racing")
			job := n.outside(n.start(options{}))
			Receive(t, record.Caught)
			if first == "step" {
				record.Release()
				Receive(t, recorded)
			}
			require.NoError(t, job.Cancel(n.ctx))
			record.Release()

			info := n.outcome(job, scheduler.Cancelled)
			n.requireRan("undo")
			_, err := ledger.Get(n.ctx, "racing")
			require.Equal(t, first == "step", err == nil)
			require.Equal(t, first == "step", stepOf(info, "a").State == scheduler.Succeeded)
			require.Zero(t, stepOf(info, "b"))
		})
	}
}

func TestARunThatHasNotStartedIsCancelledAtOnce(t *testing.T) {
	n := single(t)
	job := n.start(options{})
	require.NoError(t, job.Cancel(n.ctx))
	require.Equal(t, scheduler.Cancelled, Must(job.Get(n.ctx))(t).State)
}

func TestACancelAfterADeployFindsTheUndosBehindANewStep(t *testing.T) {
	n := single(t)
	n.deploySteps("undo a", "a", "dropped", "undo b", "b", "wait")
	job := n.start(options{})
	n.parked(job, "wait")
	n.requireRan("a", "dropped", "b")
	n.deploySteps("added", "undo a", "a", "undo b", "b", "replaces the wait", "undo c", "c")
	require.NoError(t, job.Cancel(n.ctx))
	n.outcome(job, scheduler.Cancelled)
	n.requireRan("undo b", "undo a")
}

func TestARunWhoseCodeKeepsPanickingIsUndone(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) { panic(n.do(ctx, r, "undo", "a")) })
	n.outcome(n.start(options{MaxAttempts: 1}), scheduler.Failed)
	n.requireRan("a", "undo")
}

func TestAnUndoThatFailsIsRetriedAndShown(t *testing.T) {
	n := single(t)
	var mended atomic.Bool
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "undo a", n.logged("undo a", nil))
		r.Undo(ctx, "refund", func(context.Context, step) error {
			if mended.Load() {
				return nil
			}
			return errBad
		}, workflow.StepOptions{MaxAttempts: 2})
		return 0, n.do(ctx, r, "a", "wait")
	})
	job := n.start(options{})
	n.parked(job, "wait")
	require.NoError(t, job.Cancel(n.ctx))
	n.parked(job, "refund")
	require.Equal(t, scheduler.Cancelled, Must(workflow.Get(n.ctx, job))(t).Ending)
	require.NoError(t, job.Cancel(n.ctx))
	n.clock.Advance(time.Hour)
	require.Equal(t, `undo "refund" has failed for good: bad`, lastError(n.outcome(job, scheduler.Failed)))
	n.requireRan("a", "undo a")

	mended.Store(true)
	require.NoError(t, job.Retry(n.ctx))
	require.Equal(t, scheduler.Succeeded, stepOf(n.outcome(job, scheduler.Cancelled), "refund").State)
	n.requireRan()
}

func TestRetry(t *testing.T) {
	for name, c := range map[string]struct {
		undo, from string
		want       []string
		sameID     bool
	}{
		"from the failed step":          {want: []string{"flaky", "c"}, sameID: true},
		"from a named step":             {from: "b", want: []string{"b", "flaky", "c"}, sameID: true},
		"from the failed step, by name": {from: "flaky", want: []string{"flaky", "c"}},
		"from where it has been undone": {undo: "undo", want: []string{"b", "flaky", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			var ids []string
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				if _, handled := errors.AsType[*workflow.StepError](n.do(ctx, r, "fail and go on")); !handled {
					return 0, errors.New("the failure was not replayed")
				}
				if c.undo != "" {
					_ = n.do(ctx, r, c.undo)
				}
				err := errors.Join(n.do(ctx, r, "b"), r.Do(ctx, "flaky", func(ctx context.Context, s step) error {
					if ids = append(ids, s.ID()); len(ids) == 1 {
						return errBad
					}
					return n.logged("flaky", nil)(ctx, s)
				}, once))
				if err != nil {
					return 0, errors.Join(err, n.do(ctx, r, "apologise"))
				}
				return 0, n.do(ctx, r, "c")
			})
			job := n.start(options{})
			require.Equal(t, `step "flaky": bad`, lastError(n.outcome(job, scheduler.Failed)))
			n.requireRan(slices.DeleteFunc([]string{"fail and go on", "b", "apologise", c.undo}, func(s string) bool { return s == "" })...)

			require.ErrorIs(t, workflow.Retry(n.ctx, job, "nonesuch"), store.ErrNotFound)
			require.NoError(t, workflow.Retry(n.ctx, job, c.from))
			n.outcome(job, scheduler.Succeeded)
			n.requireRan(c.want...)
			require.Equal(t, c.sameID, ids[0] == ids[1])
		})
	}
}
