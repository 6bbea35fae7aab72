package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/attempt"
	"github.com/tenure/tenure/internal/callback"
	"github.com/tenure/tenure/internal/check"
)

// A Handler does one attempt at a job. Returning nil is success. An error or a
// panic is a failed attempt, which is retried unless [Permanent] says otherwise;
// see also [RetryAfter] and [Snooze].
//
// ctx ends with the cause [ErrTimeout], [ErrCancelled], [ErrStopping] or one that
// matches [store.ErrFenced]. The job keeps its slot until the handler returns.
type Handler[A any] func(ctx context.Context, job *Attempt, args A) error

// A Middleware runs around a handler, which it calls through next.
type Middleware func(ctx context.Context, job *Attempt, next func(context.Context) error) error

type handler struct {
	options Options
	run     Handler[json.RawMessage]
}

// Handle has this process work the jobs of a kind. It can be called before or
// after [Scheduler.Run] has started. A kind that has a handler already is an
// error.
func Handle[A any](s *Scheduler, kind Kind[A], handle Handler[A]) error {
	err := errors.Join(check.Name("its name", kind.name), kind.options.check())
	if s == nil || s.db == nil || handle == nil {
		err = errors.Join(err, check.Refuse("the scheduler or the handler is nil"))
	}
	if err == nil {
		err = s.setHandler(kind.name, &handler{kind.options, func(ctx context.Context, job *Attempt, data json.RawMessage) error {
			args, err := attempt.Args[A](data)
			if err != nil {
				return err
			}
			return handle(ctx, job, args)
		}})
	}
	if err != nil {
		return fmt.Errorf("handle kind %.300q: %w", kind.name, err)
	}
	return nil
}

func (s *Scheduler) setHandler(kind string, h *handler) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.handlers[kind]; ok {
		return check.Refuse("it has a handler already")
	}
	s.handlers[kind] = h
	s.changed.Raise()
	return nil
}

// Unhandle stops this process taking jobs of a kind. Those that it is running
// finish.
func Unhandle[A any](s *Scheduler, kind Kind[A]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.handlers, kind.name)
	s.changed.Raise()
}

func (s *Scheduler) handler(kind string) (*handler, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, ok := s.handlers[kind]
	return h, ok
}

func (h *handler) call(ctx context.Context, middleware []Middleware, job *Attempt, args json.RawMessage) error {
	call := func(ctx context.Context) error { return h.run(ctx, job, args) }
	for _, m := range slices.Backward(middleware) {
		next := call
		call = func(ctx context.Context) error { return m(ctx, job, next) }
	}
	return callback.Catch(func() error { return call(ctx) })
}

var errUnexplained = errors.New("the handler gave no reason")

// Permanent fails the job for good, whatever attempts it has left.
func Permanent(err error) error { return &attempt.Steer{Err: cmp.Or(err, errUnexplained), Final: true} }

// RetryAfter fails the attempt, and sets the wait before the next one.
func RetryAfter(wait time.Duration, err error) error {
	return &attempt.Steer{Err: cmp.Or(err, errUnexplained), After: wait}
}

// Snooze runs the job again after a wait. It is not a failure, and uses up no
// attempt.
func Snooze(wait time.Duration) error {
	return &attempt.Steer{Err: fmt.Errorf("snoozed for %v", wait), Snooze: true, After: wait}
}
