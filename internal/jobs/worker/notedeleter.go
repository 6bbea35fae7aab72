package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/jobs/schema"
)

const (
	// deleteDelay lets notes accumulate, and keeps their deletes out of the way of the jobs
	// that they start.
	deleteDelay    = 50 * time.Millisecond
	notesPerCommit = 100
)

// A noteDeleter deletes the notes that a session has acted on.
type noteDeleter struct {
	session *session

	mu      sync.Mutex
	keys    []string
	running bool
}

func (d *noteDeleter) add(keys []string) {
	if len(keys) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keys = append(d.keys, keys...)
	if !d.running {
		d.running = true
		d.session.wg.Go(d.run)
	}
}

func (d *noteDeleter) run() {
	s := d.session
	for {
		backoff.Sleep(s.ctx, deleteDelay)
		keys := d.take()
		if keys == nil {
			return
		}
		for chunk := range slices.Chunk(keys, notesPerCommit) {
			// If this fails, the notes go with the lease.
			_, _ = s.worker.DB.Committer().CommitWithRetry(s.ctx, schema.DeleteNotes(chunk))
		}
	}
}

// take returns the keys that wait. If there are none, the caller's goroutine must return.
func (d *noteDeleter) take() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	keys := d.keys
	d.keys = nil
	d.running = keys != nil
	return keys
}
