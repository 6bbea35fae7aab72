// Package workflowtest runs a workflow in a test, without etcd and without waiting.
//
// [Run] uses the engine that production uses, on a clock that jumps over sleeps and back-offs. After each
// step that is recorded it acts as if the process had crashed, and calls the function again from the top.
// So a function that does not replay faithfully shows that in its first test.
package workflowtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// maxAttempts ends a run that would never end.
const maxAttempts = 100_000

// ErrUnmatched means that an event of the script fits no step that the run has had, as when a name is misspelt. The result then has nothing but
// that error, so that whatever a test expects of it fails.
var ErrUnmatched = errors.New("workflowtest: an event of the script matches nothing")

// An Answer is what has become of a question.
type Answer struct {
	Question string
	Value    json.RawMessage
	// Err is nil, a [*workflow.RefusedError], or [workflow.ErrUnanswered].
	Err error
}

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
	// Staged is the writes that those steps staged. None was applied; [store.SubjectsOf] gives their values.
	Staged []store.Write
	// Children is the jobs that the run enqueued, with their kind, arguments, queue, tenant and labels.
	Children []scheduler.Job
	// Answers has one for each [Ask], in the order of the script.
	Answers []Answer
	// Published is each state that a reader could have seen, in order.
	Published []json.RawMessage
	// Chunks is its whole stream.
	Chunks []scheduler.Chunk[json.RawMessage]
	// Unread is the names of the signals and questions that it was sent, and has not received.
	Unread []string
	// Elapsed is how long the run would have taken, if its steps took no time.
	Elapsed time.Duration
}

// Run runs a workflow's function to its end. The script says what happens to it from outside. If the function
// makes writes, a zero [scheduler.Scheduler] and collections on a nil store will do to make them.
func Run[A, R any](ctx context.Context, w workflow.Workflow[A, R], f workflow.Func[A, R], args A, script ...Event) (result Result[R]) {
	job := w.Job(args)
	sim := newSimulation(job)
	sim.version = w.Version()
	sim.declared = *cmp.Or(kv.Reveal(w), &schema.Messages{})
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
	if unmatched := sim.journal.script.checkUsed(slices.Concat(sim.journal.succeeded, sim.journal.failed, sim.journal.waiting())); unmatched != nil {
		return Result[R]{Err: unmatched}
	}
	result = Result[R]{
		State:     sim.state,
		Err:       err,
		Steps:     sim.journal.succeeded,
		Failed:    sim.journal.failed,
		Staged:    sim.journal.committed,
		Children:  sim.journal.children,
		Answers:   sim.journal.answers,
		Published: sim.journal.states,
		Chunks:    sim.journal.chunks,
		Unread:    sim.journal.unread(),
		Elapsed:   sim.journal.now.Sub(sim.start),
	}
	if err == nil {
		result.Value, result.Err = steps.Decode[R](output)
	}
	return result
}
