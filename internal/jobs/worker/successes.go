package worker

import (
	"sync"

	"github.com/tenure/tenure/internal/kv"
)

// successesPerCommit fits one commit on a stock etcd.
const successesPerCommit = 100

// A group is attempts whose success writes nothing but the job's record, with those writes.
type group struct {
	attempts []*attempt
	writes   []kv.Write
}

// A successQueue collects a session's successes while earlier ones are being committed. They
// then share one commit, and no goroutine has to wait for each.
type successQueue struct {
	mu         sync.Mutex
	waiting    group
	lastSize   int // of the last group, which the next is likely to have too
	committing int // goroutines
}

// add records a success, or leaves that to a goroutine that is committing already.
func (q *successQueue) add(a *attempt, write kv.Write) {
	g := q.push(a, write)
	for len(g.attempts) > 0 {
		g.commit()
		g = q.next()
	}
}

// push returns the successes to commit if the caller is to do that.
func (q *successQueue) push(a *attempt, write kv.Write) group {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.attempts == nil && q.committing > 0 {
		q.waiting.writes = make([]kv.Write, 0, q.lastSize)
	}
	q.waiting.attempts = append(q.waiting.attempts, a)
	q.waiting.writes = append(q.waiting.writes, write)
	if q.committing > 0 && len(q.waiting.attempts) < successesPerCommit {
		return group{}
	}
	q.committing++
	return q.take()
}

// next returns the successes that came in the meantime. If none did, the caller is done.
func (q *successQueue) next() group {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting.attempts) == 0 {
		q.committing--
	}
	return q.take()
}

func (q *successQueue) take() group {
	g := q.waiting
	q.waiting = group{}
	if len(g.attempts) > 1 {
		q.lastSize = len(g.attempts)
	}
	return g
}

// commit tries once. After any failure each attempt commits the same change by itself,
// and its fence shows whether this commit had applied.
func (g group) commit() {
	session := g.attempts[0].session
	_, err := session.worker.DB.Committer().Commit(session.ctx, g.writes...)
	for _, a := range g.attempts {
		if err == nil {
			a.recorded(succeeded, nil)
		} else {
			go a.record(result{called: true})
		}
	}
}
