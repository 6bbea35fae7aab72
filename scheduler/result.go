package scheduler

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/store"
)

// A ResultKind is a [Kind] whose jobs have a result, which is an R and is stored as JSON.
type ResultKind[A, R any] struct{ Kind[A] }

// NewResultKind returns the kind of that name.
func NewResultKind[A, R any](name string) ResultKind[A, R] {
	return ResultKind[A, R]{Kind: NewKind[A](name)}
}

// With is [Kind.With].
func (k ResultKind[A, R]) With(o Options) ResultKind[A, R] {
	return ResultKind[A, R]{Kind: k.Kind.With(o)}
}

// HandleResult is [Handle] for a handler that returns its job's result.
func HandleResult[A, R any](s *Scheduler, kind ResultKind[A, R], handle func(ctx context.Context, job *Attempt, args A) (R, error)) error {
	if handle == nil {
		return Handle(s, kind.Kind, nil)
	}
	return Handle(s, kind.Kind, func(ctx context.Context, job *Attempt, args A) error {
		result, err := handle(ctx, job, args)
		if err != nil {
			return err
		}
		if err := SetResult(job, result); err != nil {
			return Permanent(err) // another attempt would repeat the work, and fail alike
		}
		return nil
	})
}

// Wait returns a job's result, once the job has an outcome. Any but success is a [*JobError].
func (k ResultKind[A, R]) Wait(ctx context.Context, job JobRef) (result R, err error) {
	info, err := job.Wait(ctx)
	switch {
	case err != nil:
		return result, err
	case info.State != Succeeded:
		return result, &JobError{JobInfo: info}
	case info.Trimmed:
		return result, fmt.Errorf("the result of job %q is %w: retention has deleted it", job.ID, store.ErrNotFound)
	case info.Result == nil && info.Omitted != nil:
		return result, fmt.Errorf("read the result of job %q: %w", job.ID, info.Omitted)
	case info.Result == nil:
		return result, nil
	}
	if err := lossless.Unmarshal(info.Result, &result); err != nil {
		return result, fmt.Errorf("the result of job %q does not decode: %w", job.ID, err)
	}
	return result, nil
}

// A JobError is the outcome of a job that did not succeed.
type JobError struct{ JobInfo }

func (e *JobError) Error() string {
	text := fmt.Sprintf("job %q did not succeed: its state is %s", e.ID, e.State)
	if len(e.Errors) > 0 {
		text += ": " + e.Errors[len(e.Errors)-1].Text
	}
	return text
}
