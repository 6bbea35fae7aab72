package handler

import (
	"encoding/json"
	"fmt"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/payload"
)

// EncodeOutput returns a result, progress or a signal's payload as JSON, of at most limit bytes.
func EncodeOutput[T any](what string, value T, limit int) (json.RawMessage, error) {
	data, err := lossless.Encode(value, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, check.Invalid(err))
	}
	if err := check.Size(what, len(data), limit); err != nil {
		return nil, err
	}
	return data, check.Depth(what, data, check.MaxDepth)
}

// EncodeResult is [EncodeOutput] for a result, which can be as large as the call's store allows.
func EncodeResult[T any](call *Call, what string, value T) (json.RawMessage, error) {
	data, err := EncodeOutput(what, value, payload.MaxSize)
	if err != nil {
		return nil, err
	}
	return data, call.Committer.CheckSize(what, len(data), payload.MaxOutput)
}

// LogError is the field for a handler's error in the process's log. It has no text if content is encrypted.
func LogError(err error, isPrivate bool) zap.Field {
	if isPrivate {
		return zap.String("error", payload.Hidden)
	}
	return zap.Error(err)
}
