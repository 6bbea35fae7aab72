package worker

import (
	"context"
	"sync"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// An attemptSet is a worker's attempts that have not ended. It owns their goroutines: a worker
// that stops waits for them here, and names those that it must leave.
type attemptSet struct {
	changed wake.Signal // an attempt has ended, or has entered its handler during a stop

	mu   sync.Mutex
	byID map[attemptID]*attempt
	// cancels has the revision of the cancel for each attempt whose job was cancelled. That
	// job keeps the worker's name until the attempt releases it.
	cancels map[attemptID]int64
}

func newAttemptSet() *attemptSet {
	return &attemptSet{changed: wake.New(), byID: map[attemptID]*attempt{}, cancels: map[attemptID]int64{}}
}

func (s *attemptSet) add(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[a.id] = a
}

// cancel interrupts an attempt whose job was cancelled at the given revision. If the attempt has
// ended, it adds standIn in its place and reports true. The caller must then end standIn, which
// releases the job.
func (s *attemptSet) cancel(standIn *attempt, revision int64) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, earlier := range s.cancels {
		if id.job == standIn.id.job && earlier == standIn.id.token {
			s.cancels[id] = revision // a run that was asked to end has now been forced to
			return false
		}
	}
	s.cancels[standIn.id] = revision
	if a := s.byID[standIn.id]; a != nil {
		a.interrupt(ErrCancelled)
		return false
	}
	s.byID[standIn.id] = standIn
	return true
}

// removeUnlessCancelled removes an attempt. If its job was cancelled at a later revision than
// released, it instead returns that. The caller must then release the job, and call again.
func (s *attemptSet) removeUnlessCancelled(id attemptID, released int64) (cancelledAt int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision := s.cancels[id]; revision > released {
		return revision
	}
	delete(s.byID, id)
	delete(s.cancels, id)
	s.changed.Raise()
	return 0
}

// has reports whether some attempt looks after a job that names the worker.
func (s *attemptSet) has(job schema.HeldJob) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !job.Cancelled {
		return s.byID[attemptID{job: job.ID, token: job.Revision}] != nil
	}
	for id, revision := range s.cancels {
		if id.job == job.ID && revision == job.Revision {
			return true
		}
	}
	return false
}

func (s *attemptSet) isEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID) == 0
}

// count returns how many attempts there are, and the jobs of those that are in their handler.
func (s *attemptSet) count() (all int, inHandler []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, a := range s.byID {
		if a.inHandler.Load() {
			inHandler = append(inHandler, id.job)
		}
	}
	return len(s.byID), inHandler
}

// waitForAll returns when no attempt is left, or ctx ends.
func (s *attemptSet) waitForAll(ctx context.Context) {
	for {
		if all, _ := s.count(); all == 0 {
			return
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
			return
		}
	}
}

// waitForAllButHandlers waits until every attempt that is left is in its handler, and returns
// their jobs. Call it after the session has closed, when nothing else can block.
func (s *attemptSet) waitForAllButHandlers() []string {
	for {
		if all, inHandler := s.count(); all == len(inHandler) {
			return inHandler
		}
		<-s.changed
	}
}
