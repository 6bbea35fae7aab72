package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// A Try is one attempt at a step.
type Try struct {
	Call   *handler.Call
	Name   string
	Number int
	Source handler.Source

	edition int32

	mu     sync.Mutex
	staged []store.Write
}

// ID is the same for each attempt at the step. It is a hash that most steps never ask for.
func (t *Try) ID() string { return idOfStep(t.Call, t.Name, t.edition) }

// Stage adds writes to commit with the step's result.
func (t *Try) Stage(writes ...store.Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.staged = append(t.staged, writes...)
}

func (t *Try) stagedWrites() []store.Write {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.staged)
}

// A StepFunc is the work of a step. It returns its result as JSON.
type StepFunc func(ctx context.Context, try *Try) (json.RawMessage, error)

// Do returns the record of a step, and first makes an attempt at the step if one is due. shape is nil
// for a step without a result.
func (r *Run) Do(ctx context.Context, name string, policy handler.Policy, shape handler.Shape, f StepFunc) (schema.StepRecord, error) {
	req := request{name: name, kind: schema.DoStep, hasResult: shape != nil}
	return r.take(ctx, req, func(s *step) error { return s.try(ctx, policy, shape, f) })
}

// try makes one attempt, and records it. The wait before the next parks the run.
func (s *step) try(ctx context.Context, policy handler.Policy, shape handler.Shape, f StepFunc) error {
	r := s.run
	if s.Until > r.now() {
		return s.park(s.Until)
	}
	try := &Try{Call: r.Call, Name: s.Name, Number: s.Attempts + 1, edition: s.Edition}
	try.Source = r.sourceOf(s.Name, try.Number)
	r.Call.Stream.Forget(r.hasStreamedAll)
	r.Call.Stream.Begin(try.Source, 0)
	shown := s.showIfSlow()
	result, err := s.invoke(ctx, policy.Timeout, try, f)
	if err := shown(); err != nil {
		return err
	}
	if unsaved := r.Call.FlushStream(r.ctx); unsaved != nil {
		return r.abandon(unsaved)
	}
	switch {
	case err != nil && r.ctx.Err() != nil:
		return r.abandon(context.Cause(r.ctx)) // no fault of the step's
	case err != nil && isCancelled(ctx):
		return context.Cause(ctx)
	case payload.ShouldWait(err) && handler.AsRetryError(err) == nil:
		return r.abandon(err) // nor is this
	case errors.Is(err, ErrParked) && r.isBroken():
		return ErrParked // it has asked for an earlier result, which could not be read
	case err == nil:
		err = s.succeed(result, shape, try)
	}
	if err == nil || err == ErrParked { //nolint:errorlint // a step's own error is wrapped
		return err
	}
	return s.retryOrFail(err, policy)
}

// streamPrefix tells a step from one of its name in an earlier run of the stream.
func (a *attempt) streamPrefix() string {
	return strconv.FormatInt(int64(a.Call.Run.Enqueued), 10) + " "
}

func (a *attempt) sourceOf(step string, number int) handler.Source {
	return handler.Source{Key: a.streamPrefix() + step, Step: step, Attempt: number}
}

// hasStreamedAll reports whether a source is that of an earlier run, or of a step that has succeeded. The stored head still has
// such a one, since chunks are saved before their step.
func (r *Run) hasStreamedAll(key string) bool {
	name, isOurs := strings.CutPrefix(key, r.streamPrefix())
	return !isOurs || r.history.hasSucceeded(name)
}

// showIfSlow records the step as begun if it takes a while, and the run's state with it. Call shown once its function has returned.
func (s *step) showIfSlow() (shown func() error) {
	if s.run.ShowAfter == 0 {
		return func() error { return nil }
	}
	saved := make(chan error, 1)
	timer := time.AfterFunc(s.run.ShowAfter, func() {
		if !s.isNew && s.Until == 0 && s.run.state.peek() == nil {
			saved <- nil
			return
		}
		s.Until = 0
		saved <- s.save(Entry{})
	})
	return func() error {
		if timer.Stop() {
			return nil
		}
		return <-saved
	}
}

func (s *step) succeed(result json.RawMessage, shape handler.Shape, try *Try) error {
	before := s.StepRecord
	s.State = schema.Succeeded
	s.setResult(result, shape)
	s.Attempts++
	s.Until = 0
	s.Streamed = try.Call.Stream.First(try.Source)
	err := s.save(Entry{Staged: try.stagedWrites()})
	if err == nil {
		try.Call.Stream.End(try.Source)
	}
	if refused, ok := errors.AsType[*Refused](err); ok {
		s.StepRecord = before
		return fmt.Errorf("the staged writes were refused: %w", refused.Err)
	}
	return err
}

func (s *step) retryOrFail(cause error, policy handler.Policy) error {
	retry := handler.AsRetryError(cause)
	if retry == nil || !retry.Snooze {
		s.Attempts++
		s.Error = schema.ErrorText(cause.Error())
		final := policy.Exhausted(s.Attempts) || retry != nil && retry.Permanent
		s.run.Log.Warn("step failed",
			zap.String("queue", s.run.Call.Queue),
			zap.String("job", s.run.Call.ID),
			zap.String("step", s.Name),
			zap.Int("failures", s.Attempts),
			zap.Bool("final", final),
			handler.LogError(cause, s.run.Call.IsPrivate))
		if final {
			s.Until = 0
			return s.fail(cause.Error())
		}
	}
	wait := policy.Delay(s.Attempts)
	if retry != nil {
		wait = retry.After
	}
	s.Until = s.run.now().Add(wait)
	return cmp.Or(s.save(Entry{}), s.park(s.Until))
}

// invoke calls the step's function.
func (s *step) invoke(ctx context.Context, timeout time.Duration, try *Try, f StepFunc) (result json.RawMessage, err error) {
	r := s.run
	if r.Intercept != nil {
		if result, err := r.Intercept(s.Name); result != nil || err != nil {
			return result, callback.Catch(func() error { return err })
		}
	}
	if ctx.Done() != r.ctx.Done() {
		var release func()
		ctx, release = r.outlastParking(ctx)
		defer release()
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, handler.ErrTimeout)
		defer cancel()
	}
	ctx = context.WithValue(ctx, branchKey{}, &branch{run: r, step: s.Name})
	err = callback.Catch(func() (err error) {
		result, err = f(ctx, try)
		return err
	})
	if err != nil && errors.Is(context.Cause(ctx), handler.ErrTimeout) && !errors.Is(err, handler.ErrTimeout) {
		err = fmt.Errorf("%w after %v: %w", handler.ErrTimeout, timeout, err)
	}
	return result, err
}

// outlastParking returns a context that ends with the attempt, and with ctx unless the cause of that is
// [ErrParked]. An errgroup ends its context in that way when one of its goroutines parks, and the steps
// of the others are to finish.
func (r *Run) outlastParking(ctx context.Context) (_ context.Context, release func()) {
	inner, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stopAttempt := context.AfterFunc(r.ctx, func() { cancel(context.Cause(r.ctx)) })
	stopCaller := context.AfterFunc(ctx, func() {
		if isCancelled(ctx) {
			cancel(context.Cause(ctx))
		}
	})
	return inner, func() {
		stopAttempt()
		stopCaller()
		cancel(nil)
	}
}

func isCancelled(ctx context.Context) bool {
	return ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrParked)
}
