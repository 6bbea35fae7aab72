package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// A Signal is a type of message to a run, whose payload is a T, stored as JSON.
//
// A signal waits in the run's inbox until a step receives it, so it can be sent before the wait begins. Those of
// one name are received in the order of their sending. One whose payload does not decode is passed over, and
// the waiting step says so.
type Signal[T any] struct{ name string }

// NewSignal returns the signal of that name: 1 to 256 bytes of any UTF-8.
func NewSignal[T any](name string) Signal[T] { return Signal[T]{name: name} }

// Name is the signal's name.
func (s Signal[T]) Name() string { return s.name }

func (Signal[T]) asks() bool { return false }

// Send sends the signal to a run. It fails with [store.ErrNotFound], with [scheduler.ErrState] if the run has an outcome, with
// [store.ErrInvalid] if its workflow has declared other signals, and with [store.ErrTooLarge] past the limits. After [store.ErrUnknown], sending again
// may send it twice, unless it has a [SendOptions.RequestID]. An ordinary job never receives the signal.
func (s Signal[T]) Send(ctx context.Context, run scheduler.JobRef, payload T, options ...SendOptions) error {
	return s.To(run.Queue().Name(), run.ID, payload, options...).send(ctx, run, false)
}

// SendWrite is [Signal.Send] as part of any commit, even the one that enqueues the run.
func (s Signal[T]) SendWrite(run scheduler.JobRef, payload T, options ...SendOptions) store.Write {
	return kv.Hide[store.Write](s.To(run.Queue().Name(), run.ID, payload, options...).write(run, false))
}

// To returns the signal as a message to the run with an id. It needs no store, and is not sent.
func (s Signal[T]) To(queue, id string, payload T, options ...SendOptions) Message {
	return newMessage(queue, id, s.name, payload, options)
}

// Receive is a step that waits for the signal, and returns its payload. If none comes within the timeout, the
// error matches [ErrTimeout]. A timeout of zero is none.
func (s Signal[T]) Receive(ctx context.Context, run *Run, name string, timeout time.Duration) (payload T, err error) {
	_, err = Select(ctx, run, name, timeout, s.Into(&payload))
	return payload, err
}

// A Case is one of the signals that [Select] waits for.
type Case struct {
	inner   steps.Case
	deliver func(run *Run, step string, received schema.StepRecord) error
	err     error
}

// Into returns the case that receives the signal's payload into a variable. nil discards the payload.
func (s Signal[T]) Into(payload *T) Case {
	return Case{
		err: checkSignalName(s.name),
		inner: steps.Case{Signal: s.name, Shape: handler.ShapeOf[T](), Check: func(data json.RawMessage) error {
			_, err := steps.Decode[T](data)
			return err
		}},
		deliver: func(run *Run, step string, received schema.StepRecord) (err error) {
			if payload != nil {
				*payload, err = decode[T](run, step, received)
			}
			return err
		},
	}
}

// Select is [Signal.Receive] for the first of several signals. It returns the name of the one that it received.
// The others stay in the inbox.
func Select(ctx context.Context, run *Run, name string, timeout time.Duration, cases ...Case) (signal string, err error) {
	inner := make([]steps.Case, len(cases))
	for i, c := range cases {
		inner[i] = c.inner
		err = errors.Join(err, c.err)
	}
	if len(cases) == 0 || slices.ContainsFunc(cases, func(c Case) bool { return c.deliver == nil }) {
		err = check.Refuse("it has no case, or one that is zero")
	}
	if err != nil {
		return "", run.refuse(name, err)
	}
	received, err := run.inner().Receive(ctx, name, timeout, inner)
	if err != nil || len(received.Signals) == 0 {
		return "", stepError(err)
	}
	signal = received.Signals[0]
	if i := slices.IndexFunc(cases, func(c Case) bool { return c.inner.Signal == signal }); i >= 0 {
		if err := cases[i].deliver(run, name, received); err != nil {
			return "", err
		}
	}
	return signal, nil
}
