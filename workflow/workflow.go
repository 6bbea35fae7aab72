package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// A Workflow is a type of run, whose arguments are an A and whose result is an R. Both are stored as JSON.
type Workflow[A, R any] struct {
	kind    scheduler.Kind[A]
	options scheduler.Options // of the kind
	version int
	opaqueMessages
}

type opaqueMessages = kv.Opaque[*schema.Messages]

// New returns the workflow of that name, which is the kind of its jobs.
func New[A, R any](name string) Workflow[A, R] {
	return Workflow[A, R]{kind: scheduler.NewKind[A](name)}.With(scheduler.Options{Workflow: true})
}

// Name is the workflow's name.
func (w Workflow[A, R]) Name() string { return w.kind.Name() }

// With returns the workflow with defaults for its runs. The options for timeouts and retries are those of the
// function as a whole, from one wait to the next. Steps have [StepOptions] of their own.
func (w Workflow[A, R]) With(o scheduler.Options) Workflow[A, R] {
	w.kind = w.kind.With(o)
	w.options = scheduler.Job{Options: w.options}.With(o).Options
	return w
}

// WithVersion returns the workflow with a number for its code, which is 0 by default. Pass that to [Handle].
//
// A run remembers the version under which it recorded its first step: see [Run.Version]. A worker with a lower version
// does not take the run forward, since it would leave out what is new. The run is then blocked until it reaches a
// worker with its version, or a later one.
func (w Workflow[A, R]) WithVersion(version int) Workflow[A, R] {
	w.version = version
	return w
}

// A Receivable is a [Signal] or a [Question].
type Receivable interface {
	Name() string
	asks() bool
}

// Receiving returns the workflow with the signals and questions that its runs receive. Pass that to [Handle]. Any other is then
// refused with [store.ErrInvalid], from whichever process it comes. What counts is the list of the process that last began to handle the workflow.
func (w Workflow[A, R]) Receiving(messages ...Receivable) Workflow[A, R] {
	all := *cmp.Or(kv.Reveal(w), &schema.Messages{})
	for _, m := range messages {
		if m.asks() {
			all.Questions = append(slices.Clip(all.Questions), m.Name())
		} else {
			all.Signals = append(slices.Clip(all.Signals), m.Name())
		}
	}
	return kv.With(w, &all)
}

// Version is the number that [Workflow.WithVersion] has set.
func (w Workflow[A, R]) Version() int { return w.version }

// Job returns the job that is a run of this workflow. Enqueue it, schedule it, or pass it to [Call].
func (w Workflow[A, R]) Job(args A) scheduler.Job { return w.kind.Job(args) }

// A Func is the code of a workflow. It passes on the errors of its steps, unless it means to deal with a
// [*StepError].
//
// An error that it returns fails the run for good, since its steps have had their retries. A panic only fails
// the attempt, as do [scheduler.RetryAfter] and [scheduler.Snooze], so a deploy can still mend the run.
type Func[A, R any] func(ctx context.Context, run *Run, args A) (R, error)

// showAfter is how long a step runs before that can be seen.
const showAfter = 100 * time.Millisecond

// Handle has this process work the runs of a workflow, as [scheduler.Handle] does for a kind.
func Handle[A, R any](s *scheduler.Scheduler, w Workflow[A, R], f Func[A, R]) error {
	if f == nil {
		return scheduler.Handle(s, w.kind, nil)
	}
	if err := check.AtLeast("its version", w.version, 0); err != nil {
		return fmt.Errorf("handle workflow %.300q: %w", w.Name(), err)
	}
	// The arguments are decoded later, since a run whose arguments no longer decode must still be undone.
	kind := scheduler.NewKind[json.RawMessage](w.Name()).With(w.options)
	if messages := kv.Reveal(w); messages != nil {
		declared, _ := lossless.Encode(messages, nil) // names can always be written
		kind = kv.With(kind, declared)
	}
	return scheduler.Handle(s, kind, func(ctx context.Context, job *scheduler.Attempt, data json.RawMessage) error {
		call := kv.Reveal(*job)
		q := kv.Reveal(s).Queue(call.Queue)
		stored := &journal{engine: q.Engine, queue: q.Stored, call: call, payloads: payload.Of(q.DB)}
		if err := stored.findDeletedChildren(ctx); err != nil {
			return fmt.Errorf("look for the run's children: %w", err)
		}
		cfg := steps.Config{
			Call:      call,
			Journal:   stored,
			Log:       q.DB.Process().Log,
			Version:   w.version,
			ShowAfter: showAfter,
		}
		return steps.Execute(ctx, cfg, steps.Typed(data, func(ctx context.Context, run *steps.Run, args A) (R, error) {
			return f(ctx, new(kv.Hide[Run](run)), args)
		}))
	})
}

// Unhandle stops this process taking runs of a workflow.
func Unhandle[A, R any](s *scheduler.Scheduler, w Workflow[A, R]) { scheduler.Unhandle(s, w.kind) }

// Continue has the run start afresh with new arguments, under the same id. Return its error from the function.
// The run's steps and undos are forgotten. Its state and its stream stay, and so do the signals that it has not received.
func (w Workflow[A, R]) Continue(run *Run, args A) error {
	job := w.Job(args)
	err := cmp.Or(job.Validate(), run.inner().Call.Committer.CheckSize("Args", len(job.Args), payload.MaxInput))
	if kind := run.inner().Call.Kind; kind != w.Name() {
		err = check.Invalid(fmt.Errorf("it is a run of %q, not of %q", kind, w.Name()))
	}
	if err != nil {
		return run.inner().Refuse(fmt.Errorf("continue the run: %w", err))
	}
	return run.inner().Continue(job.Args)
}

// Wait returns the result of a run, once it has an outcome. Any but success is a [*RunError].
func (w Workflow[A, R]) Wait(ctx context.Context, run scheduler.JobRef) (result R, err error) {
	info, err := run.Wait(ctx)
	switch {
	case err != nil:
		return result, err
	case info.State != scheduler.Succeeded:
		return result, &RunError{JobInfo: info}
	case info.Trimmed:
		return result, fmt.Errorf("the result of run %q is %w: retention has deleted it", run.ID, store.ErrNotFound)
	case info.Result == nil && info.Omitted != nil:
		return result, fmt.Errorf("read the result of run %q: %w", run.ID, info.Omitted)
	}
	result, err = steps.Decode[R](info.Result)
	if err != nil {
		return result, fmt.Errorf("the result of run %q does not decode: %w", run.ID, err)
	}
	return result, nil
}
