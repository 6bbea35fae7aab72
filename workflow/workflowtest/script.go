package workflowtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	limits "github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// An Event is something that happens to a run from outside.
type Event struct {
	apply func(*simulation) error
}

// Send sends a signal, so long after the start of the run. One that comes after the run's end is dropped.
func Send[T any](after time.Duration, signal workflow.Signal[T], payload T) Event {
	return Event{apply: func(sim *simulation) error { return send(sim, after, schema.Signal{Name: signal.Name()}, payload) }}
}

// Ask asks a question, so long after the start of the run. See [Result.Answers].
func Ask[Q, A any](after time.Duration, question workflow.Question[Q, A], payload Q) Event {
	return Event{apply: func(sim *simulation) error {
		signal := schema.Signal{Name: question.Name(), Asks: true, Request: strconv.Itoa(len(sim.journal.answers))}
		sim.journal.answers = append(sim.journal.answers, Answer{Question: signal.Name, Err: workflow.ErrUnanswered})
		return send(sim, after, signal, payload)
	}}
}

func send[T any](sim *simulation, after time.Duration, signal schema.Signal, payload T) (err error) {
	signal.Payload, err = handler.EncodeOutput("the payload", payload, limits.MaxSize)
	sim.schedule(after, func() { sim.journal.deliver(signal) })
	return errors.Join(err, sim.declared.Check(sim.job.Kind, &signal))
}

// Cancel cancels the run, so long after its start.
func Cancel(after time.Duration) Event {
	return Event{apply: func(sim *simulation) error {
		sim.schedule(after, func() { sim.beginEnding(schema.Cancelled, scheduler.ErrCancelled) })
		return nil
	}}
}

// Fail has every attempt at a step or an undo fail with err, without its function being called. For a step
// that is a child or a batch, that is how the child ends.
func Fail(step string, err error) Event {
	if err == nil {
		return Event{apply: func(*simulation) error { return check.Refuse("Fail has no error") }}
	}
	return forStep(step, failEvent, outcome{err: err}, nil)
}

// Stub gives the result of a step, whose function is then not called. It also does for a child.
func Stub[T any](step string, result T) Event { return withResult(step, stubEvent, result) }

// Child gives the result of the job that a step calls. Children do not run. Without this or [Fail], they
// succeed at once with no result.
func Child[T any](step string, result T) Event { return withResult(step, childEvent, result) }

// Batch has so many of the jobs of a step's batch fail. The others succeed.
func Batch(step string, failed int) Event {
	return forStep(step, batchEvent, outcome{failed: failed}, check.AtLeast("the number of failed jobs", failed, 0))
}

func withResult[T any](step string, kind eventKind, result T) Event {
	data, err := handler.EncodeOutput("the result", result, limits.MaxSize)
	return forStep(step, kind, outcome{result: data}, err)
}

func forStep(step string, kind eventKind, o outcome, err error) Event {
	return Event{apply: func(sim *simulation) error {
		sim.journal.script[target{kind: kind, step: step}] = new(o)
		return err
	}}
}

// An eventKind is the name of the function that has made an event for a step.
type eventKind string

const (
	failEvent  eventKind = "Fail"
	stubEvent  eventKind = "Stub"
	childEvent eventKind = "Child"
	batchEvent eventKind = "Batch"
)

// A script is the events that name a step.
type script map[target]*outcome

type target struct {
	kind eventKind
	step string
}

// An outcome is what such an event gives its step.
type outcome struct {
	err    error
	result json.RawMessage
	failed int

	isUsed bool
}

// use returns nil if there is no such event.
func (s script) use(step string, kind eventKind) *outcome {
	o := s[target{kind: kind, step: step}]
	if o != nil {
		o.isUsed = true
	}
	return o
}

// checkUsed fails if an event has had no effect, so that the test would not test what it says.
func (s script) checkUsed(recorded []string) error {
	var unused []string
	for t, o := range s {
		if !o.isUsed {
			unused = append(unused, fmt.Sprintf("%s(%q)", t.kind, t.step))
		}
	}
	if len(unused) == 0 {
		return nil
	}
	slices.Sort(unused)
	return fmt.Errorf("%w: %s; the run had the steps %q", ErrUnmatched, strings.Join(unused, ", "), recorded)
}
