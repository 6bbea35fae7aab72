package workflowtest

import (
	"time"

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

// Send sends a signal, so long after the start of the run.
func Send[T any](after time.Duration, signal workflow.Signal[T], payload T) Event {
	return Event{apply: func(sim *simulation) error {
		data, err := handler.EncodeOutput("the payload", payload, limits.MaxSize)
		sim.schedule(after, func() { sim.journal.deliver(schema.Signal{Name: signal.Name(), Payload: data}) })
		return err
	}}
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
	return Event{apply: func(sim *simulation) error {
		sim.journal.failures[step] = err
		return nil
	}}
}

// Child gives the result of the job that a step calls. Children do not run. Without this or [Fail], they
// succeed at once with no result.
func Child[T any](step string, result T) Event {
	return Event{apply: func(sim *simulation) (err error) {
		sim.journal.results[step], err = handler.EncodeOutput("the result", result, limits.MaxSize)
		return err
	}}
}
