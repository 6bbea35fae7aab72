package schema

import (
	"errors"

	"github.com/tenure/tenure/internal/kv"
)

// The errors that package scheduler exports, and describes.
var (
	ErrQueueFull         = errors.New("the queue is full")
	ErrTenantFull  error = tenantFull{}
	ErrBatchClosed       = errors.New("the batch is closed")
	ErrState             = errors.New("not possible in the job's state")
)

// ErrCorrupt is [kv.ErrCorrupt], for the dispatcher, which does not import package kv.
var ErrCorrupt = kv.ErrCorrupt

type tenantFull struct{}

func (tenantFull) Error() string { return "the tenant is full" }

// Is lets code that backs off from a full queue do the same for a full tenant.
func (tenantFull) Is(target error) bool { return target == ErrQueueFull }
