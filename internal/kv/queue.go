package kv

import (
	"math"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/wake"
)

// lookahead bounds the search for commits that fit a request.
const lookahead = requestOps

// A ticket is a unit waiting for its result.
type ticket struct {
	unit    *unit
	effects []Op
	done    chan result

	// Guarded by the queue's mutex.
	company   int     // the most units that its request may hold
	alone     bool    // it goes in a bundle of its own
	sent      *flight // of the request that it is in, if any
	abandoned bool    // its caller has stopped waiting
}

type result struct {
	revision int64
	breaches []breach
	err      error
}

func newTicket(u *unit) *ticket {
	return &ticket{unit: u, effects: u.effects(), done: make(chan result, 1), company: math.MaxInt}
}

func (t *ticket) onlyDeletes() bool {
	return len(t.effects) > 0 && !slices.ContainsFunc(t.effects, func(op Op) bool { return !op.remove })
}

// A queue holds the commits that arrive while a request is out. Each belongs to
// a caller who is waiting for it, and that is what bounds the queue.
type queue struct {
	turns [lanes]wake.Signal // a lane may have something to send

	mu      sync.Mutex
	waiting []*ticket
	out     [lanes]flight
	trouble error // why the lane is stuck, for those who give up
}

func (q *queue) push(t *ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, t)
	q.call()
}

// withdraw ensures that t is not sent from now on, and reports whether it is out
// already.
func (q *queue) withdraw(t *ticket) (sent bool, trouble error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.abandoned = true
	if i := slices.Index(q.waiting, t); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	if t.sent != nil && len(t.done) == 0 {
		t.sent.unknown = true
	}
	return t.sent != nil, q.trouble
}

// awaited reports whether any caller still waits for one of the tickets.
func (q *queue) awaited(batch []*ticket) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(batch, func(t *ticket) bool { return !t.abandoned })
}

// restore puts tickets that certainly did not apply back at the front, to go
// unbundled, in requests of at most company units.
func (q *queue) restore(batch []*ticket, company int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range batch {
		t.sent, t.alone, t.company = nil, true, min(t.company, company)
	}
	q.waiting = slices.Insert(q.waiting, 0, slices.DeleteFunc(batch, func(t *ticket) bool { return t.abandoned })...)
}

// reject fails the waiting tickets that match.
func (q *queue) reject(err error, matches func(*ticket) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(t *ticket) bool {
		if !matches(t) {
			return false
		}
		t.done <- result{err: err}
		return true
	})
}

func (q *queue) report(trouble error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.trouble = trouble
}

// take removes the tickets for one request: the oldest that may go, and all that
// fit beside it.
func (q *queue) take(lane int, b *batch) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.may(lane) {
		return b
	}
	kept, seen := 0, 0
	for ; seen < min(len(q.waiting), lookahead) && !b.full(); seen++ {
		if t := q.waiting[seen]; b.admit(t) {
			t.sent = &q.out[lane]
		} else {
			q.waiting[kept] = t
			kept++
		}
	}
	q.waiting, q.out[lane].busy = slices.Delete(q.waiting, kept, seen), true
	q.call()
	return b
}
