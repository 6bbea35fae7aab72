package workflow_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestAStepKeepsItsIDAndCommitsOnlyTheWritesOfItsSuccess(t *testing.T) {
	n := single(t)
	ledger := store.NewCollection[int](n.st, "ledger")
	Must(n.st.Commit(n.ctx, ledger.Create("taken", 0)))(t)
	ids := make(chan string, 10)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return workflow.Do(ctx, r, "charge", func(ctx context.Context, s step) (int, error) {
			ids <- s.ID()
			s.OnSuccess(ledger.Create("entry", s.Attempt()))
			switch s.Attempt() {
			case 1:
				panic("oh")
			case 2:
				s.OnSuccess(ledger.Create("taken", 0))
			case 3:
				<-ctx.Done()
				return 0, ctx.Err()
			}
			return 7, nil
		}, workflow.StepOptions{Timeout: 50 * time.Millisecond})
	})
	job := n.start(options{})
	for _, want := range []string{"panic: oh", "the staged writes were refused", "timed out after 50ms"} {
		Until(t, want, func() bool { return strings.Contains(n.parked(job, "charge").Error, want) })
		n.clock.Advance(time.Hour)
	}
	require.Equal(t, 7, Must(flow.Wait(n.ctx, job))(t))
	require.Equal(t, 4, Must(ledger.Get(n.ctx, "entry"))(t).Value)
	first := <-ids
	require.Equal(t, []string{first, first, first}, []string{<-ids, <-ids, <-ids})

	n.start(options{})
	require.NotEqual(t, first, Receive(t, ids))
}

func TestAPlainJobOfAWorkflowsKindBecomesARun(t *testing.T) {
	n := single(t)
	n.deploySteps("undo", "a", "wait")
	job := Must(n.Enqueue(n.ctx, scheduler.Job{Kind: flow.Name()}))(t).JobRef
	n.parked(job, "wait")
	require.NoError(t, job.Cancel(n.ctx))
	n.outcome(job, scheduler.Cancelled)
	n.requireRan("a", "undo")
}

func TestAScheduleStartsRuns(t *testing.T) {
	n := single(t)
	ticks := make(chan time.Time, 10)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return 0, r.Do(ctx, "a", func(context.Context, step) error { ticks <- r.ScheduledAt(); return nil })
	})
	require.NoError(t, n.PutSchedule(n.ctx, scheduler.Schedule{Name: "s", Cron: "@hourly", Job: flow.Job(0)}))
	n.clock.Advance(time.Hour)
	require.WithinDuration(t, n.clock.Now().Truncate(time.Hour), Receive(t, ticks), 0)
}

func TestCodeThatSwallowsErrParkedDoesNoHarm(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		_ = r.Sleep(ctx, "nap", time.Hour)
		_ = n.do(ctx, r, "after")
		return 1, nil
	})
	job := n.start(options{})
	n.parked(job, "nap")
	n.requireRan()
	n.clock.Advance(time.Hour)
	n.outcome(job, scheduler.Succeeded)
	n.requireRan("after")
}

func TestABranchThatWaitsHoldsBackNoOther(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		waits := make(chan struct{})
		err := workflow.All(ctx, r,
			func(ctx context.Context) error { defer close(waits); return n.do(ctx, r, "wait", "c") },
			func(ctx context.Context) error { <-waits; return n.do(ctx, r, "a", "b") })
		return 0, errors.Join(err, n.do(ctx, r, "d"))
	})
	job := n.start(options{})
	n.parked(job, "wait")
	n.requireRan("a", "b")
	require.NoError(t, poke.Send(n.ctx, job, 0))
	n.outcome(job, scheduler.Succeeded)
	n.requireRan("c", "d")
}

func TestAStepUnderWayInAnErrgroupFinishesBeforeTheRunParks(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		group, ctx := errgroup.WithContext(ctx)
		began := make(chan struct{})
		group.Go(func() error {
			return r.Do(ctx, "slow", func(stepCtx context.Context, _ step) error {
				close(began)
				<-ctx.Done()
				return stepCtx.Err()
			})
		})
		group.Go(func() error { <-began; return r.Sleep(ctx, "nap", time.Hour) })
		return 0, group.Wait()
	})
	job := n.start(options{})
	n.parked(job, "nap")
	require.Equal(t, scheduler.Succeeded, stepOf(Must(workflow.Get(n.ctx, job))(t), "slow").State)
}

func TestADeployAddsDropsAndReordersSteps(t *testing.T) {
	n := single(t)
	n.deploySteps("a", "dropped", "b", "wait", "c")
	job := n.start(options{})
	n.parked(job, "wait")
	n.requireRan("a", "dropped", "b")

	n.deploySteps("b", "added", "a", "wait", "c")
	require.NoError(t, poke.Send(n.ctx, job, 0))
	info := n.outcome(job, scheduler.Succeeded)
	n.requireRan("added", "c")
	for _, s := range info.Steps {
		require.Equal(t, s.Name == "dropped", s.Unused, s.Name)
	}
}

func TestABadDeployStallsARunAndARollbackMendsIt(t *testing.T) {
	for want, bad := range map[string]workflow.Func[int, int]{
		"panic: oh":                      func(context.Context, run, int) (int, error) { panic("oh") },
		`is recorded with the kind "do"`: func(ctx context.Context, r run, _ int) (int, error) { return 0, r.Sleep(ctx, "a", 0) },
		"does not decode": func(ctx context.Context, r run, _ int) (int, error) {
			_, err := workflow.Do(ctx, r, "a", func(context.Context, step) (string, error) { return "", nil })
			return 0, err
		},
	} {
		t.Run(want, func(t *testing.T) {
			n := single(t)
			good := func(ctx context.Context, r run, _ int) (int, error) {
				a, err := workflow.Do(ctx, r, "a", func(context.Context, step) (int, error) { return 5, nil })
				return a, errors.Join(err, n.do(ctx, r, "undo", "wait"))
			}
			n.deploy(good)
			job := n.start(options{})
			n.parked(job, "wait")
			n.deploy(bad)
			require.NoError(t, poke.Send(n.ctx, job, 0))
			Until(t, "an attempt has failed", func() bool { return Must(job.Get(n.ctx))(t).Failures == 1 })
			require.Contains(t, lastError(Must(workflow.Get(n.ctx, job))(t)), want)
			n.deploy(good)
			n.clock.Advance(time.Hour)
			require.Equal(t, 5, Must(flow.Wait(n.ctx, job))(t))
			n.requireRan()
		})
	}
}

func TestMistakesAndLimitsFailTheRunAndSayWhatToDo(t *testing.T) {
	nothing := func(context.Context, step) error { return nil }
	many := func(count, size int) func(context.Context, run) {
		return func(ctx context.Context, r run) {
			branches := make([]func(context.Context) error, 50)
			for b := range branches {
				branches[b] = func(ctx context.Context) (err error) {
					for i := b; i < count && err == nil; i += len(branches) {
						_, err = workflow.Do(ctx, r, strconv.Itoa(i), func(context.Context, step) (string, error) { return strings.Repeat("x", size), nil })
					}
					return err
				}
			}
			_ = workflow.All(ctx, r, branches...)
		}
	}
	for want, f := range map[string]func(context.Context, run){
		"put the count in the name": func(ctx context.Context, r run) { _, _ = r.Do(ctx, "a", nothing), r.Do(ctx, "a", nothing) },
		"is inside step": func(ctx context.Context, r run) {
			_ = r.Do(ctx, "a", func(ctx context.Context, _ step) error { return r.Do(ctx, "b", nothing) })
		},
		"reserved":       func(ctx context.Context, r run) { _ = r.Do(ctx, "tenure:notes", nothing) },
		"MaxAttempts":    func(ctx context.Context, r run) { _ = r.Do(ctx, "a", nothing, workflow.StepOptions{MaxAttempts: -1}) },
		"it has no case": func(ctx context.Context, r run) { _, _ = workflow.Select(ctx, r, "a", 0) },
		"cannot be unique": func(ctx context.Context, r run) {
			_, _ = workflow.Call[int](ctx, r, "a", plain.Job(0).With(options{UniqueArgs: true}))
		},
		"10000 steps; have a loop": many(10_100, 0),
		"16 MiB; have a loop":      many(400, 60<<10),
	} {
		t.Run(want, func(t *testing.T) {
			n := single(t)
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				r.Undo(ctx, "undo", n.logged("undo", nil))
				f(ctx, r)
				return 0, nil
			})
			require.Contains(t, lastError(n.outcome(n.start(options{}), scheduler.Failed)), want)
			n.requireRan("undo")
		})
	}
}

func TestAResultThatCannotBeStoredIsNotWorkedOutTwice(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		_, err := workflow.Do(ctx, r, "a", func(context.Context, step) ([]byte, error) { return make([]byte, 1<<20), nil })
		return 0, err
	})
	a := stepOf(n.outcome(n.start(options{}), scheduler.Failed), "a")
	require.Equal(t, 1, a.Attempts)
	require.Contains(t, a.Error, "the limit is 65536; for up to 16 MiB, give the store")
}

func TestALoopContinuesAsAFreshRun(t *testing.T) {
	n := single(t)
	ids := map[string]bool{}
	n.deploy(func(ctx context.Context, r run, sum int) (int, error) {
		more, err := poke.Receive(ctx, r, "next", 0)
		if err != nil || more == 0 {
			return sum, err
		}
		if err := r.Do(ctx, "note", func(_ context.Context, s step) error { ids[s.ID()] = true; return nil }); err != nil {
			return 0, err
		}
		return 0, flow.Continue(r, 10*sum+more)
	})
	job := n.Queue("").Job("loop")
	Must(n.st.Commit(n.ctx, n.EnqueueWrite(flow.Job(0).With(options{ID: job.ID})), poke.SendWrite(job, 1), poke.SendWrite(job, 2), poke.SendWrite(job, 3), poke.SendWrite(job, 0)))(t)
	require.Equal(t, 123, Must(flow.Wait(n.ctx, job))(t))
	require.Len(t, n.outcome(job, scheduler.Succeeded).Steps, 1)
	require.Len(t, ids, 3)
}

func TestRetentionDeletesAllThatARunHas(t *testing.T) {
	n := single(t)
	require.NoError(t, n.Queue("").Configure(n.ctx, scheduler.QueueConfig{KeepSucceededBytes: 10_000}))
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		_, err := workflow.Do(ctx, r, "a", func(context.Context, step) ([]byte, error) { return make([]byte, 20_000), nil })
		return 0, errors.Join(err, n.do(ctx, r, "wait"))
	})
	job := n.start(options{})
	Must(n.st.Commit(n.ctx, nudge.SendWrite(job, "never received"), poke.SendWrite(job, 0)))(t)
	Until(t, "its keys are gone", func() bool { n.clock.Advance(time.Second); return len(n.etcd.Keys(job.ID)) == 0 })
}
