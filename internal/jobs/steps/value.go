package steps

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/lossless"
)

// Encode returns a result or a payload as it is stored.
func Encode[T any](what string, value T) (json.RawMessage, error) {
	data, err := handler.EncodeOutput(what, value)
	if len(data) > handler.MaxOutput {
		return nil, fmt.Errorf("%w; store it elsewhere, and pass its key", err)
	}
	return data, err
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
