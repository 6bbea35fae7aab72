package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// A Step is one attempt at a step. It is safe for concurrent use.
type Step struct{ opaqueTry }

type opaqueTry = kv.Opaque[*steps.Try]

func (s *Step) try() *steps.Try { return kv.Reveal(*s) }

// ID is an idempotency key: 32 characters that are the same for every attempt at this step of this run.
// A step gets a new ID only from a [Retry], and only if its undo has succeeded, or the retry names it.
func (s *Step) ID() string { return s.try().ID() }

// Attempt is 1 for the first, and counts those that have failed.
func (s *Step) Attempt() int { return s.try().Number }

// Token is [scheduler.Attempt.Token] for the run.
func (s *Step) Token() int64 { return s.try().Call.Token }

// Logger is [scheduler.Attempt.Logger], with the step's name.
func (s *Step) Logger() *zap.Logger {
	return s.try().Call.Logger(s.try().Name)
}

// Slog is [Step.Logger] for code that uses log/slog.
func (s *Step) Slog() *slog.Logger {
	return s.try().Call.Slog(s.try().Name)
}

// Fence is a guard that holds only while the run is this worker's.
func (s *Step) Fence() store.Write { return s.try().Call.Committer.Fence() }

// OnSuccess stages writes to commit together with the step's result. If one of them is refused, none
// applies, and the attempt has failed with that cause.
func (s *Step) OnSuccess(writes ...store.Write) { s.try().Stage(writes...) }

// Emit is [scheduler.Emit] for a step. The stream is the run's, and each chunk says which step it is of: see [scheduler.Follow].
func Emit[T any](ctx context.Context, step *Step, chunk T) error {
	data, err := handler.EncodeOutput("the chunk", chunk, payload.MaxOutput)
	if err != nil {
		return err
	}
	return step.try().Call.Emit(ctx, step.try().Source, data)
}

// StepOptions are the timeout and the retries of a step. They mean what they do in [scheduler.Options].
type StepOptions struct {
	// Timeout limits each attempt. The default is none.
	Timeout time.Duration
	// MaxAttempts is how often the step is tried. The default is 20.
	MaxAttempts int
	// Backoff is the first wait between attempts, and MaxBackoff the longest. The defaults are a second and an hour.
	Backoff, MaxBackoff time.Duration
}

// policyOf merges options. A later one wins, where it is not zero.
func policyOf(options []StepOptions) (policy handler.Policy, err error) {
	for _, o := range options {
		policy = policy.ForJob(&schema.Body{Timeout: o.Timeout, MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, MaxBackoff: o.MaxBackoff})
	}
	return policy, errors.Join(
		check.AtLeast("Timeout", policy.Timeout, 0),
		check.AtLeast("MaxAttempts", policy.MaxAttempts, 0),
		check.AtLeast("Backoff", policy.Backoff, 0),
		check.AtLeast("MaxBackoff", policy.MaxBackoff, 0))
}

// Do runs a step, unless it is recorded, and returns its result. That has been through JSON even the first time.
//
// An error or a panic is a failed attempt, and the run is parked until the next. [scheduler.Permanent],
// [scheduler.RetryAfter] and [scheduler.Snooze] steer that as they do for a job. A step that has failed for
// good returns a [*StepError].
func Do[T any](ctx context.Context, run *Run, name string, step func(ctx context.Context, step *Step) (T, error), options ...StepOptions) (result T, err error) {
	recorded, err := DoLazy(ctx, run, name, step, options...)
	if err != nil {
		return result, err
	}
	return recorded.Get()
}

// A Lazy is the result of a step, which has not been read.
type Lazy[T any] struct {
	run    *Run
	step   string
	record schema.StepRecord
}

// Get reads the result. It can be called inside a later step, which then reads it only if it runs. Pass its error on.
func (l Lazy[T]) Get() (result T, _ error) {
	if l.run == nil {
		return result, check.Refuse("the Lazy is zero")
	}
	return decode[T](l.run, l.step, l.record)
}

// DoLazy is [Do] for a large result. The function is called from the top after each wait, and Do then decodes each result again.
// DoLazy reads one only for [Lazy.Get].
func DoLazy[T any](ctx context.Context, run *Run, name string, step func(ctx context.Context, step *Step) (T, error), options ...StepOptions) (Lazy[T], error) {
	policy, err := policyOf(options)
	if err != nil {
		return Lazy[T]{}, run.refuse(name, err)
	}
	record, err := run.inner().Do(ctx, name, policy, handler.ShapeOf[T](), func(ctx context.Context, try *steps.Try) (json.RawMessage, error) {
		value, err := step(ctx, new(kv.Hide[Step](try)))
		if err != nil {
			return nil, err
		}
		data, err := handler.EncodeResult(try.Call, "the result", value)
		if err == nil {
			_, err = steps.Decode[T](data)
		}
		if err != nil {
			return nil, scheduler.Permanent(err) // another attempt would only repeat the effect
		}
		return data, nil
	})
	if err != nil {
		return Lazy[T]{}, stepError(err)
	}
	return Lazy[T]{run: run, step: name, record: record}, nil
}

// Do is [Do] for a step that has no result.
func (r *Run) Do(ctx context.Context, name string, step func(ctx context.Context, step *Step) error, options ...StepOptions) error {
	policy, err := policyOf(options)
	if err != nil {
		return r.refuse(name, err)
	}
	_, err = r.inner().Do(ctx, name, policy, nil, withoutResult(step))
	return stepError(err)
}

func withoutResult(step func(context.Context, *Step) error) steps.StepFunc {
	return func(ctx context.Context, try *steps.Try) (json.RawMessage, error) {
		return nil, step(ctx, new(kv.Hide[Step](try)))
	}
}
