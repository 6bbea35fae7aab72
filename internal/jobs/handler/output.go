package handler

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
)

// MaxOutput is the size limit of a result, of progress, and of a signal's payload.
const MaxOutput = 64 << 10

// EncodeOutput returns one of those as it is stored. If it is past a limit, it is returned with the error.
func EncodeOutput[T any](what string, value T) (json.RawMessage, error) {
	data, err := lossless.Encode(value, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, check.Invalid(err))
	}
	return data, cmp.Or(check.Size(what, len(data), MaxOutput), check.Depth(what, data, check.MaxDepth))
}
