package workflow_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var (
	add     = workflow.NewQuestion[int, int]("add")
	orStart = workflow.SendOptions{Start: new(flow.Job(0))}
)

func request(id string) workflow.SendOptions { return workflow.SendOptions{RequestID: id} }

// deploySum answers each question with the sum so far. It refuses a negative number, and zero ends it without an answer.
func (n *node) deploySum() {
	n.deploy(func(ctx context.Context, r run, sum int) (int, error) {
		for i := 0; !r.IsLong(); i++ {
			workflow.SetState(ctx, r, sum)
			asked, err := add.Receive(ctx, r, fmt.Sprint("ask ", i), 0)
			switch {
			case err != nil || asked.Payload == 0:
				return sum, err
			case asked.Payload < 0:
				err = asked.Refuse(ctx, r, fmt.Sprint("answer ", i), "it is negative")
			default:
				sum += asked.Payload
				err = asked.Answer(ctx, r, fmt.Sprint("answer ", i), sum)
			}
			if err != nil {
				return 0, err
			}
		}
		return 0, flow.Continue(r, sum)
	})
}

func TestAQuestionIsAnsweredRefusedOrLeftUnanswered(t *testing.T) {
	n := single(t)
	n.deploySum()
	job := n.start(options{})
	require.Equal(t, 2, Must(add.Ask(n.ctx, job, 2, request("a")))(t))
	require.Equal(t, 2, Must(add.Ask(n.ctx, job, 2, request("a")))(t), "it is asked once")
	require.Equal(t, 5, Must(add.Ask(n.ctx, job, 3))(t))

	_, err := add.Ask(n.ctx, job, -1)
	require.Equal(t, "it is negative", Must(asRefusal(err))(t).Reason)
	_, err = workflow.NewQuestion[string, int]("add").Ask(n.ctx, job, "no number")
	require.Contains(t, Must(asRefusal(err))(t).Reason, "decode")
	require.ErrorIs(t, poke.Send(n.ctx, job, 1, request("a")), scheduler.ErrIDTaken)
	_, err = add.Wait(n.ctx, job, "never asked")
	require.ErrorIs(t, err, store.ErrNotFound)

	unreceived := Must(workflow.NewQuestion[int, int]("other").Send(n.ctx, job, 1))(t)
	_, err = add.Ask(n.ctx, job, 0)
	require.ErrorIs(t, err, workflow.ErrUnanswered)
	_, err = workflow.NewQuestion[int, int]("other").Wait(n.ctx, job, unreceived)
	require.ErrorIs(t, err, workflow.ErrUnanswered)

	workflow.Unhandle(n.Scheduler, flow)
	require.Equal(t, 2, Must(add.Ask(n.ctx, job, 2, request("a")))(t), "after the end, and with no worker")
	require.Equal(t, 5, Must(workflow.GetState[int](n.ctx, job))(t))
	_, err = add.Ask(n.ctx, job, 1)
	require.ErrorIs(t, err, scheduler.ErrState)
}

func asRefusal(err error) (*workflow.RefusedError, error) {
	if refusal, ok := errors.AsType[*workflow.RefusedError](err); ok {
		return refusal, nil
	}
	return nil, fmt.Errorf("this is no refusal: %w", err)
}

func TestWhoeverWaitsForAnAnswerIsToldOfACancelOrADelete(t *testing.T) {
	n := single(t)
	n.deploySteps("wait")
	for _, end := range []func(scheduler.JobRef, context.Context) error{scheduler.JobRef.Cancel, scheduler.JobRef.ForceDelete} {
		job := n.start(options{})
		n.parked(job, "wait")
		id := Must(add.Send(n.ctx, job, 1))(t)
		told := Go(func() error { _, err := add.Wait(n.ctx, job, id); return err })
		Until(t, "it has been ended", func() bool { return end(job, n.ctx) == nil })
		err := Receive(t, told)
		require.True(t, errors.Is(err, workflow.ErrUnanswered) || errors.Is(err, store.ErrNotFound), err)
	}
}

func TestCallersThatRaceWithOneRequestIDAskOnce(t *testing.T) {
	n := single(t)
	n.deploySum()
	job := n.Queue("").Job("entity")
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			sum, err := add.Ask(n.ctx, job, 1, request("a"), orStart)
			if err != nil || sum != 1 {
				t.Errorf("the answer is %d, %v", sum, err)
			}
		})
	}
	callers.Wait()
	require.Equal(t, 2, Must(add.Ask(n.ctx, job, 1))(t))
}

func TestARepeatThatLandsAfterTheAnswerAsksNothing(t *testing.T) {
	n := single(t)
	n.deploySum()
	job := n.start(options{})
	st, tap := n.etcd.Tapped("slow")
	sending := tap.HoldCommits("r-twice")
	slowly := Must(scheduler.New(st, scheduler.Config{}))(t).Queue("").Job(job.ID)
	slow := Go(func() error { _, err := add.Send(n.ctx, slowly, 1, request("twice")); return err })
	Receive(t, sending.Caught)
	require.Equal(t, 1, Must(add.Ask(n.ctx, job, 1, request("twice")))(t))
	sending.Release()
	require.NoError(t, Receive(t, slow))
	require.Equal(t, 2, Must(add.Ask(n.ctx, job, 1))(t))
}

func TestStateCanBeWatchedAndTheRunningStepSeen(t *testing.T) {
	n := single(t)
	goOn := make(chan struct{})
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		workflow.SetState(ctx, r, "thinking")
		if err := r.Do(ctx, "think", func(context.Context, step) error { <-goOn; return nil }); err != nil {
			return 0, err
		}
		workflow.SetState(ctx, r, "waiting")
		if err := n.do(ctx, r, "wait"); err != nil {
			return 0, err
		}
		workflow.SetState(ctx, r, "done")
		return 0, nil
	})
	job := n.start(options{})
	var seen []string
	for state, err := range workflow.WatchState[string](n.ctx, job) {
		require.NoError(t, err)
		seen = append(seen, state)
		switch state {
		case "thinking":
			require.Equal(t, scheduler.Running, stepOf(Must(workflow.Get(n.ctx, job))(t), "think").State)
			close(goOn)
		case "waiting":
			require.NoError(t, poke.Send(n.ctx, job, 0))
		}
	}
	require.Equal(t, []string{"thinking", "waiting", "done"}, seen, "a replay publishes no old state")
}

func TestAnEntityKeepsContinuingAndForgetsOldRequests(t *testing.T) {
	n := single(t)
	n.deploySum()
	job := n.Queue("").Job("entity")
	const rounds, each = 6, 190
	for round := range rounds {
		var last string
		for i := range each {
			last = Must(add.Send(n.ctx, job, 1, orStart, request(fmt.Sprint(round, " ", i))))(t)
		}
		require.Equal(t, (round+1)*each, Must(add.Wait(n.ctx, job, last))(t))
	}
	require.Less(t, len(n.etcd.Keys("requests/")), rounds*each, "old request ids are forgotten")
	require.Equal(t, (rounds-4)*each+1, Must(add.Ask(n.ctx, job, 1, request(fmt.Sprint(rounds-4, " ", 0))))(t), "and the last thousand are not")
}

// deployTaker has each run receive one poke, and pass it on.
func (n *node) deployTaker() <-chan int {
	taken := make(chan int, 1000)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		number, err := poke.Receive(ctx, r, "wait", 0)
		if err != nil {
			return 0, err
		}
		return number, r.Do(ctx, "take", func(context.Context, step) error { taken <- number; return nil })
	})
	return taken
}

func TestAMessageThatRacesTheEndIsNeverLost(t *testing.T) {
	n := single(t)
	taken := n.deployTaker()
	job := n.outside(n.Queue("").Job("entity"))
	const senders, each = 4, 25
	var want, got []int
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range each {
				if err := poke.Send(n.ctx, job, sender*each+i, orStart); err != nil {
					t.Error(err)
				}
			}
		})
	}
	last := map[int]int{}
	for i := range senders * each {
		number := Receive(t, taken)
		require.GreaterOrEqual(t, number, last[number/each], "each sender's are in order")
		last[number/each] = number
		want, got = append(want, i), append(got, number)
	}
	sending.Wait()
	require.ElementsMatch(t, want, got)
	Until(t, "no run is left to start", func() bool { return len(n.etcd.Keys("/starts/")) == 0 })
	require.Zero(t, n.outcome(job, scheduler.Succeeded).UnreadSignals)
}

func TestAMessageDuringTheLastCommitGoesToTheNextRun(t *testing.T) {
	n := single(t)
	taken := n.deployTaker()
	job := n.outside(n.Queue("").Job("entity"))
	ending := n.tap.HoldCommits(`"kind":"flow","state":"succeeded"`)
	require.NoError(t, poke.Send(n.ctx, job, 1, orStart))
	require.Equal(t, 1, Receive(t, taken))
	Receive(t, ending.Caught)
	require.NoError(t, poke.Send(n.ctx, job, 2, orStart))
	ending.Release()
	require.Equal(t, 2, Receive(t, taken))
}

func TestAMessageBetweenTwoRunsWaitsBehindThoseThatArePassedOn(t *testing.T) {
	n := single(t)
	taken := n.deployTaker()
	job := n.outside(n.Queue("").Job("entity"))
	require.NoError(t, poke.Send(n.ctx, job, 1, orStart))
	n.outcome(job, scheduler.Succeeded)
	starting := n.tap.HoldCommits(`"starter"`)
	require.NoError(t, poke.Send(n.ctx, job, 2, orStart))
	Receive(t, starting.Caught)
	require.NoError(t, poke.Send(n.ctx, job, 3, orStart))
	require.ErrorIs(t, poke.Send(n.ctx, job, 4), scheduler.ErrState)
	require.ErrorIs(t, poke.Send(n.ctx, job, 4, workflow.SendOptions{Start: new(flow.Job(0).With(options{Tenant: "other"}))}), scheduler.ErrIDTaken)
	starting.Release()
	for want := range 3 {
		require.Equal(t, want+1, Receive(t, taken))
	}
}

func TestWhetherAFinishedIDIsUsedAgainIsTheCallersChoice(t *testing.T) {
	n := single(t)
	taken := n.deployTaker()
	job := n.Queue("").Job("entity")
	onlyFirst := workflow.SendOptions{NoReuse: true}
	require.NoError(t, poke.Send(n.ctx, job, 1, orStart, onlyFirst, request("a")))
	require.Equal(t, 1, Receive(t, taken))
	n.outcome(job, scheduler.Succeeded)
	require.ErrorIs(t, poke.Send(n.ctx, job, 2, orStart, onlyFirst), scheduler.ErrState)
	require.NoError(t, poke.Send(n.ctx, job, 1, orStart, request("a")), "a repeat starts nothing")
	require.NoError(t, poke.Send(n.ctx, job, 3, orStart))
	require.Equal(t, 3, Receive(t, taken))

	for _, other := range []scheduler.Job{child.Job(0), flow.Job(0).With(options{Tenant: "other"})} {
		Until(t, "the second run is there", func() bool { _, err := job.Get(n.ctx); return err == nil })
		require.ErrorIs(t, poke.Send(n.ctx, job, 4, workflow.SendOptions{Start: &other}), scheduler.ErrIDTaken)
	}
	require.ErrorIs(t, poke.Send(n.ctx, job, 4, onlyFirst), store.ErrInvalid)
}

func TestAMessageThatNoRunReceivesStartsOnlyOne(t *testing.T) {
	n := single(t)
	n.deploySteps("a")
	job := n.Queue("").Job("entity")
	require.NoError(t, poke.Send(n.ctx, job, 1, orStart))
	require.Equal(t, 1, n.outcome(job, scheduler.Succeeded).UnreadSignals)
	Until(t, "no run is left to start", func() bool { return len(n.etcd.Keys("/starts/")) == 0 })
	n.requireRan("a")
}

func TestACancelPassesOnEvenTheMessageThatHasStartedTheRun(t *testing.T) {
	n := single(t)
	ids := make(chan string, 10)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		if err := r.Do(ctx, "charge", func(_ context.Context, s step) error { ids <- s.ID(); return nil }); err != nil {
			return 0, err
		}
		if _, err := nudge.Receive(ctx, r, "first", 0); err != nil {
			return 0, err
		}
		return poke.Receive(ctx, r, "second", 0)
	})
	job := n.Queue("").Job("entity")
	require.NoError(t, poke.Send(n.ctx, job, 7, orStart))
	n.parked(job, "first")
	require.NoError(t, job.Cancel(n.ctx))
	require.NotEqual(t, Receive(t, ids), Receive(t, ids), "the next run is other work")
	require.NoError(t, nudge.Send(n.ctx, job, ""))
	require.Equal(t, 7, Must(flow.Wait(n.ctx, job))(t))
}

func TestAChildOrAMemberKeepsItsID(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return workflow.Call[int](ctx, r, "call", child.Job(0).With(options{ID: "child"}))
	})
	n.parked(n.start(options{}), "call")
	Must(n.Enqueue(n.ctx, child.Job(0).With(options{ID: "member", Batch: "b"})))(t)
	orChild := workflow.SendOptions{Start: new(child.Job(0))}
	for _, id := range []string{"child", "member"} {
		require.ErrorContains(t, poke.Send(n.ctx, n.Queue("").Job(id), 1, orChild), "no other run can have its id")
		require.NoError(t, poke.Send(n.ctx, n.Queue("").Job(id), 1, orChild, workflow.SendOptions{NoReuse: true}))
	}
}

func TestARunThatOwesAnUndoKeepsItsID(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "undo", n.logged("undo", errBad), once)
		return 0, n.do(ctx, r, "fail")
	})
	job := n.start(options{ID: "entity"})
	n.outcome(job, scheduler.Failed)
	require.ErrorContains(t, poke.Send(n.ctx, job, 1, orStart), "owes an undo")
}

func TestAWorkflowThatDeclaresItsSignalsRefusesOthers(t *testing.T) {
	n := single(t)
	require.NoError(t, workflow.Handle(n.Scheduler, flow.Receiving(poke, add), func(ctx context.Context, r run, _ int) (int, error) {
		return 0, n.do(ctx, r, "wait")
	}))
	job := n.outside(n.start(options{}))
	n.parked(job, "wait")
	require.ErrorContains(t, workflow.NewSignal[int]("pkoe").Send(n.ctx, job, 0), `has no signal "pkoe": it has the signals ["poke"]`)
	require.ErrorIs(t, workflow.NewSignal[int]("add").Send(n.ctx, job, 0), store.ErrInvalid)
	absent := job.Queue().Job("absent")
	require.ErrorIs(t, nudge.Send(n.ctx, absent, "", orStart), store.ErrInvalid)
	_, err := absent.Get(n.ctx)
	require.ErrorIs(t, err, store.ErrNotFound)
	Must(add.Send(n.ctx, job, 1))(t)

	n.deploySteps("wait")
	Until(t, "code that declares none takes all", func() bool { return nudge.Send(n.ctx, job, "") == nil })
}

func TestASignalDuringTheLastStepIsCountedAsUnread(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return 0, r.Do(ctx, "last", func(ctx context.Context, _ step) error { return poke.Send(ctx, n.Queue("").Job(r.ID()), 1) })
	})
	job := n.start(options{})
	Until(t, "it is counted", func() bool { return n.outcome(job, scheduler.Succeeded).UnreadSignals == 1 })
}

func TestAStepThatStartsAgainTellsReadersWhatToDrop(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		for _, name := range []string{"first", "second"} {
			err := r.Do(ctx, name, func(ctx context.Context, s step) error {
				err := errors.Join(workflow.Emit(ctx, s, "a"), workflow.Emit(ctx, s, "b"))
				if name == "second" && s.Attempt() == 1 {
					return scheduler.RetryAfter(0, errBad)
				}
				return err
			})
			if err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
	job := n.start(options{})
	read := func(after int64) (all []string) {
		for _, c := range Must(seq.Collect(scheduler.Follow[json.RawMessage](n.ctx, job, after), 0))(t) {
			all = append(all, fmt.Sprintf("%d %s %d %s%.0d", c.Number, c.Step, c.Attempt, c.Value, c.DropFrom))
		}
		return all
	}
	require.Equal(t, []string{`1 first 1 "a"`, `2 first 1 "b"`, `3 second 1 "a"`, `4 second 1 "b"`, `5 second 2 3`, `6 second 2 "a"`, `7 second 2 "b"`}, read(0))

	n.clock.Advance(time.Second)
	n.deploySteps("first", "another")
	require.NoError(t, workflow.Retry(n.ctx, job, "second"))
	require.Equal(t, []string{`8 second 1 6`}, read(7), "so does a retry that sets it aside, even if it never runs again")
}

func TestAFullQueueRefusesOnlyTheMessagesThatWouldStartARun(t *testing.T) {
	n := single(t)
	n.deploySum()
	queue := n.Queue("")
	require.NoError(t, queue.Configure(n.ctx, scheduler.QueueConfig{MaxBacklog: 1}))
	_, err := add.Ask(n.ctx, queue.Job("ended"), 0, orStart)
	require.ErrorIs(t, err, workflow.ErrUnanswered)
	Until(t, "there is room", func() bool { _, err := add.Ask(n.ctx, queue.Job("live"), 1, orStart); return err == nil })
	Until(t, "it is full", func() bool {
		_, err := n.Enqueue(n.ctx, plain.Job(0))
		return errors.Is(err, scheduler.ErrQueueFull)
	})
	for _, id := range []string{"ended", "absent"} {
		require.ErrorIs(t, poke.Send(n.ctx, queue.Job(id), 1, orStart), scheduler.ErrQueueFull)
	}
	require.Equal(t, 2, Must(add.Ask(n.ctx, queue.Job("live"), 1, orStart))(t))
}

func TestRetentionKeepsARequestIDAsLongAsTheRunsID(t *testing.T) {
	n := single(t)
	n.deploySum()
	require.NoError(t, n.Queue("").Configure(n.ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Age: time.Second}, Dedup: time.Hour}))
	n.etcd.Put("/tenure/allowance", "1") // as when etcd is short of space
	job := n.Queue("").Job("entity")
	Must(add.Ask(n.ctx, job, 1, orStart, request("a")))(t)
	for range 10 { // since a small run is not worth trimming
		Must(add.Send(n.ctx, job, 1))(t)
	}
	Must(add.Send(n.ctx, job, 0))(t)
	Until(t, "it is trimmed", func() bool { return Must(job.Get(n.ctx))(t).Trimmed })
	_, err := add.Ask(n.ctx, job, 1, orStart, request("a"))
	require.ErrorContains(t, err, "no longer kept")
	require.Equal(t, 5, Must(add.Ask(n.ctx, job, 5, orStart))(t))

	Must(add.Send(n.ctx, job, 0))(t)
	Until(t, "none of its keys is left", func() bool { n.clock.Advance(time.Hour); return len(n.etcd.Keys("entity")) == 0 })
}

func TestDeletingAQueueEndsItsEntitiesAndTheirWaits(t *testing.T) {
	n := single(t)
	queue := n.Queue("doomed")
	job := queue.Job("entity")
	id := Must(add.Send(n.ctx, job, 1, orStart))(t)
	asker := Go(func() error { _, err := add.Wait(n.ctx, job, id); return err })
	reader := Go(func() error { _, err := seq.Collect(scheduler.Follow[int](n.ctx, job, 0), 0); return err })
	require.NoError(t, queue.Delete(n.ctx))
	require.Error(t, Receive(t, asker))
	require.ErrorIs(t, Receive(t, reader), store.ErrNotFound)
	require.Empty(t, n.etcd.Keys("entity"))
}

func TestAPurgeOfManyEntitiesLeavesNoKey(t *testing.T) {
	n := single(t)
	queue := n.Queue("")
	for i := range 200 {
		Must(add.Send(n.ctx, queue.Job(fmt.Sprint("entity ", i)), 1, orStart))(t)
	}
	require.EqualValues(t, 200, Must(queue.Purge(n.ctx, scheduler.Filter{Kind: "flow", States: []scheduler.State{scheduler.Ready}}))(t))
	require.Empty(t, n.etcd.Keys("/starts/"))
	Until(t, "the leader has deleted the last", func() bool { return len(n.etcd.Keys("entity")) == 0 })
}
