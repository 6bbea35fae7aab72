package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// undosPerCommit fits etcd's default limits, even if each undo is a job with the most arguments that a step keeps there.
const undosPerCommit = 8

// An Undo is the work of an undo step: a job, or else a function.
type Undo struct {
	Job    *schema.Template
	Func   StepFunc
	Policy handler.Policy
}

// An undo is one that this call of the function has registered.
type undo struct {
	*step
	work Undo
	// precedesRecorded says that a replay went from it straight to a recorded step. So the run did come this far.
	precedesRecorded bool
}

// Undo registers a step to run if the run does not succeed.
func (r *Run) Undo(ctx context.Context, name string, work Undo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.branchOf(ctx)
	if r.returned || r.broken != nil || r.claimName(b, name) != nil {
		return
	}
	u := &undo{step: r.history.find(name, schema.UndoStep), work: work}
	u.run = r
	u.branch = b
	if u.Kind != schema.UndoStep {
		r.broken = errOtherKind(&u.Step, schema.UndoStep)
		return
	}
	if u.isNew && r.mode == advancing && r.checkNewUndo(u) != nil {
		return
	}
	delete(r.sought, name)
	r.undos = append(r.undos, u)
	b.lastUndo = u
	b.pastUndo = false
	if !u.isNew {
		return
	}
	u.State = schema.Registered
	u.Order = u.Seq
	u.Job = work.Job
	if !b.isStopped() { // or the function has swallowed an error, and may have made it from a zero result
		b.unrecorded = append(b.unrecorded, u)
	}
}

// checkNewUndo fails the run if it cannot take the undo on. The caller holds the mutex.
func (r *Run) checkNewUndo(u *undo) error {
	if job := u.work.Job; job != nil {
		if err := r.checkKeyIsFree(job); err != nil {
			return r.refuse(fmt.Errorf("undo %q: %w", u.Name, err))
		}
	}
	return r.admit(&u.Step)
}

// placeUndos notes which step comes after the branch's unrecorded undos, and returns them. next is nil if no one step
// does. The caller holds the run's mutex.
func (b *branch) placeUndos(next *step) []*undo {
	undos := b.unrecorded
	b.unrecorded = nil
	if next == nil {
		return undos
	}
	for _, u := range undos {
		u.Before = next.Name
		u.Order = min(u.Order, next.Seq) // a deploy can add an undo before a recorded step
		u.precedesRecorded = !next.isNew
	}
	return undos
}

// recordUndos records the undos that the branch has registered, before it goes on to next, which may be nil.
//
// If next is about to call a function, it is recorded with them. A retry can then tell that it may have had its effect,
// and under which id. Once a run has been retried, ids differ from step to step, so every such step is recorded first.
func (b *branch) recordUndos(next *step) error {
	r := b.run
	if r.mode != advancing {
		return nil
	}
	b.recording.Lock()
	defer b.recording.Unlock()
	var undos []*undo
	var broken bool
	r.locked(func() {
		undos = b.placeUndos(next)
		broken = r.broken != nil || r.fatal != nil
	})
	if broken && next != nil && next.State == schema.Pending {
		return ErrParked // another goroutine may have failed to record this step's undo
	}

	records := make([]*step, 0, len(undos)+1)
	for _, u := range undos {
		records = append(records, u.step)
	}
	if next != nil && next.isNew && next.Kind == schema.DoStep && (len(undos) > 0 || r.Call.Run.Pass > 0) {
		records = append(records, next)
	}
	for chunk := range slices.Chunk(records, undosPerCommit) {
		var e Entry
		last := len(chunk) - 1
		for _, s := range chunk[:last] {
			e.Undos = append(e.Undos, &s.Step)
		}
		if err := chunk[last].save(e); err != nil {
			return err
		}
	}
	return nil
}

// recordLastUndos records the undos that no step has followed, once the function has returned short of success.
func (r *Run) recordLastUndos() {
	if r.broken != nil || r.next != nil || r.root.recordUndos(nil) != nil {
		return
	}
	live, notes := r.history.live()
	if schema.HasUnrecordedUndos(live, notes) && r.missedOldStep(live) == "" {
		notes.Adopted = true
		if err := r.history.saveNotes(r.ctx, notes); err != nil {
			r.broken = err
		}
	}
}
