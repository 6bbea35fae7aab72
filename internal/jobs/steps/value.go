package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// Decode reads a result or a payload. Nothing decodes as the zero T.
func Decode[T any](data json.RawMessage) (value T, err error) {
	if len(data) > 0 {
		err = lossless.Unmarshal(data, &value)
	}
	return value, err
}

// DecodeResult is [Decode] for a recorded result. It also fails if a field of T has been renamed since.
func DecodeResult[T any](s *schema.StepRecord) (T, error) {
	value, err := Decode[T](s.Result)
	then := s.Fit
	if then == nil && s.Kind == schema.DoStep {
		then = &schema.Fit{} // the step's own type wrote it
	}
	return value, cmp.Or(err, handler.CheckNotRenamed(then, handler.ShapeOf[T]()(s.Result)))
}

// setResult gives a step its result, which the function reads as shape says.
func (s *step) setResult(result json.RawMessage, shape handler.Shape) {
	s.Result = result
	s.newResult = true
	s.Fit = nil
	if shape != nil {
		s.Fit = shape(result)
	}
}

// Typed makes a [Func] of a function whose arguments are an A, and whose result is an R.
func Typed[A, R any](data json.RawMessage, f func(context.Context, *Run, A) (R, error)) Func {
	return func(ctx context.Context, run *Run) (json.RawMessage, error) {
		args, err := handler.Args[A](data)
		if err != nil {
			return nil, run.abandon(err)
		}
		fit := handler.ShapeOf[A]()(data)
		if err := handler.CheckNotRenamed(run.history.argsFit(fit), fit); err != nil {
			return nil, run.abandon(fmt.Errorf("the arguments do not decode: %w", err))
		}
		result, err := f(ctx, run, args)
		if err != nil {
			return nil, err
		}
		return handler.EncodeResult(run.Call, "the run's result", result)
	}
}
