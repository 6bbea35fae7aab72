package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/scheduler"
)

// ErrUnanswered means that a run has ended, or has continued, without answering a question. It matches [scheduler.ErrState].
var ErrUnanswered = engine.ErrUnanswered

// A RefusedError is the error of a question that its run has refused.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return "the run has refused: " + e.Reason }

// A Question is a type of message to a run whose sender waits for an answer. Its payload is a Q and its answer an A, both stored as JSON.
//
// It waits in the run's inbox as a [Signal] does. One whose payload does not decode is refused.
type Question[Q, A any] struct{ name string }

// NewQuestion returns the question of that name: 1 to 256 bytes of any UTF-8.
func NewQuestion[Q, A any](name string) Question[Q, A] { return Question[Q, A]{name: name} }

// Name is the question's name.
func (q Question[Q, A]) Name() string { return q.name }

func (Question[Q, A]) asks() bool { return true }

// Ask sends the question, and waits for its answer. It fails as [Signal.Send] does, with a [*RefusedError], or with [ErrUnanswered].
//
// If ctx ends, the question stays asked. With a [SendOptions.RequestID], another call then asks nothing, and waits for the same answer.
func (q Question[Q, A]) Ask(ctx context.Context, run scheduler.JobRef, payload Q, options ...SendOptions) (answer A, _ error) {
	requestID, err := q.Send(ctx, run, payload, options...)
	if err != nil {
		return answer, err
	}
	return q.Wait(ctx, run, requestID)
}

// Send is the first half of [Question.Ask]. It returns the request's id, also if it fails, and generates one if need be.
func (q Question[Q, A]) Send(ctx context.Context, run scheduler.JobRef, payload Q, options ...SendOptions) (requestID string, _ error) {
	m := newMessage(run.Queue().Name(), run.ID, q.name, payload, options)
	if m.RequestID == "" {
		m.RequestID = uuid.Must(uuid.NewV7()).String() // crypto/rand does not fail
	}
	return m.RequestID, m.send(ctx, run, true)
}

// Wait is the second half. It also fetches an answer again, with no worker, and fails with [store.ErrNotFound] once that is no longer kept.
func (q Question[Q, A]) Wait(ctx context.Context, run scheduler.JobRef, requestID string) (answer A, _ error) {
	queue, err := open(run)
	var found schema.Question
	err = errors.Join(err, check.Name("the request's id", requestID))
	if err == nil {
		found, err = queue.AwaitAnswer(ctx, run.ID, requestID)
	}
	switch {
	case err != nil:
	case found.Name != "" && found.Name != q.name:
		err = check.Invalid(fmt.Errorf("request %q was the question %q", requestID, found.Name))
	case found.Answer == nil:
		err = ErrUnanswered
	case found.Answer.Refusal != "":
		err = &RefusedError{Reason: found.Answer.Refusal}
	default:
		answer, err = steps.Decode[A](found.Answer.Value)
	}
	return answer, wrap("ask", run, err)
}

// An Asked is a question that a run has received. Answer it or refuse it, at once or after any further steps.
type Asked[Q, A any] struct {
	Payload Q

	question schema.Signal
}

// Receive is a step that waits for the question, as [Signal.Receive] does for a signal.
func (q Question[Q, A]) Receive(ctx context.Context, run *Run, name string, timeout time.Duration) (asked Asked[Q, A], err error) {
	_, err = Select(ctx, run, name, timeout, q.Into(&asked))
	return asked, err
}

// Into returns the case of a [Select] that receives the question into a variable.
func (q Question[Q, A]) Into(asked *Asked[Q, A]) Case {
	if asked == nil {
		return Case{}
	}
	c := NewSignal[Q](q.name).Into(&asked.Payload)
	deliverPayload := c.deliver
	c.deliver = func(run *Run, step string, received schema.StepRecord) error {
		*asked = Asked[Q, A]{question: schema.Signal{Name: q.name, Request: received.Request}}
		return deliverPayload(run, step, received)
	}
	return c
}

// Answer is a step that stores the answer, which can be as large as a step's result. A question keeps its first answer.
func (a Asked[Q, A]) Answer(ctx context.Context, run *Run, name string, answer A) error {
	data, err := handler.EncodeResult(run.inner().Call, "the answer", answer)
	if err != nil {
		return run.refuse(name, err)
	}
	return a.reply(ctx, run, name, data, "")
}

// Refuse is [Asked.Answer] that has the sender get a [*RefusedError].
func (a Asked[Q, A]) Refuse(ctx context.Context, run *Run, name, reason string) error {
	return a.reply(ctx, run, name, nil, cmp.Or(reason, "it gave no reason"))
}

func (a Asked[Q, A]) reply(ctx context.Context, run *Run, name string, answer json.RawMessage, refusal string) error {
	if a.question.Name == "" {
		return run.refuse(name, check.Refuse("it answers a question that has not been received"))
	}
	return stepError(run.inner().Answer(ctx, name, a.question, answer, refusal))
}
