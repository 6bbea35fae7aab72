package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/lease"
)

var errKeyGone = fmt.Errorf("%w: the worker's key is gone", kv.ErrFenced)

// A shift is one identity of a worker: one lease, one key, and the notes under
// it. Its id is never used again, so the next shift inherits nothing.
type shift struct {
	*worker
	id    string
	key   string
	lease *lease.Lease

	ctx       context.Context // ends with the key
	end       context.CancelCauseFunc
	handlers  context.Context // ends with ctx, or when the grace period is over
	interrupt context.CancelCauseFunc

	feed      *kv.Feed
	stopFeed  func()
	created   atomic.Int64 // the key's create revision, while the feed shows it
	successes gathering
	chores    sync.WaitGroup
	offered   dispatch.Offer
	revision  int64 // of that offer

	// Only the feed uses these.
	seen    int64 // the revision up to which notes have been acted on
	keySeen int64 // the last at which the key was written

	// Under the worker's mutex.
	read    []kv.Op // the deletes of notes
	tidying bool
}

func (w *worker) beginShift(ctx context.Context) (*shift, error) {
	db := w.s.db
	own, err := db.Process().Leases.Grant(ctx)
	if err != nil {
		db.Process().NoteIfFull(err)
		return nil, err
	}
	sh := &shift{worker: w, id: db.Process().Node + "." + kv.Nonce(), lease: own}
	sh.key = w.keys.worker(sh.id)
	sh.ctx, sh.end = context.WithCancelCause(context.WithoutCancel(ctx))
	sh.handlers, sh.interrupt = context.WithCancelCause(sh.ctx)
	context.AfterFunc(own.Context(), func() { sh.end(fmt.Errorf("%w: %w", kv.ErrFenced, context.Cause(own.Context()))) })
	sh.feed = db.Feeds().Mirror(kv.Prefix(sh.key), sh.apply)
	sh.stopFeed = sh.feed.Start()

	// Once the key may exist, jobs may be assigned, and only a drain hands them
	// back. So a stop does not cut this short.
	joining, cancel := context.WithTimeout(sh.ctx, lastCall)
	defer cancel()
	err = sh.announce(joining, w.s.offer(w.gate.Name), w.gate.Same())
	if err != nil {
		sh.close(err)
		return nil, err
	}
	w.log.Info("worker joined", zap.String("worker", sh.id), zap.Int64("revision", sh.revision))
	return sh, nil
}

// announce stores an offer.
func (sh *shift) announce(ctx context.Context, offer dispatch.Offer, guard kv.Guard) error {
	put := kv.Encode(sh.key, offer, nil)
	put.Lease = sh.lease.ID()
	revision, err := sh.s.db.Committer().CommitWithRetry(ctx, kv.Write{Verb: "announce worker", Name: sh.id, Guards: []kv.Guard{guard}, Ops: []kv.Op{put}})
	if err == nil {
		sh.offered, sh.revision = offer, revision
	}
	return err
}

// work keeps the offer current. It returns nil when ctx ends, and an error when
// the shift does.
func (sh *shift) work(ctx context.Context) error {
	stopped := ctx
	ctx, cancel := context.WithCancel(sh.ctx)
	defer cancel()
	defer context.AfterFunc(stopped, cancel)()

	err := sh.feed.Wait(ctx, sh.revision)
	if err == nil && sh.created.Load() == 0 {
		err = errKeyGone
	}
	for err == nil && ctx.Err() == nil {
		if offer := sh.s.offer(sh.gate.Name); offer.Capacity != sh.offered.Capacity || !slices.Equal(offer.Kinds, sh.offered.Kinds) {
			err = sh.announce(ctx, offer, kv.Present(sh.key).Or(errKeyGone))
		}
		if err == nil {
			select {
			case <-sh.changed:
			case <-ctx.Done():
			}
		}
	}
	if sh.ctx.Err() == nil && stopped.Err() != nil {
		return nil
	}
	return cmp.Or(context.Cause(sh.ctx), err)
}

// withdraw stops assignments, each of which compares the key's revision, and
// waits for the notes of those that got in before.
func (sh *shift) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastCall)
	defer cancel()
	defer context.AfterFunc(sh.ctx, cancel)()
	var err error
	if offer := sh.offered; offer.Kinds != nil || offer.Capacity != 0 {
		err = sh.announce(ctx, dispatch.Offer{Node: offer.Node}, kv.Present(sh.key))
	}
	if err == nil {
		err = sh.feed.Wait(ctx, sh.revision)
	}
	if err != nil {
		sh.log.Debug("worker could not withdraw", zap.String("worker", sh.id), zap.Error(err))
	}
}

// close fences off whatever the shift still runs, and waits for all of it but the
// handlers.
func (sh *shift) close(cause error) {
	if !errors.Is(cause, kv.ErrFenced) {
		cause = fmt.Errorf("%w: %w", kv.ErrFenced, cause)
	}
	sh.end(cause)
	sh.stopFeed()
	_ = sh.lease.Revoke() // failing that, it expires
	sh.chores.Wait()
}

// apply acts on each note once, in the order of writing.
func (sh *shift) apply(changes []kv.Entry, revision int64) {
	slices.SortStableFunc(changes, func(a, b kv.Entry) int { return cmp.Compare(a.Modified, b.Modified) })
	var read []kv.Op
	var assigned []*task
	recent := true
	for _, e := range changes {
		switch {
		case e.Key == sh.key && e.Modified < sh.keySeen:
			sh.end(fmt.Errorf("%w: etcd was restored to an older offer", kv.ErrFenced))
		case e.Key == sh.key && e.Exists():
			sh.created.Store(e.Created)
			sh.keySeen = e.Modified
		case e.Key == sh.key:
			sh.end(errKeyGone)
		case e.Exists() && e.Key != sh.key+cancelledKey:
			n, _, err := kv.Decode[note](e)
			if err != nil {
				sh.end(fmt.Errorf("%w: %w", kv.ErrFenced, err)) // the leader recovers whatever it was about
			}
			read, recent = append(read, kv.Delete(e.Key)), recent && n.recent()
			assigned = append(assigned, sh.actOn(n, e.Modified)...)
		}
	}
	sh.seen = revision
	if recent {
		assigned = sh.startCopies(assigned, 0)
	}
	if len(assigned) > 0 {
		sh.chores.Go(func() { sh.confirm(assigned) })
	}
	if len(read) > 0 {
		sh.mu.Lock()
		defer sh.mu.Unlock()
		if sh.read = append(sh.read, read...); !sh.tidying {
			sh.tidying = true
			sh.chores.Go(sh.tidy)
		}
	}
}

// actOn returns the tasks that a note, written at revision, assigns.
func (sh *shift) actOn(n note, revision int64) (assigned []*task) {
	for _, o := range n.Start {
		if revision > sh.seen {
			assigned = append(assigned, sh.take(o, revision))
		} else {
			// A restore has brought the note back. Its token must not serve a second attempt.
			n.Held = append(n.Held, heldJob{ID: o.ID, Revision: revision})
		}
	}
	if n.Cancel != "" {
		sh.cancel(taskID{job: n.Cancel, token: n.Token}, revision)
	}
	sh.reconcile(n.Held)
	return assigned
}

// tidy deletes the notes that were acted on. It lets them gather, and keeps out of
// the way of the jobs that they start.
func (sh *shift) tidy() {
	for {
		backoff.Sleep(sh.ctx, 50*time.Millisecond)
		sh.mu.Lock()
		read := sh.read
		sh.read, sh.tidying = nil, read != nil
		sh.mu.Unlock()
		if read == nil {
			return
		}
		for ops := range slices.Chunk(read, 100) {
			_, _ = sh.s.db.Committer().CommitWithRetry(sh.ctx, kv.Write{Verb: "delete notes", Ops: ops}) // failing that, they go with the lease
		}
	}
}

// fence holds while the shift's key does.
func (sh *shift) fence() kv.Guard {
	return kv.Created(sh.key, sh.created.Load()).AsFence(func() { sh.end(errKeyGone) })
}
