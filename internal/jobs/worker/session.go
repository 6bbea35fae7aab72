package worker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/lease"
)

// A session is one identity of a worker: one lease, one key, and the notes under that key.
// When the key goes, every attempt of the session is fenced off.
type session struct {
	worker *worker
	stored *schema.Session
	lease  *lease.Lease
	token  atomic.Int64 // the key's create revision, once the feed has shown it

	ctx    context.Context // ends with the key
	cancel context.CancelCauseFunc
	// handlerCtx ends with ctx, or when the grace period of a stop is over.
	handlerCtx        context.Context
	interruptHandlers context.CancelCauseFunc

	feed      *kv.Feed
	stopFeed  func()
	pace      pace
	line      *line
	direct    directAssigner
	successes successQueue
	wg        sync.WaitGroup // the goroutines that call no handler

	offer         schema.Offer // as it is stored
	offerRevision int64
}

func openSession(ctx context.Context, w *worker) (*session, error) {
	proc := w.DB.Process()
	granted, err := proc.Leases.Grant(ctx)
	if err != nil {
		proc.NoteIfFull(err)
		return nil, err
	}
	s := &session{worker: w, lease: granted, pace: pace{offerChanged: w.offerChanged}}
	s.line = newLine(&s.pace)
	s.direct.holdOff(calmAfter)
	s.stored = w.queue.NewSession(w.node(), granted.ID(), w.DB.Origin(), func() { s.end(schema.ErrSessionGone) })
	lifetime := context.WithoutCancel(ctx)
	if w.Remote != nil {
		lifetime = w.Remote.Alive
	}
	s.ctx, s.cancel = context.WithCancelCause(lifetime)
	s.handlerCtx, s.interruptHandlers = context.WithCancelCause(s.ctx)
	context.AfterFunc(granted.Context(), func() { s.end(context.Cause(granted.Context())) })
	s.feed = w.DB.Feeds().Mirror(s.stored.Span(), newInbox(s).apply)
	s.stopFeed = s.feed.Start()

	// Once the key may exist, jobs may be assigned, and only a drain hands them back. So a
	// stop does not cut this commit short.
	joining, cancel := rpc.WithTimeout(s.ctx, finalWait)
	defer cancel()
	offer := s.nextOffer()
	if err := s.announce(joining, offer, s.stored.Join(offer, w.gate)); err != nil {
		s.close(err)
		return nil, err
	}
	w.log.Info("worker joined", zap.String("worker", s.stored.ID), zap.Int64("revision", s.offerRevision))
	return s, nil
}

// nextOffer is what the session would announce now.
//
// With one slot, jobs start strictly in order, which two assignments that overtake each other would upset. While
// queues compete for the slots of a process, jobs wait for those already. So in neither case is any asked for ahead.
func (s *session) nextOffer() schema.Offer {
	w := s.worker
	offer := w.pool.offer(w.queue.Name)
	s.line.setCapacity(offer.Capacity)
	if offer.Capacity > 1 && w.pool.slots.hasNoRival(&w.slotUser, offer.Capacity) {
		offer.Ahead = s.pace.offer(offer.Capacity)
	}
	offer.Capacity = w.pool.slots.offer(&w.slotUser, offer.Capacity)
	return offer
}

// announce commits the write that stores an offer.
func (s *session) announce(ctx context.Context, offer schema.Offer, w kv.Write) error {
	revision, err := s.worker.DB.Committer().CommitWithRetry(ctx, w)
	if err != nil {
		return err
	}
	s.offer = offer
	s.offerRevision = revision
	s.direct.setOffer(schema.Worker{Offer: offer, ID: s.stored.ID, Revision: revision, Lease: s.lease.ID()})
	return nil
}

// keepOfferCurrent returns nil when stop ends, and an error when the session ends.
func (s *session) keepOfferCurrent(stop context.Context) error {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()
	defer s.worker.pool.track(s)()
	err := s.announceChanges(ctx)
	if s.ctx.Err() == nil && (err == nil || stop.Err() != nil) {
		return nil
	}
	return cmp.Or(context.Cause(s.ctx), err)
}

func (s *session) announceChanges(ctx context.Context) error {
	if err := s.feed.Wait(ctx, s.offerRevision); err != nil {
		return err
	}
	if s.token.Load() == 0 {
		return schema.ErrSessionGone
	}
	for ctx.Err() == nil {
		offer := s.nextOffer()
		if !offer.Equal(&s.offer) {
			if err := s.announce(ctx, offer, s.stored.UpdateOffer(offer)); err != nil {
				return err
			}
		}
		select {
		case <-s.worker.offerChanged:
		case <-ctx.Done():
		}
	}
	return nil
}

// withdraw is storeEmptyOffer for a worker that stops whether that works or not.
func (s *session) withdraw(ctx context.Context) {
	ctx, cancel := rpc.WithTimeout(ctx, finalWait)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	if err := s.storeEmptyOffer(ctx); err != nil {
		s.worker.log.Debug("worker could not withdraw", zap.String("worker", s.stored.ID), zap.Error(err))
	}
}

// storeEmptyOffer stops assignments, each of which compares the offer's revision. It then waits for
// the notes of those that got in before.
func (s *session) storeEmptyOffer(ctx context.Context) error {
	if s.offer.Kinds != nil || s.offer.Capacity != 0 {
		empty := schema.Offer{Node: s.offer.Node, Gateway: s.offer.Gateway}
		if err := s.announce(ctx, empty, s.stored.UpdateOffer(empty)); err != nil {
			return err
		}
	}
	return s.feed.Wait(ctx, s.offerRevision)
}

// loadJobs reads jobs, and keeps trying for as long as the session lasts. If it fails, the
// session is over. A job that is missing has no revision.
func (s *session) loadJobs(ids ...string) ([]schema.FullJob, error) {
	db := s.worker.DB
	jobs, err := kv.RetryTransient(s.ctx, db.Process().Log, func() ([]schema.FullJob, error) {
		jobs, _, err := s.worker.queue.LoadJobs(s.ctx, db.Reader(), ids...)
		return jobs, err
	})
	if err != nil {
		s.end(err)
	}
	return jobs, err
}

// end ends the contexts of the session and its handlers. The worker then closes the session,
// and the leader recovers its jobs.
func (s *session) end(cause error) { s.cancel(asFenced(cause)) }

// close fences off whatever the session still runs, and waits for all of it but the handlers.
func (s *session) close(cause error) {
	s.end(cause)
	s.stopFeed()
	_ = s.lease.Revoke() // failing that, it expires
	s.wg.Wait()
}
