package steps

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/lossless"
)

// maxOutput is the size limit of a result and of a signal's payload.
const maxOutput = 64 << 10

// Encode returns a result or a payload as it is stored.
func Encode[T any](what string, value T) (json.RawMessage, error) {
	data, err := lossless.Encode(value, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, check.Invalid(err))
	}
	if err := check.Size(what, len(data), maxOutput); err != nil {
		return nil, fmt.Errorf("%w; store it elsewhere, and pass its key", err)
	}
	return data, check.Depth(what, data, check.MaxDepth)
}

// Decode is the inverse of [Encode]. Nothing decodes as the zero T.
func Decode[T any](data json.RawMessage) (value T, err error) {
	if len(data) > 0 {
		err = lossless.Unmarshal(data, &value)
	}
	return value, err
}

// Typed makes a [Func] of a function whose result is an R.
func Typed[R any](f func(context.Context, *Run) (R, error)) Func {
	return func(ctx context.Context, run *Run) (json.RawMessage, error) {
		result, err := f(ctx, run)
		if err != nil {
			return nil, err
		}
		return Encode("the run's result", result)
	}
}
