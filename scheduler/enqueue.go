package scheduler

import (
	"cmp"
	"context"
	"errors"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/worker"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/store"
)

// A Receipt says what became of a job that was enqueued, and refers to it. For a unique or
// debounced job, it refers to the one that holds the key.
type Receipt struct {
	JobRef
	Outcome store.Outcome
}

// Enqueue stores a job. If its queue already has one with that id, kind and tenant, the outcome is
// [store.Duplicate] and there is no error. It fails with [ErrIDTaken], or with an error that matches [ErrQueueFull].
//
// After [store.ErrUnknown], enqueue the job again with the receipt's id. A unique or debounced job
// needs no id for that.
func (s *Scheduler) Enqueue(ctx context.Context, job Job) (Receipt, error) {
	receipts := make([]Receipt, 1)
	e := enqueuer{s: s, now: s.now(), pool: s.pool.Load(), trace: telemetry.Carry(ctx)}
	w := e.write(&job, &receipts[0])
	if e.release != nil {
		defer e.release()
	}
	receipts, err := s.commitJobs(ctx, receipts, []kv.Write{w})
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
		writes[i] = e.write(&jobs[i], &receipts[i])
	}
	return s.commitJobs(ctx, receipts, writes)
}

func (s *Scheduler) commitJobs(ctx context.Context, receipts []Receipt, writes []kv.Write) ([]Receipt, error) {
	outcomes, err := s.db.Committer().CommitEach(ctx, writes)
	for i, outcome := range outcomes {
		r := &receipts[i]
		if outcome == kv.Applied && r.Outcome != store.NotStored {
			s.db.Process().Telemetry.Merged(ctx, r.queue.name, r.Outcome.String()) // its write has said what it did
		} else {
			r.Outcome = store.Outcome(outcome)
		}
	}
	return receipts, err
}

// EnqueueWrite is the write that enqueues a job as part of any commit. An id that is
// taken fails that commit with [store.ErrExists] or [ErrIDTaken], and a full queue with [ErrQueueFull].
//
// A unique or debounced job never fails the commit for its key. If that is held, the rest of the commit
// applies, and the holder is left alone or replaced. A job can stage its successor under its own unique key.
func (s *Scheduler) EnqueueWrite(job Job) store.Write {
	e := enqueuer{s: s, now: s.now()}
	w := e.write(&job, nil)
	w.Origin = s.db.Origin()
	w.Subject = job
	return kv.Hide[store.Write](w)
}

// An enqueuer turns jobs into writes. It remembers the last queue, which is nearly
// always the next.
type enqueuer struct {
	s     *Scheduler
	now   stamp.Time
	queue QueueRef
	admit kv.Guard

	// With a pool, a job is assigned at once if that has an idle worker for it. Call release after the commit.
	pool    *worker.Pool
	trace   string
	release func()
}

// write makes the job's write. If receipt is not nil, it is kept referring to the job that the write
// stores or meets, and in the second case has the outcome that the write will have if it applies.
func (e *enqueuer) write(job *Job, receipt *Receipt) kv.Write {
	if name := cmp.Or(job.Queue, DefaultQueue); name != e.queue.name {
		e.queue = e.s.Queue(name)
		e.admit = e.queue.stored.Gate().Admit()
	}
	t, err := job.template()
	j := schema.Job{ID: job.ID}
	if err == nil {
		j = e.newJob(&t, kv.Reveal(job))
		err = checkExpiryAt(&t, &j)
	}
	var report func(schema.Enqueued)
	if origin := kv.Reveal(job); origin != nil {
		report = origin.Report
	}
	if receipt != nil {
		receipt.JobRef = e.queue.Job(j.ID)
		if j.Unique != "" || j.Debounce != "" {
			report = receipt.update
		}
	}
	if err != nil {
		return kv.Write{Verb: "enqueue job", Name: job.ID, Err: err}
	}
	how := enqueuing{queue: e.queue.stored, admit: e.admit, report: report, trace: e.trace}
	if e.pool != nil && j.NeedsNoLeader() {
		how.direct, e.release = e.pool.Reserve(e.queue.name, j.Kind)
		how.isDirect = e.release != nil
	}
	k := e.s.payloads()
	if t.StoresAsIs(k) {
		return k.InTheClear(how.write(&t, j))
	}
	return how.draft(k, t.Clone(), j)
}

func (e *enqueuer) newJob(t *schema.Template, origin *engine.Origin) schema.Job {
	if origin == nil {
		return t.NewJob(e.now)
	}
	enqueued := origin.Enqueued
	if t.Debounce != nil {
		// Rows that come late must still merge, and the job that results is the work of the last.
		enqueued = e.now
		t.Seed = schema.Seed{Queue: t.Queue, ID: cmp.Or(origin.ID, t.ID), Enqueued: origin.Enqueued}.Derive()
	}
	j := t.NewJob(enqueued)
	j.Arrived = e.now
	j.ID = cmp.Or(origin.ID, j.ID)
	return j
}

// An enqueuing is what the write of one job needs beside the job.
type enqueuing struct {
	queue  schema.Queue
	admit  kv.Guard
	report func(schema.Enqueued)
	// If isDirect is set, an idle worker has been reserved for the job.
	isDirect bool
	direct   schema.Direct
	trace    string
}

func (e *enqueuing) write(t *schema.Template, j schema.Job) kv.Write {
	if e.isDirect && e.direct.Worker.Has.Covers(j.Needs) {
		j.Trace = e.trace
		return e.queue.EnqueueAssigned(t, j, e.admit, e.direct, stamp.Now())
	}
	return e.queue.Enqueue(t, j, e.admit, e.report)
}

func (e enqueuing) draft(k *payload.Keeper, t *schema.Template, j schema.Job) kv.Write {
	return k.Draft(e.queue.NameEnqueue(&j), func(_ context.Context, s *payload.Sealer, _ []kv.Write) kv.Write {
		return e.write(sealed(s, t, j))
	})
}

// sealed returns a template, and the job that was made from it, as they are stored.
func sealed(s *payload.Sealer, t *schema.Template, j schema.Job) (*schema.Template, schema.Job) {
	t = t.Sealed(s, nil)
	j.Needs = t.Needs
	j.Unique = t.Unique
	return t, j
}

func (r *Receipt) update(e schema.Enqueued) {
	r.ID = e.ID
	switch {
	case e.Duplicate:
		r.Outcome = store.Duplicate
	case e.Replaced:
		r.Outcome = store.Replaced
	default:
		r.Outcome = store.NotStored
	}
}

// Replace stores a job in place of the one with its id, or enqueues it if there is
// none. The outcome is then [store.Replaced] or [store.Stored]. It fails with
// [ErrState] if the old job has started or has an outcome, and with [store.ErrExists] if a third
// job has its unique key.
func (s *Scheduler) Replace(ctx context.Context, job Job) (Receipt, error) {
	receipt := Receipt{JobRef: s.Queue(job.Queue).Job(job.ID)}
	t, err := job.template()
	if job.ID == "" {
		err = errors.Join(err, check.Refuse("it has no ID"))
	}
	if job.Batch != "" {
		err = errors.Join(err, check.Refuse("it has a Batch, which only a new job can join"))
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
	j := t.NewJob(s.now())
	if err := checkExpiryAt(t, &j); err != nil {
		return outcome, err
	}
	if _, err := r.queue.stored.Replace(old, t, j); err != nil {
		return outcome, err
	}
	w := s.payloads().Draft(kv.Write{Verb: "store", Name: j.ID}, func(_ context.Context, seal *payload.Sealer, _ []kv.Write) kv.Write {
		t, j := sealed(seal, t, j)
		w, _ := r.queue.stored.Replace(old, t, j) // as above
		return w
	})
	_, err = s.db.Committer().Commit(ctx, w)
	switch {
	case err == nil:
		outcome = ifApplied
	case errors.Is(err, store.ErrUnknown):
		outcome = store.Unknown
	}
	return outcome, err
}
