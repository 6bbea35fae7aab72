package handler

import (
	"encoding/json"
	"errors"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// RunInput is what the handler of a workflow needs of its job's record.
type RunInput struct {
	schema.RunState
	Enqueued stamp.Time
	Started  stamp.Time // by the leader's clock
	// HeldKeys is [schema.Queue.HeldKeys].
	HeldKeys []string
	// First says that it is certain that no attempt and no signal came before this attempt.
	First bool
}

// RunOutput says what becomes of a workflow's run. With only Size set, the handler's error decides, as
// for any job.
type RunOutput struct {
	// Size is what the run stores, if the attempt could measure that.
	Size *schema.RunSize
	// Become says that the job must first be marked as a run.
	Become bool
	// ParkUntil parks the run. AwaitsChild says that it then has a child which may not have ended.
	ParkUntil   stamp.Time
	AwaitsChild bool
	// Blocked says what code the run lacks.
	Blocked string
	// End ends a run that has nothing more to undo.
	End *schema.RunEnd
	// Continue starts the run afresh with these arguments.
	Continue json.RawMessage
	// Inbox is what the attempt has left there, or nil if that could not be read.
	Inbox *schema.Inbox
}

// The errors that package scheduler exports, and describes.
var (
	ErrParked = errors.New("the run has stopped here for now")
	ErrUndone = errors.New("the run has been undone")
)

// Err says how an attempt without an error has ended, unless that is the success of its job. o can be nil.
func (o *RunOutput) Err() error {
	switch {
	case o == nil:
		return nil
	case o.End != nil:
		return ErrUndone
	case o.Become, o.ParkUntil != 0, o.Blocked != "", o.Continue != nil:
		return ErrParked
	}
	return nil
}
