package steps

import (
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

	// skipped says that it has passed over a step since its last recorded one, and doubtful is the undos
	// that it has registered since then.
	skipped  bool
	doubtful []*undo
}

type branchKey struct{}

func (r *Run) branchOf(ctx context.Context) *branch {
	if b, ok := ctx.Value(branchKey{}).(*branch); ok && b.run == r {
		return b
	}
	return &r.root
}

func (b *branch) isStopped() bool { return b != nil && (b.stopped || b.parent.isStopped()) }

// All calls each function in a goroutine and a branch of its own, and waits for them. While any branch
// has stopped, so has the caller's. Otherwise it returns their errors, joined.
func (r *Run) All(ctx context.Context, functions []func(context.Context) error) error {
	parent := r.branchOf(ctx)
	branches := make([]branch, len(functions))
	errs := make([]error, len(functions))
	r.locked(func() {
		for i := range branches {
			branches[i] = branch{run: r, parent: parent, step: parent.step, skipped: parent.skipped}
		}
	})
	var wg sync.WaitGroup
	for i, f := range functions {
		wg.Go(func() {
			errs[i] = handler.ErrExited
			errs[i] = r.catch(func() error { return f(context.WithValue(ctx, branchKey{}, &branches[i])) })
		})
	}
	wg.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range branches {
		parent.stopped = parent.stopped || branches[i].stopped
		parent.skipped = parent.skipped || branches[i].skipped
	}
	if parent.stopped || r.broken != nil {
		return ErrParked
	}
	return errors.Join(errs...)
}
