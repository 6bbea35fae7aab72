package schema

import (
	"errors"

	"github.com/tenure/tenure/internal/kv"
)

// The errors that package scheduler exports, and describes.
var (
	ErrQueueFull             = errors.New("the queue is full")
	ErrTenantFull      error = partlyFull("the tenant is full")
	ErrDeadLettersFull error = partlyFull("there are too many dead letters")
	ErrIDTaken               = errors.New("the id is taken")
	ErrBatchClosed           = errors.New("the batch is closed")
	ErrState                 = errors.New("not possible in the job's state")
)

// ErrCorrupt is [kv.ErrCorrupt], for the dispatcher, which does not import package kv.
var ErrCorrupt = kv.ErrCorrupt

// partlyFull is the error of a queue that refuses only some jobs.
type partlyFull string

func (e partlyFull) Error() string { return string(e) }

// Is lets code that backs off from a full queue do the same for these.
func (partlyFull) Is(target error) bool { return target == ErrQueueFull }
