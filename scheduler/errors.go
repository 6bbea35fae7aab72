package scheduler

import (
	"errors"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/worker"
)

var (
	// ErrQueueFull means that a queue is at its [QueueConfig.MaxBacklog].
	ErrQueueFull = schema.ErrQueueFull
	// ErrTenantFull means that a tenant is at its [TenantConfig.MaxBacklog]. It matches [ErrQueueFull].
	ErrTenantFull = schema.ErrTenantFull
	// ErrDeadLettersFull means that a queue is at its [QueueConfig.MaxDeadLetters], and that many of those are of
	// the job's kind and tenant. It matches [ErrQueueFull].
	ErrDeadLettersFull = schema.ErrDeadLettersFull
	// ErrIDTaken means that a job of another kind or tenant has the id. That job is other work, so this one is no duplicate.
	ErrIDTaken = schema.ErrIDTaken
	// ErrBatchClosed means that a batch takes no more jobs or options.
	ErrBatchClosed = schema.ErrBatchClosed
	// ErrState means that the state of a job or a batch does not allow what was asked.
	ErrState = schema.ErrState
	// ErrCalendarInUse means that a schedule names the calendar.
	ErrCalendarInUse = errors.New("the calendar is in use")
	// ErrStuck is the error of [Scheduler.Run] for each handler that had not
	// returned by the end of the stop. The handler is fenced off. Every package's
	// ErrStuck is the same error.
	ErrStuck = callback.ErrStuck
)

// What a [Middleware] sees of a workflow's run that has neither succeeded nor failed its attempt.
var (
	// ErrParked means that the run goes on in a later attempt.
	ErrParked = handler.ErrParked
	// ErrUndone means that the run has finished its undos, and ends without success.
	ErrUndone = handler.ErrUndone
)

// The causes of a handler's context. When its fence is lost, the cause matches
// [store.ErrFenced] instead.
var (
	// ErrTimeout means that the attempt ran past its [Options.Timeout].
	ErrTimeout = worker.ErrTimeout
	// ErrCancelled means that the job was cancelled.
	ErrCancelled = worker.ErrCancelled
	// ErrStopping means that the worker is stopping, and its grace period is over.
	ErrStopping = worker.ErrStopping
)
