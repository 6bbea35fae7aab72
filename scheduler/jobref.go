package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A JobRef refers to a stored job, by its queue and id. Its methods fail with
// [store.ErrNotFound] if there is none.
type JobRef struct {
	ID    string
	queue QueueRef
	opaqueRef
}

type opaqueRef = kv.Opaque[engine.Ref]

func (r JobRef) seen() kv.Seen { return kv.Reveal(r).Seen }

// AsSeen returns the reference with a condition. A cancel, a retry or a delete through it fails with [store.ErrConflict]
// unless the job still has that [JobInfo.Incarnation] and state. Either can be zero.
func (r JobRef) AsSeen(incarnation int64, state State) JobRef {
	r.opaqueRef = kv.OpaqueOf(engine.Ref{Queue: r.queue.engine, Seen: kv.Seen{Incarnation: incarnation, State: string(state)}})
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
	return r.queue.engine.Record(ctx, r.ID, r.seen())
}

// Get reads the job, from the archive if it has left etcd. If several have had its id, it reads the one that [JobRef.AsSeen] names,
// or else the latest.
func (r JobRef) Get(ctx context.Context) (JobInfo, error) {
	if err := r.check(); err != nil {
		return JobInfo{}, r.wrap("get", err)
	}
	j, err := r.queue.engine.Load(ctx, r.ID, r.seen().Incarnation)
	if err != nil {
		return JobInfo{}, r.wrap("get", err)
	}
	return r.queue.newJobInfo(ctx, j, r.queue.s.now()), nil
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
	return r.queue.newJobInfo(ctx, w.seen, r.queue.s.now()), nil
}

// An outcomeWait follows one incarnation of a job.
type outcomeWait struct {
	job  JobRef
	seen schema.FullJob // without a revision until the first look
}

// look reports whether the job has an outcome. If retention has been faster, it finds that in etcd's history, or in the archive.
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
			j = schema.FullJob{Job: schema.Job{ID: w.job.ID}}
			err = cmp.Or(missing, kv.ErrNotFound)
		}
	}
	archived, err := q.engine.Instead(ctx, &j.Job, err, w.seen.Created, history.WithParts)
	if err != nil {
		return false, err
	}
	if archived != nil {
		j = archived.FullJob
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
	err := r.cancel(ctx, schema.Cancellation{})
	if errors.Is(err, kv.ErrNotFound) {
		err = r.cancelArchived(ctx, err)
	}
	return r.wrap("cancel", err)
}

// cancelArchived answers as if the job were still in etcd.
func (r JobRef) cancelArchived(ctx context.Context, notFound error) error {
	j, err := r.queue.engine.Load(ctx, r.ID, 0)
	switch {
	case err != nil || !j.State.Final():
		return notFound
	case j.State != schema.Cancelled:
		return fmt.Errorf("%w: it has %s", ErrState, j.State)
	}
	return r.seen().Check(j.Created, string(j.State))
}

func (r JobRef) cancel(ctx context.Context, c schema.Cancellation, guards ...kv.Write) error {
	if err := r.check(); err != nil {
		return err
	}
	c.Seen = r.seen()
	return r.queue.engine.Cancel(ctx, r.ID, c, guards...)
}
