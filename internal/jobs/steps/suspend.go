package steps

import "github.com/tenure/tenure/internal/base/stamp"

// A function in Go is given [ErrParked], and passes that up. One in another language is suspended instead: a step that has to wait
// never returns to it. So it needs no branches, and it can race one step against another.

// Suspend says that the function is of that sort. Call it before its first step.
func (r *Run) Suspend() { r.locked(func() { r.suspends = true }) }

// stop keeps a branch from going on after [ErrParked]. The caller holds the mutex.
func (r *Run) stop(b *branch) { b.stopped = !r.suspends }

// FinishOf returns when a step got its outcome. No two steps of such a function share that time, so each replay can be given the outcomes
// in one order, and a race has one winner.
func (r *Run) FinishOf(name string) stamp.Time {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	return r.history.stored[name].Finished
}

// finishTime is that of a step which gets its outcome now.
func (r *Run) finishTime() stamp.Time {
	if !r.suspends {
		return r.now()
	}
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	r.history.lastFinish = max(r.history.lastFinish+1, r.now())
	return r.history.lastFinish
}

// DropWaits says that the function has returned. The sleeps and the waits for signals that it has left behind then do not hold the
// run back, though its children and the steps that are backing off do. Call it once no step is under way.
func (r *Run) DropWaits() { r.locked(func() { r.parkUntil = r.workUntil }) }
