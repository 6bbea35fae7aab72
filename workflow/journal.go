package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
)

// lastSaveTimeout is how long a step that finishes after its attempt's context has ended tries to record
// that. Without it, a node that is stopping would leave finished work to be done again.
const lastSaveTimeout = time.Second

// A journal is the [steps.Journal] of a run that is stored in etcd.
type journal struct {
	engine   engine.Engine
	queue    schema.Queue
	call     *handler.Call
	payloads *payload.Keeper
}

func (j *journal) Now() stamp.Time { return j.engine.Now() }

func (j *journal) ReadSteps(ctx context.Context) ([]schema.Step, error) {
	db := j.engine.DB
	return kv.RetryTransient(ctx, db.Process().Log, func() ([]schema.Step, error) {
		stored, err := j.queue.ReadSteps(ctx, db.Reader(), j.call.ID)
		o := j.payloads.Opener(ctx, j.call.Tenant)
		o.Caches = true
		for i := range stored {
			stored[i].Open(o)
		}
		return stored, cmp.Or(err, o.Err)
	})
}

func (j *journal) ReadInbox(ctx context.Context) (schema.Inbox, error) {
	db := j.engine.DB
	return kv.RetryTransient(ctx, db.Process().Log, func() (schema.Inbox, error) {
		return j.queue.ReadInbox(ctx, db.Reader().Gathered(), j.call.ID)
	})
}

func (j *journal) ForgetRequests(ctx context.Context) error {
	db := j.engine.DB
	deletes, err := kv.RetryTransient(ctx, db.Process().Log, func() ([]kv.Write, error) { return j.queue.ForgetRequests(ctx, db.Reader(), j.call.ID) })
	for some := range slices.Chunk(deletes, 100) {
		if err == nil {
			_, err = db.Committer().CommitWithRetry(ctx, append(some, kv.Reveal(j.call.Committer.Fence()))...)
		}
	}
	return err
}

func (j *journal) Open(ctx context.Context, stored []byte) ([]byte, error) {
	return j.open(ctx, stored, func() *payload.Opener {
		o := j.payloads.Opener(ctx, j.call.Tenant)
		o.Caches = true
		return o
	})
}

func (j *journal) OpenOfChild(ctx context.Context, stored []byte) ([]byte, error) {
	return j.open(ctx, stored, func() *payload.Opener { return j.payloads.AnyOpener(ctx) })
}

func (j *journal) open(ctx context.Context, stored []byte, opener func() *payload.Opener) ([]byte, error) {
	return kv.RetryTransient(ctx, j.engine.DB.Process().Log, func() ([]byte, error) {
		o := opener()
		content := o.Value(stored)
		return content, o.Err
	})
}

func (j *journal) Digest(ctx context.Context, digest string) (string, error) {
	return kv.RetryTransient(ctx, j.engine.DB.Process().Log, func() (string, error) {
		s := j.payloads.Sealer(ctx)
		keyed := s.Digest(j.call.Tenant, digest)
		return keyed, s.Err
	})
}

func (j *journal) Save(ctx context.Context, e *steps.Entry) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = rpc.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
		defer cancel()
	}
	batch, err := j.readBatchFor(ctx, e)
	if err != nil {
		return err
	}
	err = payload.Patiently(ctx, func() error { return j.save(ctx, e, batch) })
	if errors.Is(err, schema.ErrStepRecorded) {
		return scheduler.Snooze(0) // an earlier try has applied; the next attempt reads what is recorded
	}
	return err
}

// save is one try.
func (j *journal) save(ctx context.Context, e *steps.Entry, batch schema.Batch) error {
	s := j.payloads.Sealer(ctx)
	s.Caches = true
	step := e.Step.Sealed(s, j.call.Tenant)
	if e.NewResult {
		step.Result = s.Value(j.call.Tenant, "the result", step.Result, payload.MaxOutput)
	}
	own := []kv.Write{j.queue.RecordStep(j.call.ID, &step), kv.Reveal(j.call.Committer.Fence())}
	for _, undo := range e.Undos {
		own = append(own, j.queue.RecordStep(j.call.ID, new(undo.Sealed(s, j.call.Tenant))))
	}
	if e.State != nil {
		own = append(own, j.queue.PutState(j.call.ID, s.Value(j.call.Tenant, "the state", e.State, payload.MaxOutput)))
	}
	if e.Question != nil {
		own = append(own, j.queue.PutAnswer(j.call.ID, e.Question, schema.Answer{Value: step.Result, Refusal: s.Text(j.call.Tenant, e.Refusal)}))
	}
	if s.Err != nil {
		return fmt.Errorf("record step %q: %w", e.Step.Name, s.Err)
	}

	s.Caches = false
	writes := slices.Concat(own, j.writesWith(e, batch, s))
	writes[0].Basis = s.Basis
	err := s.Err
	if err == nil {
		_, err = j.engine.DB.Committer().CommitWithRetry(ctx, writes...)
	}
	refusal, refused := errors.AsType[*kv.Refusal](err)
	switch {
	case err == nil:
		e.Step.Result = step.Result
		j.call.Edit(func(o *handler.Output) { o.Needs |= payload.NeedsOf(step.Result) })
		j.count(ctx, e.Step)
		return nil
	case ctx.Err() != nil, len(writes) == len(own), refused && refusal.Index < len(own), payload.ShouldWait(err):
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
	db := j.engine.DB
	child := e.Step.Child
	batch, err := kv.RetryTransient(ctx, db.Process().Log, func() (schema.Batch, error) {
		return j.engine.Queue(child.Queue).BatchToRetry(ctx, child.Name, 0)
	})
	if errors.Is(err, kv.ErrNotFound) || err == nil && batch.State == "" {
		err = &steps.Refused{Err: fmt.Errorf("its batch %q is no longer stored, so which jobs have succeeded is unknown; to run them all again, retry from this step", child.Name)}
	}
	return batch, steps.UnlessArchiveIsAway(err)
}

// writesWith returns the writes that commit with an entry's step.
func (j *journal) writesWith(e *steps.Entry, batch schema.Batch, s *payload.Sealer) []kv.Write {
	writes := kv.RevealAll(e.Staged)
	if e.Received != nil {
		writes = append(writes, j.queue.TakeSignal(j.call.ID, e.Received, j.call.Run.Enqueued))
	}
	if e.Unchanged != nil {
		writes = append(writes, kv.Write{Verb: "time out", Guards: []kv.Guard{j.queue.NoSignalSince(j.call.ID, e.Unchanged.Revision)}})
	}
	for _, child := range e.Children {
		child.Template = child.Template.Sealed(s, nil)
		child.Job.Needs = child.Template.Needs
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
	j.engine.DB.Process().Telemetry.StepRecorded(ctx, j.call.Queue, j.call.Kind, outcome)
}

func (j *journal) ReadJobs(ctx context.Context, queue string, ids ...string) (map[string]*schema.FullJob, error) {
	db := j.engine.DB
	return kv.RetryTransient(ctx, db.Process().Log, func() (map[string]*schema.FullJob, error) {
		if err := j.engine.Queue(queue).Recall(ctx, ids...); err != nil && !errors.Is(err, kv.ErrNotFound) { // or its queue is being deleted
			return nil, steps.UnlessArchiveIsAway(err)
		}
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
	return kv.RetryTransient(ctx, j.engine.DB.Process().Log, func() (bool, error) { return j.engine.ChildIsLive(ctx, s) })
}

func (j *journal) CancelChild(ctx context.Context, s *schema.Step) error {
	return j.engine.CancelChild(ctx, s, schema.Cancellation{})
}

func (j *journal) RetryMembers(ctx context.Context, s *schema.Step) error {
	how := engine.Retrial{Retry: schema.Retry{Redo: schema.Resume}, Fence: new(kv.Reveal(j.call.Committer.Fence()))}
	_, _, err := j.engine.Queue(s.Child.Queue).RetryMembers(ctx, s.Child.Name, kv.Seen{}, how)
	if errors.Is(err, kv.ErrNotFound) {
		return nil // its queue has been deleted, which the run's inbox says
	}
	return steps.UnlessArchiveIsAway(err)
}

// findDeletedChildren tells the run of the children that were deleted while etcd was too full for a report.
func (j *journal) findDeletedChildren(ctx context.Context) error {
	run := j.call.Run
	if run == nil || run.ChildrenSeen == 0 {
		return nil
	}
	db := j.engine.DB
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
