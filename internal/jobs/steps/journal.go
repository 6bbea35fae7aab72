package steps

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// A Journal is where a run is stored.
type Journal interface {
	Now() stamp.Time
	// ReadSteps leaves their results as they are stored, as ReadInbox does its payloads. So nobody fetches one that is not used.
	ReadSteps(ctx context.Context) ([]schema.Step, error)
	ReadInbox(ctx context.Context) (schema.Inbox, error)
	// Save applies an entry under the attempt's fence, all or nothing. If what goes with the step
	// is at fault, it fails with a [*Refused]. Any other error ends the attempt.
	Save(ctx context.Context, e *Entry) error

	// ForgetRequests deletes the oldest of those that the run has had, if there are many.
	ForgetRequests(ctx context.Context) error

	// Open reads such a result or payload. OpenOfChild reads the content of a child, whose tenant may be another.
	Open(ctx context.Context, stored []byte) ([]byte, error)
	OpenOfChild(ctx context.Context, stored []byte) ([]byte, error)
	// Digest keys a digest of content, if that is encrypted.
	Digest(ctx context.Context, digest string) (string, error)

	// ReadJobs reads the jobs of a queue that have these ids, and returns them by id.
	ReadJobs(ctx context.Context, queue string, ids ...string) (map[string]*schema.FullJob, error)
	// ChildIsLive reports whether the job or the batch of a step has yet to end. If so, its end wakes the run.
	ChildIsLive(ctx context.Context, s *schema.Step) (bool, error)
	// CancelChild cancels the job or the batch of a step.
	CancelChild(ctx context.Context, s *schema.Step) error
	// RetryMembers retries those of a step's batch that have not succeeded.
	RetryMembers(ctx context.Context, s *schema.Step) error
}

// An Entry is a step's next record, and what commits with it.
type Entry struct {
	Step *schema.Step
	// NewResult says that the step's result is not yet as it is stored. A save makes it so.
	NewResult bool
	// Undos is the records of undos that have been registered.
	Undos []*schema.Step
	// Staged is the user's writes.
	Staged []store.Write
	// Received is a signal to remove from the inbox.
	Received *schema.Signal
	// Question is one that the step answers with its result, or refuses for a reason. If it has a key, it is still in the inbox.
	Question *schema.Signal
	Refusal  string
	// State, unless it is nil, is the run's new one.
	State json.RawMessage
	// Unchanged, for a timeout, is an inbox that must not have had a signal since it was read.
	Unchanged *schema.Inbox
	// Children is jobs to enqueue.
	Children []NewJob
	// Batch is applied to the step's batch.
	Batch *schema.BatchSetup
	// Reopen opens the step's batch again, for that parent.
	Reopen *schema.Parent
}

// Steps returns all the steps that the entry records.
func (e *Entry) Steps() []*schema.Step { return append(slices.Clip(e.Undos), e.Step) }

// size is about what its steps take in etcd.
func (e *Entry) size() (size int) {
	for _, s := range e.Steps() {
		size += s.Size()
	}
	if e.NewResult && len(e.Step.Result) > payload.MaxOutput {
		size -= len(e.Step.Result)
	}
	return size
}

// A NewJob is a job, with the template that it was made from.
type NewJob struct {
	Template *schema.Template
	Job      schema.Job
	// Old, if it is set, is the earlier child whose place it takes: see [schema.Queue.RestartChild].
	Old  *schema.FullJob
	Redo schema.Redo
}

// Refused says why an [Entry] cannot apply, though the attempt could have recorded its step.
type Refused struct{ Err error }

func (r *Refused) Error() string { return r.Err.Error() }
func (r *Refused) Unwrap() error { return r.Err }
