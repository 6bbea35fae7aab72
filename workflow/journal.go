package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/jobs/access"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// lastSaveTimeout is how long a step that finishes after its attempt's context has ended tries to record
// that. Without it, a node that is stopping would leave finished work to be done again.
const lastSaveTimeout = time.Second

// A journal is the [steps.Journal] of a run that is stored in etcd.
type journal struct {
	inside inside
	queue  schema.Queue
	call   *handler.Call
}

// inside is what a scheduler shows only to this package.
type inside = access.Scheduler[scheduler.Job, scheduler.BatchInfo]

func insideOf(q scheduler.QueueRef) inside { return access.Open[scheduler.Job, scheduler.BatchInfo](q) }

func (j *journal) Now() stamp.Time { return j.inside.Now() }

func (j *journal) ReadSteps(ctx context.Context) ([]schema.Step, error) {
	db := j.inside.DB()
	return kv.RetryTransient(ctx, db.Process().Log, func() ([]schema.Step, error) {
		return j.queue.ReadSteps(ctx, db.Reader(), j.call.ID)
	})
}

func (j *journal) ReadInbox(ctx context.Context) (schema.Inbox, error) {
	db := j.inside.DB()
	return kv.RetryTransient(ctx, db.Process().Log, func() (schema.Inbox, error) {
		return j.queue.ReadInbox(ctx, db.Reader().Gathered(), j.call.ID)
	})
}

func (j *journal) Save(ctx context.Context, e *steps.Entry) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = rpc.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
		defer cancel()
	}
	db := j.inside.DB()
	own := []kv.Write{j.queue.RecordStep(j.call.ID, e.Step), kv.Reveal(j.call.Committer.Fence())}
	writes := slices.Concat(own, j.writesWith(e))
	_, err := db.Committer().CommitWithRetry(ctx, writes...)
	refusal, refused := errors.AsType[*kv.Refusal](err)
	switch {
	case err == nil:
		j.count(ctx, e.Step)
		return nil
	case errors.Is(err, schema.ErrStepRecorded):
		return scheduler.Snooze(0) // an earlier try has applied; the next attempt reads what is recorded
	case ctx.Err() != nil, len(writes) == len(own), refused && refusal.Index < len(own):
		return fmt.Errorf("record step %q: %w", e.Step.Name, err)
	}
	return &steps.Refused{Err: err}
}

// writesWith returns the writes that commit with an entry's step.
func (j *journal) writesWith(e *steps.Entry) []kv.Write {
	writes := kv.RevealAll(e.Staged)
	if e.Received != nil {
		writes = append(writes, schema.TakeSignal(e.Received))
	}
	if e.Unchanged != nil {
		writes = append(writes, j.queue.NoSignalSince(j.call.ID, e.Unchanged.Revision))
	}
	for _, child := range e.Children {
		writes = append(writes, j.queue.EnqueueChild(child.Template, child.Job))
	}
	if e.Batch != nil {
		batch := e.Step.Child
		writes = append(writes, j.queue.Sibling(batch.Queue).SetUpBatch(batch.Name, *e.Batch, j.Now()))
	}
	return writes
}

func (j *journal) count(ctx context.Context, s *schema.Step) {
	outcome := string(s.State)
	if s.State == schema.Pending && s.Attempts > 0 {
		outcome = "retried"
	} else if !s.State.Final() {
		return
	}
	j.inside.DB().Process().Telemetry.StepRecorded(ctx, j.call.Queue, j.call.Kind, outcome)
}

func (j *journal) CancelChild(ctx context.Context, s *schema.Step) (exists bool, err error) {
	err = cancelChild(ctx, j.inside, s, false)
	switch {
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrCorrupt):
		return false, nil
	case errors.Is(err, scheduler.ErrState):
		return true, nil // it has just ended, and so has woken the run
	}
	return true, err
}

func cancelChild(ctx context.Context, in inside, s *schema.Step, force bool) error {
	if s.Kind == schema.BatchStep {
		return in.CancelBatch(ctx, s.Child.Queue, s.Child.Name)
	}
	return in.Cancel(ctx, s.Child.Queue, s.Child.Name, force)
}
