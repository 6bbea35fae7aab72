package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// A BatchRef refers to a batch: a set of jobs in one queue, with follow-ups for when all of them have
// an outcome. Jobs join it through [Options.Batch], and the first opens it.
type BatchRef struct {
	queue QueueRef
	name  string
	seen  kv.Seen
}

// AsSeen is [JobRef.AsSeen] for a batch.
func (b BatchRef) AsSeen(incarnation int64, state BatchState) BatchRef {
	b.seen = kv.Seen{Incarnation: incarnation, State: string(state)}
	return b
}

// BatchOptions say what a batch does. Those that are zero stay as they are.
type BatchOptions struct {
	// Then is enqueued when the batch ends, however it ends. OnSuccess is enqueued if every member
	// has succeeded, and OnFailure otherwise. Each is enqueued at most once, in the commit that ends
	// the batch, even if its queue is full. Its handler can read [Attempt.EndedBatch].
	Then, OnSuccess, OnFailure *Job
	// CancelOnFailure cancels the other members once one has failed for good, or expired.
	CancelOnFailure bool
	// OpenFor is the time from its opening within which the batch must be closed, by default a day.
	// After that it is closed for you, and ends as failed once its members have finished.
	OpenFor time.Duration
}

func (o BatchOptions) setup(closing bool) (schema.BatchSetup, error) {
	setup := schema.BatchSetup{CancelOnFailure: o.CancelOnFailure, OpenFor: o.OpenFor, Close: closing}
	none := &schema.Template{}
	var badThen, badOnSuccess, badOnFailure error
	setup.Then, badThen = checkFollowUp(none, "Then", o.Then)
	setup.OnSuccess, badOnSuccess = checkFollowUp(none, "OnSuccess", o.OnSuccess)
	setup.OnFailure, badOnFailure = checkFollowUp(none, "OnFailure", o.OnFailure)
	return setup, errors.Join(badThen, badOnSuccess, badOnFailure, check.AtLeast("OpenFor", o.OpenFor, 0))
}

// Batch refers to one of the queue's batches.
func (q QueueRef) Batch(name string) BatchRef { return BatchRef{queue: q, name: name} }

// Name is the batch's name.
func (b BatchRef) Name() string { return b.name }

func (b BatchRef) check() error {
	return errors.Join(b.queue.check(), check.Name("the batch's name", b.name))
}

func (b BatchRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s batch %.300q in queue %.300q: %w", verb, b.name, b.queue.name, err)
}

func (b BatchRef) read(ctx context.Context) (schema.Batch, error) {
	if err := b.check(); err != nil {
		return schema.Batch{}, err
	}
	stored, _, err := b.queue.engine.FindBatch(ctx, b.name, b.seen)
	return stored, err
}

// Open opens the batch with options, or gives them to one that is open. It is needed only for options
// that must hold before the batch is closed. It fails with [ErrBatchClosed].
func (b BatchRef) Open(ctx context.Context, o BatchOptions) error {
	return b.wrap("open", b.queue.s.commit(ctx, b.setUp(o, false)))
}

// Close says that the batch has all its jobs, but for those that its running members add. It ends once
// every member has an outcome: at once, if it is empty or was never opened.
//
// Closing it again with the same options does nothing. Otherwise that fails with [ErrBatchClosed].
func (b BatchRef) Close(ctx context.Context, o BatchOptions) error {
	if b.seen == (kv.Seen{}) {
		return b.wrap("close", b.queue.s.commit(ctx, b.setUp(o, true)))
	}
	return b.wrap("close", kv.RetryOnConflict(ctx, func() error {
		stored, err := b.read(ctx)
		if err != nil {
			return err
		}
		if stored.State.Ended() {
			stored, err = b.queue.engine.BatchToRetry(ctx, b.name, 0) // so that the answer is the same if it is archived
		}
		if err != nil {
			return err
		}
		return b.queue.s.commit(ctx, b.setUp(o, true), b.queue.stored.BatchUnchanged(&stored))
	}))
}

// CloseWrite is [BatchRef.Close] as part of any commit, such as the one that enqueues the members.
func (b BatchRef) CloseWrite(o BatchOptions) store.Write {
	w := b.setUp(o, true)
	w.Origin = b.queue.s.db.Origin()
	return kv.Hide[store.Write](w)
}

func (b BatchRef) setUp(o BatchOptions, closing bool) kv.Write {
	setup, err := o.setup(closing)
	if err := errors.Join(cmp.Or(b.check(), unreserved("the batch's name", b.name)), err); err != nil {
		return kv.Write{Verb: "store batch", Name: b.name, Err: err}
	}
	now := b.queue.s.now()
	if cmp.Or(setup.Then, setup.OnSuccess, setup.OnFailure) == nil {
		return b.queue.stored.SetUpBatch(b.name, setup, now)
	}
	setup.Then = setup.Then.Clone()
	setup.OnSuccess = setup.OnSuccess.Clone()
	setup.OnFailure = setup.OnFailure.Clone()
	return b.queue.s.payloads().Draft(kv.Write{Verb: "store batch", Name: b.name}, func(_ context.Context, s *payload.Sealer, _ []kv.Write) kv.Write {
		return b.queue.stored.SetUpBatch(b.name, setup.Sealed(s), now)
	})
}

// Cancel closes the batch, and has the queue's leader cancel the members that have no outcome. It does
// not wait for that. It fails with [ErrState] if the batch has ended otherwise than by a cancel.
func (b BatchRef) Cancel(ctx context.Context) error {
	if err := b.check(); err != nil {
		return b.wrap("cancel", err)
	}
	err := b.queue.engine.CancelBatch(ctx, b.name, b.seen)
	if errors.Is(err, kv.ErrNotFound) {
		if archived, unread := b.read(ctx); unread == nil && archived.Cancelled {
			return nil
		} else if unread == nil && archived.State.Ended() {
			err = fmt.Errorf("%w: the batch has %s", ErrState, archived.State)
		}
	}
	return b.wrap("cancel", err)
}

// Retry is [JobRef.Retry] for each member that has failed, expired or been cancelled, and returns how
// many it retried. It takes many commits, so it can fail part-way. If some members cannot be retried, as when
// another job now has the unique key of one, it retries the others, and its error names those that it left.
//
// A batch that has not ended waits for them. One that has ended runs again, and at its next end enqueues
// only a follow-up that it has not enqueued before. Either way it no longer cancels on a failure.
func (b BatchRef) Retry(ctx context.Context) (retried int, err error) {
	if err := b.check(); err != nil {
		return 0, b.wrap("retry", err)
	}
	retried, left, err := b.queue.engine.RetryMembers(ctx, b.name, b.seen, engine.Retrial{})
	if err == nil && retried == 0 {
		err = b.retryFollowUps(ctx)
	}
	return retried, b.wrap("retry", cmp.Or(err, left.Err()))
}

// retryFollowUps has a batch whose follow-up was refused end again.
func (b BatchRef) retryFollowUps(ctx context.Context) error {
	return kv.RetryOnConflict(ctx, func() error {
		stored, err := b.read(ctx)
		if err != nil || stored.Problem == "" || !stored.State.Ended() {
			return err
		}
		stored, err = b.queue.engine.BatchToRetry(ctx, b.name, 0)
		if err != nil || !stored.State.Ended() {
			return err
		}
		return b.queue.s.commit(ctx, b.queue.stored.EndBatchAgain(stored))
	})
}

// Unsuccessful yields the members that have failed, expired or been cancelled, for as long as retention
// keeps them. Retention keeps every member at least until the batch ends. An error ends the listing.
func (b BatchRef) Unsuccessful(ctx context.Context) iter.Seq2[JobInfo, error] {
	if err := b.check(); err != nil {
		return seq.Of[JobInfo](nil, b.wrap("list the members of", err))
	}
	f := Filter{Batch: b.name, States: []State{Failed, Expired, Cancelled}}
	return b.queue.inFull(ctx, f, b.queue.engine.Unsuccessful(ctx, b.name, b.seen))
}

// Delete removes a batch that has ended or is corrupt, and frees its name. Its members stay until their
// own retention. It fails with [ErrState] for any other batch: cancel that first. A full etcd cannot record
// a cancel, so there it removes any batch, and its follow-ups never run.
func (b BatchRef) Delete(ctx context.Context) error {
	if err := b.check(); err != nil {
		return b.wrap("delete", err)
	}
	q := b.queue
	return b.wrap("delete", kv.RetryOnConflict(ctx, func() error {
		stored, isArchived, err := q.engine.FindBatch(ctx, b.name, b.seen)
		key := history.Key{Queue: q.name, ID: b.name, Incarnation: stored.Incarnation}
		switch {
		case err != nil && !errors.Is(err, kv.ErrCorrupt):
			return err
		case isArchived:
			return q.s.commit(ctx, q.stored.DeleteRow(history.Batches, key, 0)...)
		case !stored.State.Ended() && !q.s.etcdIsFull(ctx):
			return fmt.Errorf("%w: the batch has not ended; cancel it, and wait for it", ErrState)
		}
		row := history.Deletion{Sort: history.Batches, Place: q.name, ID: b.name, Incarnation: stored.Incarnation}
		return history.CommitDeleteEvenIfFull(ctx, q.s.db, q.stored.RemoveBatch(&stored, schema.WithoutPuts), row)
	}))
}
