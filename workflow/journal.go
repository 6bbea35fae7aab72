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
type inside = access.Scheduler[scheduler.Job, scheduler.JobRef, scheduler.BatchInfo]

func insideOf(q scheduler.QueueRef) inside {
	return access.Open[scheduler.Job, scheduler.JobRef, scheduler.BatchInfo](q)
}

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
	for _, undo := range e.Undos {
		own = append(own, j.queue.RecordStep(j.call.ID, undo))
	}
	batch, err := j.readBatchFor(ctx, e)
	if err != nil {
		return err
	}
	writes := slices.Concat(own, j.writesWith(e, batch))
	_, err = db.Committer().CommitWithRetry(ctx, writes...)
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

// readBatchFor reads the step's batch, if the entry takes that or its members up again.
func (j *journal) readBatchFor(ctx context.Context, e *steps.Entry) (schema.Batch, error) {
	restarts := slices.ContainsFunc(e.Children, func(child steps.NewJob) bool { return child.Old != nil })
	if e.Step.Kind != schema.BatchStep || e.Reopen == nil && !restarts {
		return schema.Batch{}, nil
	}
	db := j.inside.DB()
	child := e.Step.Child
	batch, err := kv.RetryTransient(ctx, db.Process().Log, func() (schema.Batch, error) {
		return j.queue.Sibling(child.Queue).ReadBatch(ctx, db.Reader(), child.Name)
	})
	if errors.Is(err, kv.ErrNotFound) || errors.Is(err, kv.ErrCorrupt) {
		err = &steps.Refused{Err: fmt.Errorf("its batch %q is no longer stored, so which jobs have succeeded is unknown; to run them all again, retry from this step", child.Name)}
	}
	return batch, err
}

// writesWith returns the writes that commit with an entry's step.
func (j *journal) writesWith(e *steps.Entry, batch schema.Batch) []kv.Write {
	writes := kv.RevealAll(e.Staged)
	if e.Received != nil {
		writes = append(writes, schema.TakeSignal(e.Received))
	}
	if e.Unchanged != nil {
		writes = append(writes, j.queue.NoSignalSince(j.call.ID, e.Unchanged.Revision))
	}
	for _, child := range e.Children {
		if child.Old == nil {
			writes = append(writes, j.queue.EnqueueChild(child.Template, child.Job))
			continue
		}
		child.Job.BatchSince = batch.Incarnation // its record is older than the batch
		writes = append(writes, j.queue.RestartChild(child.Old, child.Template, child.Job, child.Redo))
	}
	if e.Batch != nil {
		writes = append(writes, j.queue.Sibling(e.Step.Child.Queue).SetUpBatch(e.Step.Child.Name, *e.Batch, j.Now()))
	}
	if e.Reopen != nil {
		writes = append(writes, j.queue.Sibling(e.Step.Child.Queue).ReopenBatch(batch, e.Reopen, j.Now()))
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

func (j *journal) ReadJobs(ctx context.Context, queue string, ids ...string) (map[string]*schema.FullJob, error) {
	db := j.inside.DB()
	return kv.RetryTransient(ctx, db.Process().Log, func() (map[string]*schema.FullJob, error) {
		jobs, jobErrs, err := j.queue.Sibling(queue).LoadJobs(ctx, db.Reader(), ids...)
		found := map[string]*schema.FullJob{}
		for i := range jobs {
			if jobErrs[i] == nil {
				found[jobs[i].ID] = &jobs[i]
			}
		}
		return found, err
	})
}

func (j *journal) ChildIsLive(ctx context.Context, s *schema.Step) (bool, error) {
	return kv.RetryTransient(ctx, j.inside.DB().Process().Log, func() (bool, error) { return j.inside.ChildIsLive(ctx, s) })
}

func (j *journal) CancelChild(ctx context.Context, s *schema.Step) error {
	return j.inside.CancelChild(ctx, s)
}

func (j *journal) RetryMembers(ctx context.Context, s *schema.Step) error {
	err := j.inside.RetryMembers(ctx, s.Child, kv.Reveal(j.call.Committer.Fence()))
	if errors.Is(err, kv.ErrNotFound) {
		return nil // its queue has been deleted, which the run's inbox says
	}
	return err
}

// findDeletedChildren tells the run of the children that were deleted while etcd was too full for a report.
func (j *journal) findDeletedChildren(ctx context.Context) error {
	run := j.call.Run
	if run == nil || run.ChildrenSeen == 0 {
		return nil
	}
	db := j.inside.DB()
	intactSince, err := kv.RetryTransient(ctx, db.Process().Log, func() (int64, error) { return j.queue.ReadIntactSince(ctx, db.Reader().Gathered()) })
	if err != nil || !run.MayLackReport(intactSince) {
		return err
	}
	stored, err := j.ReadSteps(ctx)
	if err != nil {
		return err
	}
	for i := range stored {
		s := &stored[i]
		if !s.AwaitsChild() {
			continue
		}
		live, err := j.ChildIsLive(ctx, s)
		if err == nil && !live {
			_, err = db.Committer().CommitWithRetry(ctx, j.queue.ReportGone(j.call.ID, s.Child), kv.Reveal(j.call.Committer.Fence()))
		}
		if err != nil && !errors.Is(err, kv.ErrExists) {
			return err
		}
	}
	return nil
}
