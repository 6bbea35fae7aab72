package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/workflow"
)

// maxRequests bounds the steps and the undos that one call of a function can ask for, also while it is only replayed.
const maxRequests = 2 * steps.MaxSteps

// A turn is one call of a workflow's function in the worker.
//
// The function asks for steps, and says when it has come to rest. Only then is it given an outcome: one, and the earliest that is known.
// So each call sees the outcomes in the same order. A step that has to wait gets no reply at all, which no code can catch.
type turn struct {
	*task
	flow workflow.Workflow[json.RawMessage, json.RawMessage]
	run  *workflow.Run

	requests, replies int
	isAtRest          bool
	isParked          bool // a step has to wait
	// running counts the steps whose functions the worker runs, and saving those that are being recorded after that.
	running, saving int
	returned        chan struct{}
	recorded        chan outcome

	ready     []outcome
	failures  map[string]error // by step
	questions map[string]question
}

// An outcome is what has become of a request for a step.
type outcome struct {
	request  int64
	step     string
	finished stamp.Time
	// read returns the result. That can be large, so it is read only when its turn comes.
	read   func() (json.RawMessage, error)
	signal string
	err    error
}

func (c *connection) callWorkflow(ctx context.Context, flow workflow.Workflow[json.RawMessage, json.RawMessage], run *workflow.Run, args json.RawMessage) (json.RawMessage, error) {
	t := &turn{
		task:      c.newTask(),
		flow:      flow,
		run:       run,
		returned:  make(chan struct{}),
		recorded:  make(chan outcome),
		failures:  map[string]error{},
		questions: map[string]question{},
	}
	defer t.close()
	t.inner().Suspend()
	start := wire.Order{Type: wire.StartRun, Job: describe(ctx, t.inner().Call), Value: args}
	start.Job.Version = run.Version()
	if err := t.send(ctx, start); err != nil {
		return nil, t.awaitEnd(ctx, err)
	}
	// The worker keeps the function's undos until the attempt is over.
	context.AfterFunc(ctx, func() { t.sendNow(wire.Order{Type: wire.Forget}) })

	done, err := t.converse(ctx)
	for t.running+t.saving > 0 {
		t.await(nil, nil)
	}
	if err != nil {
		return nil, err
	}
	t.inner().DropWaits()
	return t.conclude(done)
}

func (t *turn) inner() *steps.Run { return kv.Reveal(*t.run) }

// converse returns the function's last message, or [workflow.ErrParked] once that can go no further.
func (t *turn) converse(ctx context.Context) (done *message, _ error) {
	for ctx.Err() == nil {
		m := t.take()
		mayReply := t.isAtRest && t.saving == 0
		var err error
		switch {
		case m != nil && m.mistake != nil:
			err = asBug(m.mistake)
		case m != nil && m.Type == wire.Done:
			return m, nil
		case m != nil:
			err = t.hear(ctx, m)
		case mayReply && len(t.ready) > 0:
			err = t.reply(ctx)
		case mayReply && t.running == 0 && t.isParked:
			err = workflow.ErrParked
		default:
			t.await(t.hasMail, ctx.Done())
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

// await returns when a step has moved on, or one of two channels is ready.
func (t *turn) await(mail, end <-chan struct{}) {
	select {
	case <-t.returned:
		t.running--
		t.saving++
	case o := <-t.recorded:
		t.saving--
		t.settle(o)
	case <-mail:
	case <-end:
	}
}

func (t *turn) hear(ctx context.Context, m *message) error {
	t.isAtRest = m.Type == wire.Idle && m.Seen == t.replies
	switch m.Type {
	case wire.Idle:
		return nil
	case wire.State, wire.Label:
		return asBug(annotate(ctx, t.run, m))
	}
	t.requests++
	if t.requests > maxRequests {
		return t.inner().Refuse(fmt.Errorf("the run is %w: it has asked for over %d steps", check.ErrTooLarge, maxRequests))
	}
	return t.begin(ctx, m)
}

// settle takes in an outcome. Any error but a step's own failure means that the attempt is to end.
func (t *turn) settle(o outcome) {
	_, hasFailed := errors.AsType[*workflow.StepError](o.err)
	if o.err != nil && !hasFailed {
		t.isParked = true
		return
	}
	o.finished = t.inner().FinishOf(o.step)
	at, _ := slices.BinarySearchFunc(t.ready, o.finished+1, func(other outcome, finished stamp.Time) int { return cmp.Compare(other.finished, finished) })
	t.ready = slices.Insert(t.ready, at, o)
}

// reply gives the function the earliest outcome.
func (t *turn) reply(ctx context.Context) (err error) {
	o := t.ready[0]
	t.ready = t.ready[1:]
	reply := wire.Order{Type: wire.Reply, Request: o.request, Signal: o.signal}
	if failure, hasFailed := errors.AsType[*workflow.StepError](o.err); hasFailed {
		t.failures[o.step] = failure
		reply.Failure = &wire.StepFailure{Text: failure.Text, TimedOut: errors.Is(failure, workflow.ErrTimeout)}
	}
	if o.read != nil {
		reply.Value, err = o.read()
	}
	if err != nil {
		return err
	}
	t.replies++
	t.isAtRest = false
	if err := t.send(ctx, reply); err != nil {
		return t.awaitEnd(ctx, err)
	}
	return nil
}

// conclude returns what the function has.
func (t *turn) conclude(done *message) (json.RawMessage, error) {
	failure := done.Failure
	switch {
	case failure == nil && done.Continue:
		return nil, t.flow.Continue(t.run, done.Value)
	case failure == nil:
		return done.Value, nil
	case t.failures[failure.Step] != nil:
		return nil, stepFailure{text: failure.Text, cause: t.failures[failure.Step]}
	}
	return nil, asBug(failure.Err())
}

// asBug has an error fail only the attempt, as a panic does in Go, unless it says otherwise. So a deploy can still mend the run.
func asBug(err error) error {
	if err == nil || handler.AsRetryError(err) != nil {
		return err
	}
	return &handler.RetryError{Err: err, AtLeast: true}
}

// A stepFailure is the worker's text for the failure of a step.
type stepFailure struct {
	text  string
	cause error
}

func (f stepFailure) Error() string { return cmp.Or(f.text, f.cause.Error()) }

func (f stepFailure) Unwrap() error { return f.cause }

// annotate sets a run's state, or adds a label.
func annotate(ctx context.Context, run *workflow.Run, m *message) error {
	if m.Type == wire.Label {
		return run.AddLabel(ctx, m.Name, m.Text)
	}
	workflow.SetState(ctx, run, m.Value)
	return nil
}
