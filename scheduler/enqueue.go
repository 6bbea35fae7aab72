package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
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
	receipts, writes, in := make([]Receipt, len(jobs)), make([]kv.Write, len(jobs)), intake{s: s, now: s.now()}
	for i := range jobs {
		receipts[i].JobRef, writes[i] = in.write(&jobs[i])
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
	_, w := (&intake{s: s, now: s.now()}).write(&job)
	w.Origin = s.db.Origin()
	return kv.Hide[store.Write](w)
}

// An intake turns jobs into writes. It remembers the last queue, which is nearly
// always the next.
type intake struct {
	s     *Scheduler
	now   stamp.Time
	queue QueueRef
	admit kv.Guard
}

func (in *intake) write(job *Job) (JobRef, kv.Write) {
	if name := cmp.Or(job.Queue, DefaultQueue); name != in.queue.name {
		in.queue = in.s.Queue(name)
		in.admit = in.queue.keys.gate.Admit()
	}
	t, err := job.template()
	if err != nil {
		return in.queue.Job(job.ID), kv.Write{Verb: "enqueue job", Name: job.ID, Err: err}
	}
	j := t.instance(in.now)
	return in.queue.Job(j.ID), in.queue.keys.create(j, t.encode(), in.admit)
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
	k := receipt.queue.keys
	err = kv.RetryOnConflict(ctx, func() error {
		old, err := receipt.record(ctx)
		j := t.instance(s.now())
		w, outcome := k.create(j, t.encode(), k.gate.Admit()), store.Stored
		switch {
		case errors.Is(err, store.ErrNotFound):
			w.Guards[0].Err = store.ErrConflict
		case err != nil:
			return err
		case old.State != dispatch.Pending || old.Started != 0:
			return fmt.Errorf("%w: it has started, or has an outcome", ErrState)
		default:
			j.Revision, j.Position = old.Revision, old.Position
			w, outcome = k.replace(j, t.encode()), store.Replaced
		}
		switch _, err = s.db.Committer().Commit(ctx, w); {
		case err == nil:
			receipt.Outcome = outcome
		case errors.Is(err, store.ErrUnknown):
			receipt.Outcome = store.Unknown
		}
		return err
	})
	return receipt, receipt.wrap("replace", err)
}
