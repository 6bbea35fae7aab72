package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A State is where a job stands.
type State string

// The states. The reader's clock tells the first three apart.
const (
	// Scheduled is waiting for its time, or for a retry.
	Scheduled State = "scheduled"
	// Waiting is a workflow's run that waits for a time, a signal or a child, or a job that waits to be finished: see
	// [Attempt.FinishLater]. It holds no slot.
	Waiting State = "waiting"
	// Ready is due, and waiting for a worker or a limit.
	Ready State = "ready"
	// Running is assigned to a worker, where it may wait briefly for a slot.
	Running State = "running"
	// Succeeded is an outcome.
	Succeeded State = "succeeded"
	// Failed is the outcome of a job that will not be tried again: a dead letter.
	Failed State = "failed"
	// Cancelled is an outcome.
	Cancelled State = "cancelled"
	// Expired is the outcome of a job that could not start in time: see [Options.ExpiresAt].
	Expired State = "expired"
	// Corrupt is the state in listings of a job whose record does not decode. It
	// does not run, and can be deleted.
	Corrupt State = "corrupt"
)

// Final reports whether the state is an outcome.
func (s State) Final() bool { return schema.State(s).Final() }

// JobInfo is a stored job. Times are in UTC, and zero if they have not come.
type JobInfo struct {
	// Job is the job as it was enqueued, with its queue and id filled in, and
	// After and ExpiresAfter turned into times. Of a debounce it has only the key, while it waits.
	Job
	State State
	// Incarnation tells it from an earlier job with the same id.
	Incarnation int64
	// Schedule is the schedule that made it, or empty.
	Schedule string
	// Parent is the run that has started it, and Follows the batch whose follow-up it is. Each is nil if there is none.
	Parent, Follows *Link
	// Worker is the worker that has it. A cancelled job keeps its worker until its
	// handler has returned.
	Worker string

	EnqueuedAt time.Time
	// ScheduledAt is when it was first due, and DueAt when its latest or next
	// attempt is. DueAt is zero for a run that waits without a time limit.
	ScheduledAt, DueAt time.Time
	// StartedAt is when its latest attempt was assigned.
	StartedAt  time.Time
	FinishedAt time.Time

	// Failures counts the attempts that failed, and Lost those that went with their
	// worker. For a workflow's run, both start again whenever it waits, continues, or begins to undo.
	Failures, Lost int
	// Errors is the last five, oldest first.
	Errors []AttemptError
	// Progress and Result are what its handlers stored, or nil. The progress of a workflow's run is the state that it has published.
	Progress, Result json.RawMessage
	// UnreadSignals counts those that a run has ended without receiving.
	UnreadSignals int
	// Blocked says what code a workflow's run lacks, or is empty. Such a run is [Waiting], and goes on by itself
	// once that code is deployed.
	Blocked string
	// Trimmed says that the job's arguments, errors and result have been deleted, for the
	// limit on the bytes of finished jobs. The rest is kept while its id deduplicates. A job that the archive has is shown whole instead.
	Trimmed bool
	// Omitted says why some of its content is left out, or is nil: this process lacks the key or the blobs, or a blob is damaged. An
	// error's text is then "[encrypted]". Such a Job cannot be enqueued again.
	Omitted error
}

// A Link names a job or a batch that another has to do with.
type Link = struct{ Queue, Name string }

// An AttemptError is why an attempt failed.
type AttemptError struct {
	Attempt int
	At      time.Time
	Node    string
	// Text is the first 8 KiB of the error, or of a panic and its stack.
	Text string
}

// newJobInfo opens the job's content.
func (q QueueRef) newJobInfo(ctx context.Context, j schema.FullJob, now stamp.Time) JobInfo {
	o := q.s.payloads().Opener(ctx, j.Tenant)
	j.Open(o)
	enqueued := schema.Template{
		Kind:      j.Kind,
		Queue:     q.name,
		ID:        j.ID,
		At:        j.At,
		Priority:  j.Priority,
		Key:       j.Key,
		KeyLimit:  j.KeyLimit,
		MaxLost:   j.MaxLost,
		Tenant:    j.Tenant,
		Labels:    j.Labels,
		ExpiresAt: j.Expires,
		Unique:    j.Unique,
		Debounce:  &schema.Debounce{Key: j.Debounce},
		Batch:     j.Batch,
		Workflow:  j.Run != nil,
		Body:      j.Work,
	}
	info := JobInfo{
		Job:         jobOf(&enqueued),
		State:       State(j.Phase(now)),
		Incarnation: j.Created,
		Schedule:    j.Schedule,
		Worker:      j.Worker,
		EnqueuedAt:  j.Enqueued.Time(),
		ScheduledAt: j.ScheduledAt().Time(),
		DueAt:       cmp.Or(j.Due(), j.Enqueued).Time(),
		StartedAt:   j.Started.Time(),
		FinishedAt:  j.Finished.Time(),
		Failures:    int(j.Failures),
		Lost:        int(j.Lost),
		Progress:    j.Progress,
		Result:      j.Result,
		Trimmed:     j.Trimmed,
		Omitted:     o.Err,
	}
	info.err = o.Err
	info.UnreadSignals = j.Unread()
	if j.Parent != nil {
		info.Parent = &Link{Queue: j.Parent.Queue, Name: j.Parent.ID}
	}
	if batch := j.Work.Follows; batch != nil {
		info.Follows = &Link{Queue: batch.Queue, Name: batch.Name}
	}
	if j.IsBlocked() {
		info.Blocked = j.Run.Blocked.Why
	}
	if j.Due() == schema.Never {
		info.DueAt = time.Time{}
	}
	for _, e := range j.Errors {
		info.Errors = append(info.Errors, AttemptError{Attempt: e.Attempt, At: e.At.Time(), Node: e.Node, Text: e.Text})
	}
	return info
}
