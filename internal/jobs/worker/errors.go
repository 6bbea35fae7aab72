package worker

import (
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/kv"
)

// The causes of a handler's context, which package scheduler exports and describes.
var (
	ErrTimeout   = handler.ErrTimeout
	ErrCancelled = errors.New("the job was cancelled")
	ErrStopping  = errors.New("the worker is stopping")
)

var (
	errJobGone = fmt.Errorf("%w: the job is no longer this attempt's", kv.ErrFenced)
)

// asFenced returns a cause that matches [kv.ErrFenced].
func asFenced(cause error) error {
	if errors.Is(cause, kv.ErrFenced) {
		return cause
	}
	return fmt.Errorf("%w: %w", kv.ErrFenced, cause)
}
