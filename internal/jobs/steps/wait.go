package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// Sleep waits until the time that end gives, from the time at which the step began.
func (r *Run) Sleep(ctx context.Context, name string, end func(start stamp.Time) stamp.Time) error {
	_, err := r.take(ctx, request{name: name, kind: schema.SleepStep}, func(s *step) error {
		if s.isNew {
			s.Until = min(max(end(s.Started), s.Started), schema.Never)
		}
		if s.Until <= r.now() {
			s.State = schema.Succeeded
			return s.save(Entry{})
		}
		if s.isNew {
			return cmp.Or(s.save(Entry{}), s.park(s.Until))
		}
		return s.park(s.Until)
	})
	return err
}

// A Case is a signal that a step waits for.
type Case struct {
	Signal string
	// Check says why a payload cannot be received.
	Check func(payload json.RawMessage) error
	Shape handler.Shape
}

// Receive waits for the first of some signals, without a time limit if timeout is zero. The record that it
// returns has the name and the payload of the one that it received.
func (r *Run) Receive(ctx context.Context, name string, timeout time.Duration, cases []Case) (schema.StepRecord, error) {
	r.locked(func() { r.hasReceived = true })
	return r.take(ctx, request{name: name, kind: schema.SignalStep, hasResult: true}, func(s *step) error {
		if s.isNew && timeout != 0 {
			s.Until = s.Started.Add(timeout)
		}
		return s.receive(cases)
	})
}

func (s *step) receive(cases []Case) error {
	var problem string
	var shape handler.Shape
	var content []byte
	var unread, misfit error
	signal, inbox, err := s.run.inbox.take(s.run.ctx, func(signal *schema.Signal) bool {
		i := slices.IndexFunc(cases, func(c Case) bool { return c.Signal == signal.Name })
		if i < 0 || unread != nil {
			return false
		}
		content, unread = s.run.Journal.Open(s.run.ctx, signal.Payload)
		if unread != nil {
			return false
		}
		shape = cases[i].Shape
		misfit = callback.Catch(func() error { return cases[i].Check(content) })
		if misfit != nil && !signal.Asks {
			problem = schema.ErrorText(fmt.Sprintf("a signal %q was passed over, as its payload does not decode: %v", signal.Name, misfit))
		}
		return misfit == nil || signal.Asks
	})
	if err := cmp.Or(err, unread); err != nil {
		return s.run.abandon(err)
	}
	if signal != nil && misfit != nil { // its caller waits, and must be told
		if err := s.save(Entry{Question: signal, Refusal: schema.ErrorText("its payload does not decode: " + misfit.Error())}); err != nil {
			return err
		}
		return s.receive(cases)
	}
	if signal != nil {
		if signal.Asks {
			s.Request = signal.Request
		}
		s.State = schema.Succeeded
		s.Signals = []string{signal.Name}
		s.setResult(content, shape)
		s.Error = ""
		return s.save(Entry{Received: signal})
	}

	var names []string
	for _, c := range cases {
		names = append(names, c.Signal)
	}
	changed := s.Error != problem || !slices.Equal(s.Signals, names)
	s.Signals = names
	s.Error = problem
	switch {
	case s.Until != 0 && s.Until <= s.run.now():
		return s.timeOut(inbox)
	case changed:
		return cmp.Or(s.save(Entry{}), s.park(s.Until))
	}
	return s.park(s.Until)
}

// timeOut records the timeout, unless a signal has come since the inbox was read. That may be the one that
// the step waits for, so the next attempt looks again.
func (s *step) timeOut(inbox *schema.Inbox) error {
	s.State = schema.Failed
	s.TimedOut = true
	s.Error = fmt.Sprintf("no signal came within %v", max(s.Until.Sub(s.Started), 0))
	err := s.save(Entry{Unchanged: inbox})
	if _, refused := errors.AsType[*Refused](err); refused {
		return s.park(s.run.now())
	}
	return err
}

// Answer is a step that answers a question with a value, or refuses it for a reason. A plain signal has no request, and gets neither.
func (r *Run) Answer(ctx context.Context, name string, question schema.Signal, value json.RawMessage, refusal string) error {
	_, err := r.take(ctx, request{name: name, kind: schema.AnswerStep}, func(s *step) error {
		s.State = schema.Succeeded
		s.setResult(value, nil)
		s.Error = schema.ErrorText(refusal)
		if question.Request == "" {
			return s.save(Entry{})
		}
		return s.save(Entry{Question: &question, Refusal: s.Error})
	})
	return err
}
