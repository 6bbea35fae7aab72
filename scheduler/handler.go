package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/worker"
	"github.com/tenure/tenure/internal/kv"
)

// A Handler does one attempt at a job. Returning nil is success. An error or a
// panic is a failed attempt, which is retried unless [Permanent] says otherwise;
// see also [RetryAfter] and [Snooze].
//
// ctx ends with the cause [ErrTimeout], [ErrCancelled], [ErrStopping] or one that
// matches [store.ErrFenced]. The job keeps its slot until the handler returns.
type Handler[A any] func(ctx context.Context, job *Attempt, args A) error

// A Middleware runs around a handler, which it calls through next. [Attempt.RawArgs] has the job's arguments.
//
// For a workflow's run, next returns nil only if the run has succeeded. If the attempt has gone well but ends otherwise, next
// returns [ErrParked] or [ErrUndone]. Pass those on, or return nil.
type Middleware func(ctx context.Context, job *Attempt, next func(context.Context) error) error

// Handle has this process work the jobs of a kind. It can be called before or
// after [Scheduler.Run] has started. A kind that has a handler already is an
// error.
func Handle[A any](s *Scheduler, kind Kind[A], handle Handler[A]) error {
	err := errors.Join(check.Name("its name", kind.name), kind.options.check())
	if s == nil || s.db == nil || handle == nil {
		err = errors.Join(err, check.Refuse("the scheduler or the handler is nil"))
	}
	if err == nil {
		h := newHandler(kind.options, s.cfg.Middleware, handle)
		h.Messages = kv.Reveal(kind)
		err = s.registry.Add(kind.name, h)
	}
	if err != nil {
		return fmt.Errorf("handle kind %.300q: %w", kind.name, err)
	}
	return nil
}

// newHandler wraps a typed handler in the decoding of its arguments, and then in the middleware.
func newHandler[A any](o Options, middleware []Middleware, handle Handler[A]) *worker.Handler {
	run := func(ctx context.Context, call *handler.Call, data json.RawMessage) error {
		job := new(kv.Hide[Attempt](call))
		var noSuccess error
		next := func(ctx context.Context) error {
			decode := handler.Args[A]
			if call.IsUndo {
				decode = handler.UndoArgs[A]
			}
			args, err := decode(data)
			if err != nil {
				return err
			}
			if err := handle(ctx, job, args); err != nil || len(middleware) == 0 {
				return err
			}
			noSuccess = call.Output().Run.Err()
			return noSuccess
		}
		for _, m := range slices.Backward(middleware) {
			inner := next
			next = func(ctx context.Context) error { return m(ctx, job, inner) }
		}
		if err := next(ctx); noSuccess == nil || !errors.Is(err, noSuccess) {
			return err
		}
		return nil
	}
	policy := handler.Policy{Timeout: o.Timeout, MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, MaxBackoff: o.MaxBackoff}
	return &worker.Handler{Policy: policy, Defaults: encodeDefaults(o), DefaultsHaveArgs: o.OnFailure != nil || o.OnCancel != nil, Run: run}
}

// Unhandle stops this process taking jobs of a kind. Those that it is running
// finish.
func Unhandle[A any](s *Scheduler, kind Kind[A]) {
	if s.registry != nil {
		s.registry.Remove(kind.name)
	}
}

var errUnexplained = errors.New("the handler gave no reason")

// Permanent fails the job for good, whatever attempts it has left.
func Permanent(err error) error {
	return &handler.RetryError{Err: cmp.Or(err, errUnexplained), Permanent: true}
}

// RetryAfter fails the attempt, and sets the wait before the next one.
func RetryAfter(wait time.Duration, err error) error {
	return &handler.RetryError{Err: cmp.Or(err, errUnexplained), After: wait}
}

// Snooze runs the job again after a wait. It is not a failure, and uses up no
// attempt.
func Snooze(wait time.Duration) error {
	return &handler.RetryError{Err: fmt.Errorf("snoozed for %v", wait), Snooze: true, After: wait}
}
