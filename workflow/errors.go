package workflow

import (
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/scheduler"
)

var (
	// ErrParked is the error of a step that has no outcome yet: the run has to wait, or is being cancelled, or
	// has lost its worker. Pass it up. No step starts after it, and what the function returns is ignored.
	ErrParked = steps.ErrParked
	// ErrTimeout matches the [*StepError] of a wait to which no signal came in time.
	ErrTimeout = errors.New("no signal came in time")
)

// A StepError is the outcome of a step that has failed for good. It is made from the step's record, so that
// the function sees the same on each call. The type of the step's own error is therefore lost: return an
// outcome that the function must tell apart as the step's result.
type StepError struct {
	Step string
	// Text is the first 8 KiB of the last error.
	Text string

	failure *steps.Failure
}

func (e *StepError) Error() string { return fmt.Sprintf("step %q: %s", e.Step, e.Text) }

// Is matches [ErrTimeout] for a wait that has timed out.
func (e *StepError) Is(target error) bool {
	return e.failure != nil && (target == error(e.failure) || target == ErrTimeout && e.failure.TimedOut)
}

// stepError gives a step's failure its public type.
func stepError(err error) error {
	if failure, ok := err.(*steps.Failure); ok { //nolint:errorlint // only the step's own, not the cause of a context
		return &StepError{Step: failure.Name, Text: failure.Error(), failure: failure}
	}
	return err
}

// A RunError is the error of [Workflow.Wait] for a run that has failed, expired or been cancelled.
type RunError struct {
	scheduler.JobInfo
}

func (e *RunError) Error() string {
	text := fmt.Sprintf("run %q has the outcome %s", e.ID, e.State)
	if last := len(e.Errors) - 1; e.State == scheduler.Failed && last >= 0 {
		text += ": " + e.Errors[last].Text
	}
	return text
}
