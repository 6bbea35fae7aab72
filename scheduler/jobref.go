package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A JobRef refers to a stored job, by its queue and id. Its methods fail with
// [store.ErrNotFound] if there is none.
type JobRef struct {
	ID    string
	queue QueueRef
	seen  kv.Seen
}

// AsSeen returns the reference with a condition. A cancel, a retry or a delete through it fails with [store.ErrConflict]
// unless the job still has that [JobInfo.Incarnation] and state. Either can be zero.
func (r JobRef) AsSeen(incarnation int64, state State) JobRef {
	r.seen = kv.Seen{Incarnation: incarnation, State: string(state)}
	return r
}

// Queue is the job's queue.
func (r JobRef) Queue() QueueRef { return r.queue }

func (r JobRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s job %.400q in queue %.300q: %w", verb, r.ID, r.queue.name, err)
}

func (r JobRef) check() error {
	if r.ID == "" {
		return check.Refuse("the id is empty")
	}
	// A tick's id holds its schedule's name, and more.
	return errors.Join(r.queue.check(), check.Size("the id", len(r.ID), 2*check.MaxName))
}

func (r JobRef) record(ctx context.Context) (schema.Job, error) {
	if err := r.check(); err != nil {
		return schema.Job{}, err
	}
	j, err := r.queue.stored.ReadJob(ctx, r.queue.s.db.Reader(), r.ID)
	if err == nil || errors.Is(err, kv.ErrCorrupt) {
		err = cmp.Or(r.seen.Check(j.Created, string(j.Phase(r.queue.s.now()))), err)
	}
	return j, err
}

// Get reads the job.
func (r JobRef) Get(ctx context.Context) (JobInfo, error) {
	if err := r.check(); err != nil {
		return JobInfo{}, r.wrap("get", err)
	}
	j, err := r.queue.stored.LoadJob(ctx, r.queue.s.db.Reader(), r.ID)
	if err != nil {
		return JobInfo{}, r.wrap("get", err)
	}
	return newJobInfo(&j, r.queue.name, r.queue.s.now()), nil
}

// Wait returns the job once it has an outcome. That it failed is not an error. A wait that has begun gets
// the outcome even if retention deletes the job at once.
func (r JobRef) Wait(ctx context.Context) (JobInfo, error) {
	w := outcomeWait{job: r}
	err := r.check()
	if err == nil {
		err = r.queue.s.db.Feeds().AwaitKey(ctx, r.queue.stored.WaitForOutcome(r.ID, func() (bool, error) { return w.look(ctx) }))
	}
	if err != nil {
		return JobInfo{}, r.wrap("wait for", err)
	}
	return newJobInfo(&w.seen, r.queue.name, r.queue.s.now()), nil
}

// An outcomeWait follows one incarnation of a job.
type outcomeWait struct {
	job  JobRef
	seen schema.FullJob // without a revision until the first look
}

// look reports whether the job has an outcome. If retention has been faster, it finds that in etcd's history.
func (w *outcomeWait) look(ctx context.Context) (done bool, _ error) {
	q := w.job.queue
	j, err := q.stored.LoadJob(ctx, q.s.db.Reader().Gathered(), w.job.ID)
	gone := errors.Is(err, kv.ErrNotFound) || err == nil && j.Created != w.seen.Created
	if w.seen.Revision != 0 && (gone || j.Trimmed) {
		last, missing := q.stored.LoadLast(ctx, q.s.db.Reader(), &w.seen.Job)
		switch {
		case missing == nil && last.State.Final():
			j = last
			err = nil
		case gone:
			err = cmp.Or(missing, kv.ErrNotFound)
		}
	}
	if err != nil {
		return false, err
	}
	w.seen = j
	return j.State.Final(), nil
}

// Cancel gives the job the outcome [Cancelled]. If it is running, on any node,
// its fence breaks at once and its handler's context ends. Cancelling it again
// does nothing. It fails with [ErrState] if the job has another outcome.
//
// A workflow's run that has started first runs its undo steps, and gets the outcome only then.
func (r JobRef) Cancel(ctx context.Context) error {
	return r.wrap("cancel", r.cancel(ctx, schema.Cancellation{}))
}

// cancel fills in the cancellation's node and time. None of the guards may fail with
// [kv.ErrConflict], which would be tried again.
func (r JobRef) cancel(ctx context.Context, c schema.Cancellation, guards ...kv.Write) error {
	if err := r.check(); err != nil {
		return err
	}
	s := r.queue.s
	c.Node = s.db.Process().Node
	c.Seen = r.seen
	return kv.RetryOnConflict(ctx, func() error {
		c.Now = s.now()
		change, err := r.queue.stored.Cancel(ctx, s.db.Reader(), r.ID, c)
		if err != nil || change == nil {
			return err
		}
		_, err = change.Commit(s.db.Process().Log, func(writes ...kv.Write) (int64, error) {
			return s.db.Committer().Commit(ctx, slices.Concat(guards, writes)...)
		})
		return err
	})
}
