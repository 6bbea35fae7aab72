package scheduler

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// A queue's leader keeps suspects apart among that queue's jobs: see [dispatch.Suspicion].
// A process works many queues, so it also has a semaphore of its own. A suspect takes one
// unit of it, and a job that must run apart takes it all.
const wholeProcess = math.MaxInt32

// A suspect waits for its turn in its slot for this long, and then in the queue for that.
const (
	suspectWait  = time.Second
	suspectDelay = 5 * time.Second
)

// takeTurn reports whether the job may start beside the suspects that this process is
// running. Its turn lasts until its outcome is recorded, or the shift ends.
func (sh *shift) takeTurn(r *run) bool {
	var weight int64
	switch r.job.Suspicion() {
	case dispatch.Suspect:
		weight = 1
	case dispatch.Apart:
		weight = wholeProcess
	default:
		return true
	}
	waiting, cancel := context.WithTimeout(r.ctx, suspectWait)
	defer cancel()
	if sh.s.suspects.Acquire(waiting, weight) != nil {
		if r.ctx.Err() == nil {
			r.job.RetryIn(suspectDelay, sh.s.now())
		}
		return false
	}
	release := sync.OnceFunc(func() { sh.s.suspects.Release(weight) })
	unhook := context.AfterFunc(sh.ctx, release)
	r.endTurn = func() {
		unhook()
		release()
	}
	if !r.job.unstarted {
		return true
	}
	// From here on, the death of this process counts against the job.
	start := sh.fenceOf(r.task, r.token)
	start.Ops = []kv.Op{kv.Delete(sh.keys.part(r.job.ID, unstartedPart))}
	_, err := sh.s.db.Committer().CommitWithRetry(r.ctx, start)
	return err == nil
}
