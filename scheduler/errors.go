package scheduler

import (
	"errors"

	"github.com/tenure/tenure/internal/callback"
)

var (
	// ErrQueueFull means that a queue is at its [QueueConfig.MaxBacklog].
	ErrQueueFull = errors.New("the queue is full")
	// ErrState means that a job's state does not allow what was asked.
	ErrState = errors.New("not possible in the job's state")
	// ErrStuck is the error of [Scheduler.Run] for each handler that had not
	// returned by the end of the stop. The handler is fenced off. Every package's
	// ErrStuck is the same error.
	ErrStuck = callback.ErrStuck
)

// The causes of a handler's context. When its fence is lost, the cause matches
// [store.ErrFenced] instead.
var (
	// ErrTimeout means that the attempt ran past its [Options.Timeout].
	ErrTimeout = errors.New("the attempt timed out")
	// ErrCancelled means that the job was cancelled.
	ErrCancelled = errors.New("the job was cancelled")
	// ErrStopping means that the worker is stopping, and its grace period is over.
	ErrStopping = errors.New("the worker is stopping")
)
