package worker

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// A suspect waits for its turn for up to suspectWait. After that it goes back to the queue,
// for suspectDelay.
const (
	suspectWait  = time.Second
	suspectDelay = 5 * time.Second
)

// suspects keeps the jobs that may kill the process apart: see [schema.Suspicion]. A queue's
// leader does that among the queue's own jobs, but a process works many queues.
//
// A suspect takes one unit of the semaphore, and a job that must run in isolation takes them all.
type suspects struct{ *semaphore.Weighted }

const allUnits = math.MaxInt32

func newSuspects() suspects { return suspects{Weighted: semaphore.NewWeighted(allUnits)} }

// takeTurn reports whether the job may start beside the suspects that this process is running.
// Its turn lasts until the attempt or its session ends.
func (a *attempt) takeTurn() bool {
	var units int64
	switch a.job.Suspicion() {
	case schema.Suspect:
		units = 1
	case schema.Isolated:
		units = allUnits
	default:
		return true
	}
	turns := a.session.worker.pool.suspects
	waiting, cancel := context.WithTimeout(a.ctx, suspectWait)
	defer cancel()
	if turns.Acquire(waiting, units) != nil {
		return false
	}
	release := sync.OnceFunc(func() { turns.Release(units) })
	stopWatching := context.AfterFunc(a.session.ctx, release)
	a.releaseTurn = func() {
		stopWatching()
		release()
	}
	return true
}
