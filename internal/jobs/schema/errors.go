package schema

import (
	"errors"

	"github.com/tenure/tenure/internal/kv"
)

// The errors that package scheduler exports, and describes.
var (
	ErrQueueFull = errors.New("the queue is full")
	ErrState     = errors.New("not possible in the job's state")
)

// ErrCorrupt is [kv.ErrCorrupt], for the dispatcher, which does not import package kv.
var ErrCorrupt = kv.ErrCorrupt
