package steps

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/tenure/tenure/internal/jobs/handler"
)

// A branch is a line of steps that follow one another: the function itself, or one part of an [Run.All].
// It travels in the context. Its fields are under the run's mutex.
type branch struct {
	run    *Run
	parent *branch
	// stopped says that one of its steps has returned [ErrParked]. It advances no step after that, so
	// code that swallows the error does no harm.
	stopped bool
	// step is the name of the step whose function has this context, if any.
	step string

	// lastUndo is the last that was registered on the way here, and unrecorded those that have yet to be recorded.
	lastUndo   *undo
	unrecorded []*undo
	// pastUndo says that a step has come since lastUndo.
	pastUndo bool
	// recording is held while those are recorded, since the function's own goroutines share a branch.
	recording sync.Mutex
}

type branchKey struct{}

func (r *Run) branchOf(ctx context.Context) *branch {
	if b, ok := ctx.Value(branchKey{}).(*branch); ok && b.run == r {
		return b
	}
	return &r.root
}

func (b *branch) isStopped() bool { return b != nil && (b.stopped || b.parent.isStopped()) }

func (b *branch) isWithin(outer *branch) bool {
	return b != nil && (b == outer || b.parent.isWithin(outer))
}

// All calls each function in a goroutine and a branch of its own, and waits for them. While any branch
// has stopped, so has the caller's. Otherwise it returns their errors, joined.
func (r *Run) All(ctx context.Context, functions []func(context.Context) error) error {
	parent := r.branchOf(ctx)
	if err := parent.recordUndos(nil); err != nil {
		return err
	}
	branches := make([]*branch, len(functions))
	errs := make([]error, len(functions))
	var inherited *undo
	r.locked(func() {
		inherited = parent.lastUndo
		for i := range branches {
			branches[i] = &branch{run: r, parent: parent, step: parent.step, lastUndo: inherited, pastUndo: parent.pastUndo}
		}
	})
	var wg sync.WaitGroup
	for i, f := range functions {
		wg.Go(func() {
			errs[i] = handler.ErrExited
			err := r.catch(func() error { return f(context.WithValue(ctx, branchKey{}, branches[i])) })
			errs[i] = cmp.Or(branches[i].recordUndos(nil), err)
		})
	}
	wg.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	parent.pastUndo = true
	for _, b := range branches {
		parent.stopped = parent.stopped || b.stopped
		if b.lastUndo != inherited {
			parent.lastUndo = b.lastUndo
		}
	}
	if parent.stopped || r.broken != nil {
		return ErrParked
	}
	return errors.Join(errs...)
}
