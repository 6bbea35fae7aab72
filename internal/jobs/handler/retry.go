package handler

import (
	"errors"
	"time"
)

// A RetryError is an error by which a handler says whether and when its job runs again.
type RetryError struct {
	Err       error
	Permanent bool          // do not retry
	Snooze    bool          // this was no failure
	After     time.Duration // the wait before the next attempt
	AtLeast   bool          // the back-off applies instead, if it is longer
}

func (e *RetryError) Error() string { return e.Err.Error() }

func (e *RetryError) Unwrap() error { return e.Err }

// AsRetryError returns the [RetryError] in err, or nil.
func AsRetryError(err error) *RetryError {
	retry, _ := errors.AsType[*RetryError](err)
	return retry
}

var (
	// ErrTimeout is the cause of the context of an attempt, at a job or a step, that has run past its timeout.
	ErrTimeout = errors.New("the attempt timed out")
	// ErrExited stands for the result of a handler that left by [runtime.Goexit].
	ErrExited = errors.New("the handler's goroutine exited")
	// ErrExpired says that the job expired while it waited for its chunk, and was left out.
	ErrExpired = errors.New("the job has expired")
)
