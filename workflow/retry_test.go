package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// A shop has steps that log their names, with the count of the ids that each has had, as in "charge 2".
type shop struct {
	*node
	ids    map[string][]string
	broken map[string]error // errHangs has the step wait for its context
}

var errHangs = errors.New("hangs")

func newShop(t *testing.T) *shop {
	return &shop{node: single(t), ids: map[string][]string{}, broken: map[string]error{}}
}

func (s *shop) set(name string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken[name] = err
}

func (s *shop) call(ctx context.Context, name, id string) error {
	s.mu.Lock()
	if !slices.Contains(s.ids[name], id) {
		s.ids[name] = append(s.ids[name], id)
	}
	s.ran = append(s.ran, fmt.Sprint(name, " ", len(s.ids[name])))
	err := s.broken[name]
	s.mu.Unlock()
	if errors.Is(err, errHangs) {
		<-ctx.Done()
	}
	return err
}

func (s *shop) step(name string) func(context.Context, step) error {
	return func(ctx context.Context, st step) error { return s.call(ctx, name, st.ID()) }
}

// steps runs steps in order. A name that starts with "!" is an undo.
func (s *shop) steps(ctx context.Context, r run, names ...string) error {
	for _, name := range names {
		if undo, isUndo := strings.CutPrefix(name, "!"); isUndo {
			r.Undo(ctx, undo, s.step(undo), once)
		} else if err := r.Do(ctx, name, s.step(name), once); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) sell(names ...string) scheduler.JobRef {
	s.deploy(func(ctx context.Context, r run, _ int) (int, error) { return 0, s.steps(ctx, r, names...) })
	return s.start(options{})
}

func (s *shop) awaitCall(entry string) {
	Until(s.t, entry+" is called", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.Contains(s.ran, entry)
	})
}

func (s *shop) awaitRelease(job scheduler.JobRef) {
	Until(s.t, "the handler has returned", func() bool { return Must(job.Get(s.ctx))(s.t).Worker == "" })
}

func TestARetryFirstFinishesWhatIsOwed(t *testing.T) {
	for _, refund := range []error{errBad, errHangs} {
		for _, from := range []string{"", "ship"} {
			t.Run(fmt.Sprint(refund, " from ", from), func(t *testing.T) {
				s := newShop(t)
				s.set("ship", errBad)
				s.set("refund", refund)
				job := s.sell("quote", "!refund", "charge", "!release", "ship")
				s.awaitCall("refund 1")
				if errors.Is(refund, errHangs) {
					require.NoError(t, workflow.ForceCancel(s.ctx, job))
				}
				Must(job.Wait(s.ctx))(t)
				s.awaitRelease(job)
				s.requireRan("quote 1", "charge 1", "ship 1", "release 1", "refund 1")

				s.set("ship", nil)
				s.set("refund", nil)
				again := []workflow.RetriedStep{{Name: "charge", Kind: workflow.DoStep, NewID: true}, {Name: "ship", Kind: workflow.DoStep, NewID: true}}
				if from == "" {
					require.Equal(t, workflow.RetryPlan{Undos: []string{"refund"}, Ending: scheduler.Failed}, Must(workflow.PlanRetry(s.ctx, job, ""))(t))
					require.NoError(t, job.Retry(s.ctx))
					s.outcome(job, scheduler.Failed)
					require.Equal(t, workflow.RetryPlan{Steps: again}, Must(workflow.PlanRetry(s.ctx, job, ""))(t))
				} else {
					require.Equal(t, workflow.RetryPlan{Undos: []string{"refund"}, Steps: again}, Must(workflow.PlanRetry(s.ctx, job, from))(t))
				}
				require.NoError(t, workflow.Retry(s.ctx, job, from))
				s.outcome(job, scheduler.Succeeded)
				s.requireRan("refund 1", "charge 2", "ship 2")
			})
		}
	}
}

func TestARetryDoesNotGoForwardWhileAnUndoKeepsFailing(t *testing.T) {
	s := newShop(t)
	s.set("ship", errBad)
	s.set("refund", errBad)
	job := s.sell("!refund", "charge", "ship")
	s.outcome(job, scheduler.Failed)
	s.set("ship", nil)
	require.NoError(t, workflow.Retry(s.ctx, job, "ship"))
	require.Equal(t, []string{"refund"}, s.outcome(job, scheduler.Failed).Undos)
	s.requireRan("charge 1", "ship 1", "refund 1", "refund 1")
}

func TestARetryFromAStepUndoesOnlyWhatItRepeats(t *testing.T) {
	for from, want := range map[string][]string{
		"quote":  {"release 1", "refund 1", "quote 2", "log 1", "charge 2", "ship 2", "mail 2"},
		"charge": {"release 1", "refund 1", "charge 2", "ship 2", "mail 2"},
		"ship":   {"release 1", "ship 2", "mail 2"},
		"mail":   {"mail 2"},
	} {
		t.Run(from, func(t *testing.T) {
			s := newShop(t)
			job := s.sell("quote", "log", "!refund", "charge", "!release", "ship", "mail")
			s.outcome(job, scheduler.Succeeded)
			s.requireRan("quote 1", "log 1", "charge 1", "ship 1", "mail 1")
			require.NoError(t, workflow.Retry(s.ctx, job, from))
			s.outcome(job, scheduler.Succeeded)
			s.requireRan(want...)
		})
	}
}

func TestAStepThatWasNeverRecordedGetsANewIDOnlyFromItsOwnUndo(t *testing.T) {
	s := newShop(t)
	s.set("charge", errHangs)
	s.set("fee", errHangs)
	s.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return 0, workflow.All(ctx, r,
			func(ctx context.Context) error { return s.steps(ctx, r, "!refund", "quote", "charge") },
			func(ctx context.Context) error { return s.steps(ctx, r, "fee") })
	})
	job := s.start(options{})
	s.awaitCall("charge 1")
	s.awaitCall("fee 1")
	require.NoError(t, job.Cancel(s.ctx))
	s.outcome(job, scheduler.Cancelled)
	s.set("charge", nil)
	s.set("fee", nil)
	require.NoError(t, job.Retry(s.ctx))
	s.outcome(job, scheduler.Succeeded)
	require.Equal(t, []int{2, 1}, []int{len(s.ids["charge"]), len(s.ids["fee"])})
}

func TestCancellingAnUndoneRunThatWasRetriedUndoesNothing(t *testing.T) {
	s := newShop(t)
	s.set("ship", errBad)
	job := s.sell("!refund", "charge", "ship")
	s.outcome(job, scheduler.Failed)
	require.NoError(t, errors.Join(s.Queue("").Pause(s.ctx), job.Retry(s.ctx), job.Cancel(s.ctx)))
	require.Equal(t, scheduler.Cancelled, Must(job.Get(s.ctx))(t).State)

	s.set("ship", nil)
	require.NoError(t, errors.Join(s.Queue("").Resume(s.ctx), job.Retry(s.ctx)))
	s.outcome(job, scheduler.Succeeded)
	s.requireRan("charge 1", "ship 1", "refund 1", "charge 2", "ship 2")
}

func TestARunThatHasSucceededIsRetriedOnlyFromAStep(t *testing.T) {
	s := newShop(t)
	job := s.sell("charge")
	s.outcome(job, scheduler.Succeeded)
	require.ErrorIs(t, job.Retry(s.ctx), scheduler.ErrState)
	_, err := workflow.PlanRetry(s.ctx, job, "")
	require.ErrorContains(t, err, "name the step")
}

// handleItems has the ordinary job n, and the steps of the child run n, call "item n".
func (s *shop) handleItems() {
	require.NoError(s.t, scheduler.Handle(s.Scheduler, plain, func(ctx context.Context, job *scheduler.Attempt, i int) error {
		return s.call(ctx, fmt.Sprint("item ", i), job.ID())
	}))
	require.NoError(s.t, workflow.Handle(s.Scheduler, child, func(ctx context.Context, r run, i int) (int, error) {
		return 0, s.steps(ctx, r, fmt.Sprint("prepare ", i), fmt.Sprint("item ", i))
	}))
}

func TestRetryingAParentHasItsChildGoOn(t *testing.T) {
	for name, c := range map[string]struct {
		job    scheduler.Job
		byHand bool
		first  []string
	}{
		"a job":             {job: plain.Job(0).With(options{MaxAttempts: 1})},
		"a job with an id":  {job: plain.Job(0).With(options{MaxAttempts: 1, ID: "chosen"})},
		"a run with an id":  {job: child.Job(0).With(options{ID: "chosen", Queue: "other"}), first: []string{"prepare 0 1"}},
		"one that was done": {job: plain.Job(0).With(options{MaxAttempts: 1, ID: "chosen"}), byHand: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.handleItems()
			s.set("item 0", errBad)
			s.deploy(func(ctx context.Context, r run, _ int) (int, error) { return workflow.Call[int](ctx, r, "call", c.job) })
			job := s.start(options{})
			s.outcome(job, scheduler.Failed)
			s.requireRan(append(c.first, "item 0 1")...)

			s.set("item 0", nil)
			if c.byHand {
				chosen := s.Queue("").Job("chosen")
				require.NoError(t, chosen.Retry(s.ctx))
				s.outcome(chosen, scheduler.Succeeded)
				require.NoError(t, chosen.Delete(s.ctx))
			}
			require.NoError(t, job.Retry(s.ctx))
			s.outcome(job, scheduler.Succeeded)
			s.requireRan("item 0 1")
		})
	}
}

func TestTheChildOfAnUndoneRunIsRetriedOnlyThroughThatRun(t *testing.T) {
	s := newShop(t)
	s.handleItems()
	s.set("item 0", errBad)
	s.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "refund", s.step("refund"))
		return workflow.Call[int](ctx, r, "call", child.Job(0).With(options{ID: "chosen"}))
	})
	job := s.start(options{})
	s.outcome(job, scheduler.Failed)
	s.requireRan("prepare 0 1", "item 0 1", "refund 1")
	s.set("item 0", nil)
	require.ErrorContains(t, s.Queue("").Job("chosen").Retry(s.ctx), "retry that run instead")
	require.NoError(t, job.Retry(s.ctx))
	s.outcome(job, scheduler.Succeeded)
	s.requireRan("prepare 0 2", "item 0 2")
}

func TestRetryingARunRepeatsAsMuchOfItsBatchAsItMust(t *testing.T) {
	all := func(edition int) (want []string) {
		for i := range 40 {
			want = append(want, fmt.Sprint("item ", i, " ", edition))
		}
		return want
	}
	for _, kind := range []string{"job", "run"} {
		for from, want := range map[string][]string{"": {"item 3 1", "item 37 1"}, "list": all(1), "batch": all(2)} {
			t.Run(kind+" from "+from, func(t *testing.T) {
				s := newShop(t)
				s.handleItems()
				s.set("item 3", errBad)
				s.set("item 37", errBad)
				s.deploy(func(ctx context.Context, r run, _ int) (int, error) {
					if err := s.steps(ctx, r, "list"); err != nil {
						return 0, err
					}
					jobs := make([]scheduler.Job, 40)
					for i := range jobs {
						jobs[i] = map[string]scheduler.Job{"job": plain.Job(i), "run": child.Job(i)}[kind].With(options{MaxAttempts: 1})
					}
					batch, err := workflow.CallBatch(ctx, r, "batch", jobs)
					return batch.Succeeded, err
				})
				job := s.start(options{})
				s.outcome(job, scheduler.Failed)
				s.ran = nil
				clear(s.broken)
				require.NoError(t, workflow.Retry(s.ctx, job, from))
				require.Equal(t, 40, Must(flow.Wait(s.ctx, job))(t))
				require.ElementsMatch(t, want, slices.DeleteFunc(s.ran, func(entry string) bool { return !strings.HasPrefix(entry, "item") }))
			})
		}
	}
}

func TestARetryDoesNotGuessWhichMembersOfADeletedBatchSucceeded(t *testing.T) {
	s := newShop(t)
	s.handleItems()
	s.set("item 1", errBad)
	s.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		_, err := workflow.CallBatch(ctx, r, "batch", []scheduler.Job{plain.Job(0), plain.Job(1).With(options{MaxAttempts: 1})})
		return 0, err
	})
	job := s.start(options{})
	batch := s.Queue("").Batch(stepOf(s.outcome(job, scheduler.Failed), "batch").Child)
	s.ran = nil
	require.NoError(t, errors.Join(batch.Delete(s.ctx), job.Retry(s.ctx)))
	require.Contains(t, lastError(s.outcome(job, scheduler.Failed)), "retry from this step")
	s.requireRan()
	_, err := workflow.PlanRetry(s.ctx, job, "nonesuch")
	require.ErrorIs(t, err, store.ErrNotFound)
}

func TestARetryFromTheFirstStepOfABranchRunsTheUndoBeforeTheBranches(t *testing.T) {
	s := newShop(t)
	s.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "refund", s.step("refund"))
		return 0, workflow.All(ctx, r,
			func(ctx context.Context) error { return s.steps(ctx, r, "charge") },
			func(ctx context.Context) error { return s.steps(ctx, r, "fee") })
	})
	job := s.start(options{})
	s.outcome(job, scheduler.Succeeded)
	require.NoError(t, workflow.Retry(s.ctx, job, "charge"))
	s.outcome(job, scheduler.Succeeded)
	require.Equal(t, "refund 1", s.ran[2])
	require.Contains(t, s.ran[3:], "charge 2")
}

func TestAChildThatWasDeletedByForceIsNotRunAgainByAPlainRetry(t *testing.T) {
	s := newShop(t)
	require.NoError(t, workflow.Handle(s.Scheduler, child, func(ctx context.Context, r run, _ int) (int, error) {
		if err := s.steps(ctx, r, "!refund", "charge"); err != nil {
			return 0, err
		}
		return poke.Receive(ctx, r, "wait", 0)
	}))
	s.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return workflow.Call[int](ctx, r, "call", child.Job(0).With(options{ID: "child"}))
	})
	job := s.start(options{})
	s.awaitCall("charge 1")
	s.parked(s.Queue("").Job("child"), "wait")
	require.NoError(t, s.Queue("").Job("child").ForceDelete(s.ctx))
	s.outcome(job, scheduler.Failed)

	if job.Retry(s.ctx) == nil {
		s.outcome(job, scheduler.Failed)
	}
	s.requireRan("charge 1")
}
