// Package workflowtest runs a workflow in a test, without etcd and without waiting.
//
// [Run] uses the engine that production uses, on a clock that jumps over sleeps and back-offs. After each
// step that is recorded it acts as if the process had crashed, and calls the function again from the top.
// So a function that does not replay faithfully shows that in its first test.
package workflowtest

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// maxAttempts ends a run that would never end.
const maxAttempts = 100_000

// A Result is what became of a run.
type Result[R any] struct {
	// State is its outcome, or [scheduler.Waiting] if nothing in the script would ever wake it.
	State scheduler.State
	// Value is its result. Err is nil only if it has succeeded.
	Value R
	Err   error
	// Steps is the names of the steps that succeeded, in order, with the undo steps. Failed is those that failed
	// for good.
	Steps, Failed []string
	// Staged is the writes that those steps staged. None was applied; [store.Write.String] describes each.
	Staged []store.Write
	// Children is the jobs that the run enqueued, with their kind, arguments, queue, tenant and labels.
	Children []scheduler.Job
	// Elapsed is how long the run would have taken, if its steps took no time.
	Elapsed time.Duration
}

// Run runs a workflow's function to its end. The script says what happens to it from outside. If the function
// makes writes, a zero [scheduler.Scheduler] and collections on a nil store will do to make them.
func Run[A, R any](ctx context.Context, w workflow.Workflow[A, R], f workflow.Func[A, R], args A, script ...Event) (result Result[R]) {
	job := w.Job(args)
	sim := newSimulation(job)
	sim.version = w.Version()
	result.Err = job.Validate()
	for _, event := range script {
		result.Err = errors.Join(result.Err, event.apply(sim))
	}
	if result.Err != nil {
		return result
	}
	output, err := sim.run(ctx, func(data json.RawMessage) steps.Func {
		return steps.Typed(data, func(ctx context.Context, run *steps.Run, args A) (R, error) {
			return f(ctx, new(kv.Hide[workflow.Run](run)), args)
		})
	})
	result = Result[R]{
		State:    sim.state,
		Err:      err,
		Steps:    sim.journal.succeeded,
		Failed:   sim.journal.failed,
		Staged:   sim.journal.committed,
		Children: sim.journal.children,
		Elapsed:  sim.journal.now.Sub(sim.start),
	}
	if err == nil {
		result.Value, result.Err = steps.Decode[R](output)
	}
	return result
}
