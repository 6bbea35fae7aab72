// Package lossless reads and rewrites JSON without dropping the fields that a
// newer release added, so that processes can be replaced one at a time within a format. Users' own
// records get the same care across their deploys.
package lossless

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/callback"
)

// Unknown is a stored document that held fields its Go type lacks. It is nil for
// one that held none.
type Unknown []byte

// Decode reads data into a T.
func Decode[T any](data []byte) (T, Unknown, error) {
	var strict T
	var end int64
	err := callback.Catch(func() (err error) {
		end, err = decodeExactly(data, &strict, true)
		return err
	})
	if err == nil && end == int64(len(data)) {
		return strict, nil, nil
	}
	var lenient T
	if err := Unmarshal(data, &lenient); err != nil {
		return lenient, nil, err
	}
	return lenient, data, nil
}

// UnmarshalStrict reads the first value of what a user has written. A key that T lacks is an error.
func UnmarshalStrict[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Unmarshal is [json.Unmarshal] for a user's type. A panic in its methods is an error. A whole number
// in an interface keeps its digits: it is a [json.Number] if a float64 cannot hold them.
func Unmarshal[T any](data []byte, into *T) error {
	return callback.Catch(func() error {
		if !hasLongNumber(data) || !json.Valid(data) {
			return json.Unmarshal(data, into)
		}
		_, err := decodeExactly(data, into, false)
		return err
	})
}

// Encode writes value, with the unknown fields of the document it was read from.
func Encode[T any](value T, unknown Unknown) ([]byte, error) {
	after, err := marshal(value)
	if err != nil || unknown == nil {
		return after, err
	}
	var old T
	if err := Unmarshal(unknown, &old); err != nil {
		return nil, err
	}
	before, err := marshal(old)
	if err != nil {
		return nil, err
	}
	return merge(json.RawMessage(unknown), before, after)
}

// marshal leaves <, > and & alone: escaping them would inflate users' text
// sixfold, past limits that it had passed.
func marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := callback.Catch(func() error { return encoder.Encode(value) })
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// merge applies to stored the change from before, which is all that the Go type
// saw of it, to after.
func merge(stored, before, after json.RawMessage) (json.RawMessage, error) {
	if bytes.Equal(before, after) {
		return stored, nil
	}
	if s, b, a, ok := allAs[object](stored, before, after); ok && s != nil && b != nil && a != nil {
		return mergeObjects(s, b, a)
	}
	if s, b, a, ok := allAs[[]json.RawMessage](stored, before, after); ok && len(s) == len(b) && len(a) > 0 {
		return mergeArrays(s, b, a)
	}
	return after, nil
}

type object = map[string]json.RawMessage

func allAs[T any](stored, before, after []byte) (s, b, a T, ok bool) {
	ok = json.Unmarshal(stored, &s) == nil && json.Unmarshal(before, &b) == nil && json.Unmarshal(after, &a) == nil
	return s, b, a, ok
}

func mergeObjects(stored, before, after object) (json.RawMessage, error) {
	for name, value := range stored {
		old, known := before[name]
		changed, kept := after[name]
		switch {
		case known && kept:
			merged, err := merge(value, old, changed)
			if err != nil {
				return nil, err
			}
			after[name] = merged
		case !known && !hasFolded(before, name) && !hasFolded(after, name):
			after[name] = value
		}
	}
	return marshal(after)
}

// hasFolded matches names as encoding/json does, whatever their case.
func hasFolded(fields object, name string) bool {
	for field := range fields {
		if strings.EqualFold(field, name) {
			return true
		}
	}
	return false
}

// mergeArrays keeps the unknown fields of the elements that did not change. A
// changed element cannot be told from a new one.
func mergeArrays(stored, before, after []json.RawMessage) (json.RawMessage, error) {
	for i, element := range after {
		if j := slices.IndexFunc(before, func(old json.RawMessage) bool { return bytes.Equal(old, element) }); j >= 0 {
			after[i] = stored[j]
			before[j] = nil
		}
	}
	return marshal(after)
}
