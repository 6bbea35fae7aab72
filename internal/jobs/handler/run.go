package handler

import (
	"encoding/json"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// RunInput is what the handler of a workflow needs of its job's record.
type RunInput struct {
	schema.RunState
	Enqueued stamp.Time
	Started  stamp.Time // by the leader's clock
	// First says that it is certain that no attempt came before this one.
	First bool
}

// RunOutput says what becomes of a workflow's run. With only Bytes set, the handler's error decides, as
// for any job.
type RunOutput struct {
	// Bytes is the size of the run's steps, or zero if that has not changed.
	Bytes int
	// Become says that the job must first be marked as a run.
	Become bool
	// ParkUntil parks the run.
	ParkUntil stamp.Time
	// Outcome ends a run that has nothing left to undo. Why is the error to store with it, if any.
	Outcome schema.State
	Why     string
	// Continue starts the run afresh with these arguments.
	Continue json.RawMessage
}
