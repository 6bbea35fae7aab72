package lossless

import (
	"bytes"
	"encoding/json"
)

// Canonical returns JSON without its spacing, and with the keys of each object in order. Numbers keep
// their digits. No JSON at all is null, and text that is not JSON is returned as it is.
func Canonical(data []byte) []byte {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if len(data) > 0 && decoder.Decode(&value) != nil {
		return data
	}
	canonical, _ := json.Marshal(value) // it was read from JSON
	return canonical
}
