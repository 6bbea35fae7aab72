package workflow

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
)

// A Run is one call of a workflow's function. It is safe for concurrent use.
//
// Each step has a name of 1 to 256 bytes, by which it is found again. A name that is used twice in a run
// fails the run.
type Run struct{ opaqueRun }

type opaqueRun = kv.Opaque[*steps.Run]

func (r *Run) inner() *steps.Run { return kv.Reveal(*r) }

// ID is the id of the run's job.
func (r *Run) ID() string { return r.inner().Call.ID }

// Queue is the name of the run's queue.
func (r *Run) Queue() string { return r.inner().Call.Queue }

// Tenant is the name of the run's tenant, or empty.
func (r *Run) Tenant() string { return r.inner().Call.Tenant }

// Labels is [scheduler.Attempt.Labels]. It can have those that a later part of the function has added in an earlier call.
func (r *Run) Labels() scheduler.Labels {
	return label.Map[scheduler.Labels](r.inner().Call.AllLabels())
}

// AddLabel is [scheduler.Attempt.AddLabel]. It is no step, and can be called inside one. Later children inherit the label.
func (r *Run) AddLabel(ctx context.Context, name, value string) error {
	return r.inner().Call.AddLabel(ctx, name, value)
}

// ScheduledAt is when the run was first due. For a schedule's run it is the tick's instant.
func (r *Run) ScheduledAt() time.Time { return r.inner().Call.ScheduledAt }

// Sleep is a step that waits for a time, which counts from when the run first reaches it.
func (r *Run) Sleep(ctx context.Context, name string, d time.Duration) error {
	return stepError(r.inner().Sleep(ctx, name, func(start stamp.Time) stamp.Time { return start.Add(d) }))
}

// SleepUntil is a step that waits until a time. The time of the first call is recorded, and later calls
// cannot change it.
func (r *Run) SleepUntil(ctx context.Context, name string, t time.Time) error {
	if err := check.Time("its time", t); err != nil {
		return r.refuse(name, err)
	}
	return stepError(r.inner().Sleep(ctx, name, func(stamp.Time) stamp.Time { return stamp.NotBefore(t) }))
}

// Version is the [Workflow.WithVersion] under which the run began. New code can test it, and leave old runs on their old path.
func (r *Run) Version() int { return r.inner().Version() }

// IsLong reports whether the function has come to 100 steps. Each wait has a run read all its steps again, so a loop should
// then return [Workflow.Continue]. It is the same at the same point of each call.
func (r *Run) IsLong() bool { return r.inner().IsLong() }

// UndoJob registers a job that is enqueued if the run fails for good, expires or is cancelled. The run waits for that
// job, as for a child. Undos run last first, after the run's children have ended.
//
// The job is recorded with its arguments, so no deploy can hide it. Its id is its idempotency key. It
// cannot have an ID, a Batch or an expiry, nor be unique or debounced.
//
// Register an undo before the step that it undoes, which can have its effect without being recorded. So an undo
// must do no harm if that step never ran. One that fails for good does not stop the others, and gives the run
// the outcome [scheduler.Failed].
func (r *Run) UndoJob(ctx context.Context, name string, job scheduler.Job) {
	template, err := undoTemplate(r, job)
	if err != nil {
		_ = r.refuse(name, err) // the next step reports it
		return
	}
	r.inner().Undo(ctx, name, steps.Undo{Job: &template})
}

// Undo is [Run.UndoJob] for a function. Only its name is recorded, so the workflow's function is called again to find it.
// If a deploy has hidden it, the run is blocked until another deploy or a rollback shows it again: see [scheduler.JobInfo.Blocked].
func (r *Run) Undo(ctx context.Context, name string, undo func(ctx context.Context, step *Step) error, options ...StepOptions) {
	policy, err := policyOf(options)
	if err != nil {
		_ = r.refuse(name, err) // the next step reports it
		return
	}
	r.inner().Undo(ctx, name, steps.Undo{Func: withoutResult(undo), Policy: policy})
}

// All calls the functions side by side, and waits for every one. It returns their errors, joined. Each must
// use the context that it is given.
//
// A function that waits holds back no other. Steps can also run in goroutines of your own, but then the first
// to wait or to back off keeps those that have not begun from starting, until the run is woken.
func All(ctx context.Context, run *Run, functions ...func(ctx context.Context) error) error {
	return run.inner().All(ctx, functions)
}

// refuse fails the run for a step that is not valid.
func (r *Run) refuse(step string, err error) error {
	return r.inner().Refuse(fmt.Errorf("step %.300q: %w", step, err))
}

// decode returns what a step has recorded.
func decode[T any](run *Run, step string, record schema.StepRecord) (value T, err error) {
	record, err = run.inner().Open(step, record)
	if err != nil {
		return value, err
	}
	value, err = steps.DecodeResult[T](&record)
	if err != nil {
		return value, run.inner().Undecodable(step, err)
	}
	return value, nil
}
