package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// A question is one that a run has received. Answering a plain signal does nothing.
type question = workflow.Asked[json.RawMessage, json.RawMessage]

// begin takes a request as far as it goes without the worker. So steps and undos begin in the order in which they were asked for.
func (t *turn) begin(ctx context.Context, m *message) error {
	o := outcome{request: m.Request, step: m.Name}
	switch m.Type {
	case wire.Undo:
		return t.undo(ctx, m)
	case wire.Step:
		t.beginStep(ctx, m, o)
		return nil
	case wire.Call, wire.CallBatch:
		children, err := t.children(ctx, m)
		if err != nil {
			return err
		}
		o.read, o.err = t.call(ctx, m, children)
	case wire.Sleep:
		o.err = t.sleep(ctx, m)
	case wire.Receive:
		t.receiveSignal(ctx, m, &o)
	case wire.Answer:
		o.err = t.answer(ctx, m)
	default:
		return asBug(errNotHere(m, "a workflow's function"))
	}
	t.settle(o)
	return nil
}

// beginStep returns once the step has an outcome, or the worker has been told to run its function.
func (t *turn) beginStep(ctx context.Context, m *message, o outcome) {
	started := make(chan struct{})
	withoutCall := make(chan outcome)
	go func() { // the turn waits for its outcome
		report := withoutCall
		result, err := workflow.DoLazy(ctx, t.run, m.Name, func(ctx context.Context, step *workflow.Step) (json.RawMessage, error) {
			report = t.recorded
			close(started)
			defer func() { t.returned <- struct{}{} }()
			return t.callStep(ctx, m.Request, step)
		}, bind.In[workflow.StepOptions](m.Policy))
		o.err = err
		if err == nil {
			o.read = result.Get
		}
		report <- o
	}()
	select {
	case <-started:
		t.running++
	case o := <-withoutCall:
		t.settle(o)
	}
}

// callStep has the worker run the function that came with a request.
func (t *turn) callStep(ctx context.Context, request int64, step *workflow.Step) (json.RawMessage, error) {
	start := wire.Order{Type: wire.StartStep, Request: request, Step: &wire.Try{Run: t.id, ID: step.ID(), Attempt: step.Attempt()}}
	result, staged, err := t.perform(ctx, start, stepEffects{run: t.run, step: step})
	step.OnSuccess(staged...)
	return result, err
}

type stepEffects struct {
	run  *workflow.Run
	step *workflow.Step
}

func (e stepEffects) apply(ctx context.Context, m *message) (json.RawMessage, error) {
	switch m.Type {
	case wire.Log:
		try := kv.Reveal(*e.step)
		return nil, addLine(try.Call, try.Name, m)
	case wire.Emit:
		return nil, workflow.Emit(ctx, e.step, m.Value)
	case wire.State, wire.Label:
		return nil, annotate(ctx, e.run, m)
	}
	return nil, errNotHere(m, "a step")
}

func (t *turn) undo(ctx context.Context, m *message) error {
	if m.Job == nil {
		t.run.Undo(ctx, m.Name, func(ctx context.Context, step *workflow.Step) error {
			_, err := t.callStep(ctx, m.Request, step)
			return err
		}, bind.In[workflow.StepOptions](m.Policy))
		return nil
	}
	jobs, err := t.children(ctx, m)
	if err == nil {
		t.run.UndoJob(ctx, m.Name, jobs[0])
	}
	return err
}

// children converts the jobs of a request. One that is outside the key's scope fails only the attempt, since another key can mend that.
func (t *turn) children(ctx context.Context, m *message) ([]scheduler.Job, error) {
	given := m.Jobs
	if m.Type != wire.CallBatch {
		given = []api.NewJob{*cmp.Or(m.Job, &api.NewJob{})}
	}
	jobs, err := kv.RetryTransient(ctx, t.db.Process().Log, func() ([]scheduler.Job, error) { return t.worker.Jobs(ctx, given) })
	if err != nil {
		return nil, asBug(fmt.Errorf("step %.300q: %w", m.Name, err))
	}
	return jobs, nil
}

func (t *turn) call(ctx context.Context, m *message, children []scheduler.Job) (read func() (json.RawMessage, error), _ error) {
	if m.Type == wire.Call {
		result, err := workflow.Call[json.RawMessage](ctx, t.run, m.Name, children[0])
		return func() (json.RawMessage, error) { return result, nil }, err
	}
	batch, err := workflow.CallBatch(ctx, t.run, m.Name, children)
	if batch.State == "" {
		return nil, err
	}
	return func() (json.RawMessage, error) { return json.Marshal(bind.Out[api.Batch](batch)) }, err
}

func (t *turn) sleep(ctx context.Context, m *message) error {
	if m.Until.IsZero() {
		return t.run.Sleep(ctx, m.Name, m.WaitOrZero())
	}
	return t.run.SleepUntil(ctx, m.Name, m.Until)
}

// receiveSignal takes each name for that of a question, which a signal satisfies too.
func (t *turn) receiveSignal(ctx context.Context, m *message, o *outcome) {
	var asked question
	cases := make([]workflow.Case, len(m.Signals))
	for i, name := range m.Signals {
		cases[i] = workflow.NewQuestion[json.RawMessage, json.RawMessage](name).Into(&asked)
	}
	var timeout time.Duration
	if m.Wait != nil {
		timeout = max(m.WaitOrZero(), time.Microsecond) // to the library, zero is none
	}
	o.signal, o.err = workflow.Select(ctx, t.run, m.Name, timeout, cases...)
	if o.err != nil {
		return
	}
	content := asked.Payload
	o.read = func() (json.RawMessage, error) { return content, nil }
	asked.Payload = nil
	t.questions[m.Name] = asked
}

func (t *turn) answer(ctx context.Context, m *message) error {
	asked, isReceived := t.questions[m.Question]
	switch {
	case !isReceived:
		return t.inner().Refuse(check.Invalid(fmt.Errorf("step %.300q answers a question that has not been received", m.Name)))
	case m.Failure != nil:
		return asked.Refuse(ctx, t.run, m.Name, m.Failure.Text)
	}
	return asked.Answer(ctx, t.run, m.Name, m.Value)
}
