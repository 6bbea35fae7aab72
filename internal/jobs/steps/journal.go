package steps

import (
	"context"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/store"
)

// A Journal is where a run is stored.
type Journal interface {
	Now() stamp.Time
	ReadSteps(ctx context.Context) ([]schema.Step, error)
	ReadInbox(ctx context.Context) (schema.Inbox, error)
	// Save applies an entry under the attempt's fence, all or nothing. If what goes with the step
	// is at fault, it fails with a [*Refused]. Any other error ends the attempt.
	Save(ctx context.Context, e *Entry) error
	// CancelChild cancels the job or the batch of a step. It reports whether that exists.
	CancelChild(ctx context.Context, s *schema.Step) (exists bool, err error)
}

// An Entry is a step's next record, and what commits with it.
type Entry struct {
	Step *schema.Step
	// Staged is the user's writes.
	Staged []store.Write
	// Received is a signal to remove from the inbox.
	Received *schema.Signal
	// Unchanged, for a timeout, is an inbox that must not have had a signal since it was read.
	Unchanged *schema.Inbox
	// Children is jobs to enqueue.
	Children []NewJob
	// Batch is applied to the step's batch.
	Batch *schema.BatchSetup
}

// A NewJob is a job, with the template that it was made from.
type NewJob struct {
	Template *schema.Template
	Job      schema.Job
}

// Refused says why an [Entry] cannot apply, though the attempt could have recorded its step.
type Refused struct{ Err error }

func (r *Refused) Error() string { return r.Err.Error() }

func (r *Refused) Unwrap() error { return r.Err }
