package workflowtest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
	"github.com/tenure/tenure/workflow/workflowtest"
)

func TestMain(m *testing.M) { Main(m) }

var (
	flow   = workflow.New[int, int]("flow")
	poke   = workflow.NewSignal[int]("poke")
	errBad = errors.New("bad")
)

func nothing(context.Context, *workflow.Step) error { return nil }

func order(ctx context.Context, run *workflow.Run, _ int) (int, error) {
	run.Undo(ctx, "refund", nothing)
	err := errors.Join(run.Do(ctx, "charge", func(_ context.Context, step *workflow.Step) error {
		step.OnSuccess(store.NewCollection[int](nil, "ledger").Create("entry", 1))
		return nil
	}))
	if err != nil {
		return 0, err
	}
	price, err := workflow.Call[int](ctx, run, "quote", flow.Job(5))
	if err != nil {
		return 0, err
	}
	count, err := poke.Receive(ctx, run, "count", 0)
	if err != nil {
		return 0, err
	}
	return price * count, run.Sleep(ctx, "nap", 24*time.Hour)
}

func TestScripts(t *testing.T) {
	signal := workflowtest.Send(time.Hour, poke, 3)
	result := workflowtest.Run(t.Context(), flow, order, 0, signal, workflowtest.Child("quote", 7))
	require.NoError(t, result.Err)
	require.Equal(t, 21, result.Value)
	require.Equal(t, 25*time.Hour, result.Elapsed)
	require.Equal(t, []string{"charge", "quote", "count", "nap"}, result.Steps)
	require.Len(t, result.Staged, 1)
	require.JSONEq(t, "5", string(result.Children[0].Args))

	result = workflowtest.Run(t.Context(), flow, order, 0)
	require.Equal(t, scheduler.Waiting, result.State)
	require.ErrorContains(t, result.Err, `wait for ever, at ["count"]`)

	result = workflowtest.Run(t.Context(), flow, order, 0, signal, workflowtest.Cancel(2*time.Hour))
	require.Equal(t, scheduler.Cancelled, result.State)
	require.Equal(t, []string{"charge", "quote", "count", "refund"}, result.Steps)

	for _, step := range []string{"charge", "quote"} {
		result = workflowtest.Run(t.Context(), flow, order, 0, workflowtest.Fail(step, errBad))
		require.Equal(t, scheduler.Failed, result.State)
		require.EqualError(t, result.Err, fmt.Sprintf("step %q: bad", step))
		require.Equal(t, []string{step}, result.Failed)
		require.Contains(t, result.Steps, "refund")
	}

	result = workflowtest.Run(t.Context(), flow, order, 0, workflowtest.Cancel(time.Hour), workflowtest.Fail("refund", errBad))
	require.Equal(t, scheduler.Failed, result.State)
	require.ErrorContains(t, result.Err, `undo "refund" has failed for good`)
}

func TestTheFunctionIsReplayedAfterEveryStep(t *testing.T) {
	calls, steps := 0, 0
	result := workflowtest.Run(t.Context(), flow, func(ctx context.Context, run *workflow.Run, _ int) (_ int, err error) {
		calls++
		for i := 0; i < 3 && err == nil; i++ {
			err = run.Do(ctx, strconv.Itoa(i), func(context.Context, *workflow.Step) error { steps++; return nil })
		}
		return 0, err
	}, 0)
	require.NoError(t, result.Err)
	require.Equal(t, []int{4, 3}, []int{calls, steps})
}

func TestContinueAndBatches(t *testing.T) {
	result := workflowtest.Run(t.Context(), flow, func(ctx context.Context, run *workflow.Run, sum int) (int, error) {
		batch, err := workflow.CallBatch(ctx, run, "batch", slices.Repeat([]scheduler.Job{flow.Job(0)}, 40))
		if err != nil || sum > 0 {
			return sum + batch.Succeeded, err
		}
		return 0, flow.Continue(run, batch.Succeeded)
	}, 0)
	require.NoError(t, result.Err)
	require.Equal(t, 80, result.Value)
	require.Len(t, result.Children, 80)
}

func TestARunThatIsCancelledBeforeItStartsUndoesNothing(t *testing.T) {
	result := workflowtest.Run(t.Context(), flow, order, 0, workflowtest.Cancel(0))
	require.Equal(t, scheduler.Cancelled, result.State)
	require.Empty(t, result.Steps)
}

func TestAnEventThatMatchesNothingFailsTheTest(t *testing.T) {
	signal := workflowtest.Send(time.Hour, poke, 3)
	for want, event := range map[string]workflowtest.Event{
		`Fail("chagre")`:  workflowtest.Fail("chagre", errBad),
		`Fail("refund")`:  workflowtest.Fail("refund", errBad),
		`Child("charge")`: workflowtest.Child("charge", 1),
		`Stub("nap")`:     workflowtest.Stub("nap", 1),
		`Batch("quote")`:  workflowtest.Batch("quote", 1),
	} {
		result := workflowtest.Run(t.Context(), flow, order, 0, signal, event)
		require.ErrorIs(t, result.Err, workflowtest.ErrUnmatched)
		require.ErrorContains(t, result.Err, want)
		require.Empty(t, result.State)
	}
	misspelt := workflowtest.Send(time.Minute, workflow.NewSignal[int]("pkoe"), 3)
	require.ErrorContains(t, workflowtest.Run(t.Context(), flow.Receiving(poke), order, 0, misspelt).Err, `has no signal "pkoe"`)
	require.Equal(t, []string{"pkoe"}, workflowtest.Run(t.Context(), flow, order, 0, misspelt, signal).Unread)
}

func TestStubsBatchesAndStagedValues(t *testing.T) {
	var jobs scheduler.Scheduler
	result := workflowtest.Run(t.Context(), flow, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		price, err := workflow.Do(ctx, run, "price", func(context.Context, *workflow.Step) (int, error) { return 0, errBad })
		if err != nil {
			return 0, err
		}
		batch, err := workflow.CallBatch(ctx, run, "all", slices.Repeat([]scheduler.Job{flow.Job(1)}, 5))
		if _, hasFailed := errors.AsType[*workflow.StepError](err); !hasFailed {
			return 0, err
		}
		return batch.Succeeded, run.Do(ctx, "note", func(_ context.Context, step *workflow.Step) error {
			step.OnSuccess(store.NewCollection[int](nil, "ledger").Create("entry", price*batch.Failed), jobs.EnqueueWrite(flow.Job(9)))
			return nil
		})
	}, 0, workflowtest.Stub("price", 7), workflowtest.Batch("all", 2))
	require.NoError(t, result.Err)
	require.Equal(t, 3, result.Value)
	require.Equal(t, []int{14}, store.SubjectsOf[int](result.Staged))
	require.JSONEq(t, "9", string(store.SubjectsOf[scheduler.Job](result.Staged)[0].Args))
}

func TestQuestionsStateAndChunks(t *testing.T) {
	double := workflow.NewQuestion[int, int]("double")
	result := workflowtest.Run(t.Context(), flow, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		for i := range 2 {
			workflow.SetState(ctx, run, i)
			asked, err := double.Receive(ctx, run, fmt.Sprint("hear ", i), 0)
			if err == nil {
				err = run.Do(ctx, fmt.Sprint("say ", i), func(ctx context.Context, step *workflow.Step) error { return workflow.Emit(ctx, step, asked.Payload) })
			}
			if err == nil && asked.Payload < 0 {
				err = asked.Refuse(ctx, run, fmt.Sprint("answer ", i), "negative")
			} else if err == nil {
				err = asked.Answer(ctx, run, fmt.Sprint("answer ", i), 2*asked.Payload)
			}
			if err != nil {
				return 0, err
			}
		}
		workflow.SetState(ctx, run, 2)
		return 0, nil
	}, 0, workflowtest.Ask(time.Hour, double, 4), workflowtest.Ask(time.Minute, double, -1), workflowtest.Ask(2*time.Hour, double, 1))
	require.NoError(t, result.Err)
	require.Equal(t, []workflowtest.Answer{
		{Question: "double", Value: json.RawMessage("8")},
		{Question: "double", Err: &workflow.RefusedError{Reason: "negative"}},
		{Question: "double", Err: workflow.ErrUnanswered},
	}, result.Answers)
	require.Equal(t, "[0 1 2]", fmt.Sprintf("%s", result.Published))
	require.Len(t, result.Chunks, 2)
	require.Equal(t, scheduler.Chunk[json.RawMessage]{Number: 2, Step: "say 1", Attempt: 1, Value: json.RawMessage("4")}, result.Chunks[1])
}
