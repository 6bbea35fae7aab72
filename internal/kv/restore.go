package kv

import (
	"sync"

	"go.uber.org/zap"
)

// A timeline notices etcd's revision going backwards, as it does when a snapshot is
// restored without a revision bump. It cannot if other writes have made up the
// difference before this process's first answer.
type timeline struct {
	mu sync.Mutex
	moment
}

// A moment is what a store knew when a request or a listing began.
type moment struct {
	highest  int64
	restores int
}

func (c *conn) moment() moment {
	c.timeline.mu.Lock()
	defer c.timeline.mu.Unlock()
	return c.timeline.moment
}

// restoredSince reports whether what was learned at m is void.
func (c *conn) restoredSince(m moment) bool { return c.moment().restores != m.restores }

// observeRevision takes in the revision of a linearizable answer to a request that was sent
// at m. After a restore it gives up all leases, which ends every term and attempt, so
// that whatever runs on the store starts again from what etcd now holds.
func (c *conn) observeRevision(m moment, revision int64) {
	t := &c.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.restores != m.restores:
	case revision >= m.highest:
		t.highest = max(t.highest, revision)
	default:
		t.highest = revision
		t.restores++
		c.process.Log.Error("etcd's revision went backwards: it was restored without a revision bump, so tokens may be issued twice",
			zap.Int64("seen", m.highest), zap.Int64("now", revision))
		c.process.Leases.Abandon("etcd was restored from a snapshot")
	}
}
