package kv

import (
	"math"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/wake"
)

// lookahead bounds the search for commits that fit a request.
const lookahead = maxRequestOps

// A pendingCommit is a txn waiting for its result.
type pendingCommit struct {
	txn  *txn
	ops  []Op
	done chan result

	// Guarded by the queue's mutex.
	maxCommits int       // the most commits that its request may hold
	alone      bool      // it goes in a bundle of its own
	sent       *inflight // of the request that it is in, if any
	abandoned  bool      // its caller has stopped waiting
}

type result struct {
	revision     int64
	failedGuards []failedGuard
	err          error
}

func newPendingCommit(tx *txn) *pendingCommit {
	return &pendingCommit{txn: tx, ops: tx.opsWithSeeds(), done: make(chan result, 1), maxCommits: math.MaxInt}
}

func (p *pendingCommit) onlyDeletes() bool {
	return len(p.ops) > 0 && !slices.ContainsFunc(p.ops, func(op Op) bool { return !op.remove })
}

// A queue holds the commits that arrive while a request is out. Each belongs to
// a caller who is waiting for it, and that is what bounds the queue.
type queue struct {
	wake [lanes]wake.Signal // a lane may have something to send

	mu       sync.Mutex
	waiting  []*pendingCommit
	inflight [lanes]inflight
	lastErr  error // why the lane is stuck, for those who give up
}

func (q *queue) push(p *pendingCommit) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, p)
	q.wakeLanes()
}

// withdraw ensures that p is not sent from now on, and reports whether it is out
// already.
func (q *queue) withdraw(p *pendingCommit) (sent bool, lastErr error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.abandoned = true
	if i := slices.Index(q.waiting, p); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	if p.sent != nil && len(p.done) == 0 {
		p.sent.unknown = true
	}
	return p.sent != nil, q.lastErr
}

// awaited reports whether any caller still waits for one of the commits.
func (q *queue) awaited(commits []*pendingCommit) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(commits, func(p *pendingCommit) bool { return !p.abandoned })
}

// requeue puts commits that certainly did not apply back at the front, to go
// unbundled, in requests of at most maxCommits commits.
func (q *queue) requeue(commits []*pendingCommit, maxCommits int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range commits {
		p.sent = nil
		p.alone = true
		p.maxCommits = min(p.maxCommits, maxCommits)
	}
	q.waiting = slices.Insert(q.waiting, 0, slices.DeleteFunc(commits, func(p *pendingCommit) bool { return p.abandoned })...)
}

// reject fails the waiting commits that match.
func (q *queue) reject(err error, matches func(*pendingCommit) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(p *pendingCommit) bool {
		if !matches(p) {
			return false
		}
		p.done <- result{err: err}
		return true
	})
}

func (q *queue) setLastErr(lastErr error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastErr = lastErr
}

// take removes the commits for one request: the oldest that may go, and all that
// fit beside it.
func (q *queue) take(lane int, req *request) *request {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.maySend(lane) {
		return req
	}
	kept := 0
	seen := 0
	for seen < min(len(q.waiting), lookahead) && !req.full() {
		if p := q.waiting[seen]; req.tryAdd(p) {
			p.sent = &q.inflight[lane]
		} else {
			q.waiting[kept] = p
			kept++
		}
		seen++
	}
	q.waiting = slices.Delete(q.waiting, kept, seen)
	q.inflight[lane].busy = true
	q.wakeLanes()
	return req
}
