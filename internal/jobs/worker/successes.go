package worker

import (
	"sync"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// successesPerCommit fits one commit on a stock etcd.
const successesPerCommit = 100

// A success is a change that writes nothing but its job's record.
type success struct {
	attempt *attempt
	change  schema.Change
}

// A successQueue collects a session's successes while earlier ones are being committed. They
// then share one commit, and no goroutine has to wait for each.
type successQueue struct {
	mu         sync.Mutex
	waiting    []success
	committing int // goroutines
}

// add records a success, or leaves that to a goroutine that is committing already.
func (q *successQueue) add(s success) {
	group := q.push(s)
	for len(group) > 0 {
		commitTogether(group)
		group = q.next()
	}
}

// push returns the successes to commit if the caller is to do that.
func (q *successQueue) push(s success) []success {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, s)
	if q.committing > 0 && len(q.waiting) < successesPerCommit {
		return nil
	}
	q.committing++
	group := q.waiting
	q.waiting = nil
	return group
}

// next returns the successes that came in the meantime. If none did, the caller is done.
func (q *successQueue) next() []success {
	q.mu.Lock()
	defer q.mu.Unlock()
	group := q.waiting
	q.waiting = nil
	if len(group) == 0 {
		q.committing--
	}
	return group
}

// commitTogether tries once. After any failure each attempt commits the same change by itself,
// and its fence shows whether this commit had applied.
func commitTogether(group []success) {
	session := group[0].attempt.session
	writes := make([]kv.Write, len(group))
	for i, s := range group {
		writes[i] = s.change.Write
	}
	_, err := session.worker.DB.Committer().Commit(session.ctx, writes...)
	for _, s := range group {
		if err == nil {
			s.attempt.recorded(succeeded, nil)
		} else {
			go s.attempt.record(result{called: true})
		}
	}
}
