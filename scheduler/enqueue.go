package scheduler

import (
	"cmp"
	"context"
	"errors"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/store"
)

// A Receipt says what became of a job that was enqueued, and refers to it.
type Receipt struct {
	JobRef
	Outcome store.Outcome
}

// Enqueue stores a job. If its queue already has one with that id, the outcome is
// [store.Duplicate] and there is no error. It fails with [ErrQueueFull].
//
// After [store.ErrUnknown], enqueue the job again with the receipt's id.
func (s *Scheduler) Enqueue(ctx context.Context, job Job) (Receipt, error) {
	receipts, err := s.EnqueueMany(ctx, []Job{job})
	return receipts[0], err
}

// EnqueueMany stores any number of jobs, in order, many to a commit. It checks
// them all first. It returns a receipt for each even if it fails part-way, and
// those say exactly which were stored.
func (s *Scheduler) EnqueueMany(ctx context.Context, jobs []Job) ([]Receipt, error) {
	receipts := make([]Receipt, len(jobs))
	writes := make([]kv.Write, len(jobs))
	e := enqueuer{s: s, now: s.now()}
	for i := range jobs {
		receipts[i].JobRef, writes[i] = e.write(&jobs[i])
	}
	return s.commitJobs(ctx, receipts, writes)
}

func (s *Scheduler) commitJobs(ctx context.Context, receipts []Receipt, writes []kv.Write) ([]Receipt, error) {
	outcomes, err := s.db.Committer().CommitEach(ctx, writes)
	for i, outcome := range outcomes {
		receipts[i].Outcome = store.Outcome(outcome)
	}
	return receipts, err
}

// EnqueueWrite is the write that enqueues a job as part of any commit. An id that is
// taken fails that commit with [store.ErrExists], and a full queue with [ErrQueueFull].
func (s *Scheduler) EnqueueWrite(job Job) store.Write {
	e := enqueuer{s: s, now: s.now()}
	_, w := e.write(&job)
	w.Origin = s.db.Origin()
	return kv.Hide[store.Write](w)
}

// An enqueuer turns jobs into writes. It remembers the last queue, which is nearly
// always the next.
type enqueuer struct {
	s     *Scheduler
	now   stamp.Time
	queue QueueRef
	admit kv.Guard
}

func (e *enqueuer) write(job *Job) (JobRef, kv.Write) {
	if name := cmp.Or(job.Queue, DefaultQueue); name != e.queue.name {
		e.queue = e.s.Queue(name)
		e.admit = e.queue.stored.Gate().Admit()
	}
	t, err := job.template()
	if err != nil {
		return e.queue.Job(job.ID), kv.Write{Verb: "enqueue job", Name: job.ID, Err: err}
	}
	j := t.NewJob(e.now)
	return e.queue.Job(j.ID), e.queue.stored.Enqueue(j, t.Body, e.admit)
}

// Replace stores a job in place of the one with its id, or enqueues it if there is
// none. The outcome is then [store.Replaced] or [store.Stored]. It fails with
// [ErrState] if the old job has started or has an outcome.
func (s *Scheduler) Replace(ctx context.Context, job Job) (Receipt, error) {
	receipt := Receipt{JobRef: s.Queue(job.Queue).Job(job.ID)}
	t, err := job.template()
	if job.ID == "" {
		err = errors.Join(err, check.Refuse("it has no ID"))
	}
	if err != nil {
		return receipt, receipt.wrap("replace", err)
	}
	err = kv.RetryOnConflict(ctx, func() (err error) {
		receipt.Outcome, err = s.tryReplace(ctx, receipt.JobRef, &t)
		return err
	})
	return receipt, receipt.wrap("replace", err)
}

func (s *Scheduler) tryReplace(ctx context.Context, r JobRef, t *schema.Template) (outcome store.Outcome, _ error) {
	stored, err := r.record(ctx)
	old := &stored
	ifApplied := store.Replaced
	if errors.Is(err, store.ErrNotFound) {
		old = nil
		ifApplied = store.Stored
	} else if err != nil {
		return outcome, err
	}
	w, err := r.queue.stored.Replace(old, t.NewJob(s.now()), t.Body)
	if err != nil {
		return outcome, err
	}
	_, err = s.db.Committer().Commit(ctx, w)
	switch {
	case err == nil:
		outcome = ifApplied
	case errors.Is(err, store.ErrUnknown):
		outcome = store.Unknown
	}
	return outcome, err
}
