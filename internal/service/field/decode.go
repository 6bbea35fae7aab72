package field

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/textfile"
)

// Decode reads JSON into a value that can be set. Its error is an [*api.Error] that names the key at fault.
func Decode(data []byte, into reflect.Value) error {
	if !utf8.Valid(data) {
		return &api.Error{Code: api.Invalid, Message: "it is not valid UTF-8"} // package json would replace such bytes, and make two ids one
	}
	if err := textfile.CheckJSON(string(data)); err != nil {
		return &api.Error{Code: api.Invalid, Message: "it is " + err.Error()}
	}
	if err := decodeStrictly(data, into); err != nil {
		return explain(data, into.Type(), "", err)
	}
	return nil
}

func decodeStrictly(data []byte, into reflect.Value) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into.Addr().Interface())
}

// maxPath keeps the search for the key at fault from going down a request that is nested without end.
const maxPath = 200

// explain finds the innermost value that does not decode, since package json speaks only of Go's names.
func explain(data []byte, t reflect.Type, path string, cause error) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	shape := shapeOf(t)
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case len(path) > maxPath:
	case t.Kind() == reflect.Struct && (shape == TakesJSON || shape == TakesJob) && json.Unmarshal(data, &members) == nil:
		fields := In(reflect.New(t).Elem())
		for _, key := range slices.Sorted(maps.Keys(members)) {
			inner := strings.TrimPrefix(path+"."+key, ".")
			f := Find(fields, strings.ToLower(key))
			if f == nil {
				return Unknown(inner, key, fields)
			}
			if err := decodeStrictly(members[key], f.value); err != nil {
				return explain(members[key], f.value.Type(), inner, err)
			}
		}
	case t.Kind() == reflect.Slice && json.Unmarshal(data, &items) == nil:
		for i, item := range items {
			if err := decodeStrictly(item, reflect.New(t.Elem()).Elem()); err != nil {
				return explain(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i), err)
			}
		}
	}
	subject := cmp.Or(path, "it")
	_, wrongType := errors.AsType[*json.UnmarshalTypeError](cause)
	if wrongType || t == reflect.TypeFor[time.Time]() {
		return &api.Error{Code: api.Invalid, Field: path, Message: fmt.Sprintf("%s must be %s, and is %.40s", subject, describe(t), data)}
	}
	return &api.Error{Code: api.Invalid, Field: path, Message: subject + ": " + cause.Error()}
}

func describe(t reflect.Type) string {
	switch shape := shapeOf(t); {
	case shape == TakesWhole:
		return "a whole number"
	case shape == TakesNumber:
		return "a number"
	case shape == TakesNothing:
		return "true or false"
	case shape == "duration":
		return "a string: a duration with a unit, such as 90s, 2h or 7d"
	case shape == "duration|time":
		return "a string: a duration such as 10m, or a time such as 2027-01-04T12:00:00Z"
	case shape == "time":
		return "a string: a time with a zone, such as 2027-01-04T12:00:00Z"
	case t == reflect.TypeFor[[]byte]():
		return "a string in base64"
	case t.Kind() == reflect.Slice:
		return "a list"
	case shape == TakesJSON, shape == TakesJob, shape == TakesLabels:
		return "an object"
	}
	return "a string"
}

// Unknown is the error for a key that no field has.
func Unknown(path, key string, fields []*Field) error {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	advice := cmp.Or(search.Suggest(key, keys), ": the keys here are "+cmp.Or(strings.Join(keys, ", "), "none"))
	return &api.Error{Code: api.Invalid, Field: path, Message: fmt.Sprintf("unknown key %.80q%s", path, advice)}
}

// ReadQuery sets a request from a query. It refuses the keys that the request does not take, so that a later release can give them a meaning.
func ReadQuery(raw string, into reflect.Value) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return &api.Error{Code: api.Invalid, Message: "the query: " + err.Error()}
	}
	fields := In(into)
	for _, f := range fields {
		f.Key = f.Name
	}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		f := Find(fields, key)
		if f == nil {
			return Unknown(key, key, fields)
		}
		for _, text := range query[key] {
			if text == "" && f.Shape != TakesList {
				continue
			}
			if err := f.Set(text); err != nil {
				return &api.Error{Code: api.Invalid, Field: key, Message: key + ": " + err.Error()}
			}
		}
	}
	return nil
}

// Query is the inverse of [ReadQuery].
func Query[T any](request T) url.Values {
	query := url.Values{}
	for _, f := range Of(&request) {
		query[f.Name] = f.Items()
	}
	return query
}
