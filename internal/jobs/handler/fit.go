package handler

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// JSON that was written before a field was renamed still decodes, and leaves the field zero. To notice that, a
// run records how each value fitted its Go type. A field that has since gone from the type, beside one that has
// since come, is taken for a rename. Adding fields alone, or dropping them alone, is not.

// A value is compared only this deep, and not at all if more of its fields than this do not fit.
const (
	maxFitDepth  = 16
	maxFitFields = 200
)

// A Shape says how some JSON fits the type that the function reads it as. It returns nil if that type has no
// fields for it.
type Shape func(data json.RawMessage) *schema.Fit

// ShapeOf returns the shape of T.
func ShapeOf[T any]() Shape {
	return func(data json.RawMessage) *schema.Fit {
		if bytes.IndexByte(data, '{') < 0 {
			return nil
		}
		var c comparison
		c.compare(reflect.TypeFor[T](), data, nil)
		return c.result()
	}
}

// CheckNotRenamed compares how one value fitted its type when it was recorded with how it fits now.
func CheckNotRenamed(then, now *schema.Fit) error {
	if then == nil || now == nil {
		return nil
	}
	for _, gone := range now.Extra {
		if slices.Contains(then.Extra, gone) {
			continue
		}
		for _, come := range now.Missing {
			if path.Dir(come) == path.Dir(gone) && !slices.Contains(then.Missing, come) {
				return fmt.Errorf("its field %q has a value, and the type now has %q in place of that; keep the stored name in a json tag", gone, come)
			}
		}
	}
	return nil
}

// A comparison walks a type and some JSON together. Names are in lower case, since encoding/json ignores case.
type comparison struct {
	sawStruct      bool
	extra, missing map[string]bool
}

func (c *comparison) result() *schema.Fit {
	if !c.sawStruct || len(c.extra)+len(c.missing) > maxFitFields {
		return nil
	}
	return &schema.Fit{Extra: slices.Sorted(maps.Keys(c.extra)), Missing: slices.Sorted(maps.Keys(c.missing))}
}

// compare gives the items of a list or a map one path. It passes over JSON of another type, which decoding reports.
func (c *comparison) compare(t reflect.Type, data json.RawMessage, at []string) {
	if len(at) > maxFitDepth || decodesItself(t) || bytes.IndexByte(data, '{') < 0 {
		return
	}
	var list []json.RawMessage
	var object map[string]json.RawMessage
	switch t.Kind() {
	case reflect.Pointer:
		c.compare(t.Elem(), data, at)
	case reflect.Struct:
		if json.Unmarshal(data, &object) == nil {
			c.compareStruct(t, object, at)
		}
	case reflect.Slice, reflect.Array:
		_ = json.Unmarshal(data, &list)
	case reflect.Map:
		_ = json.Unmarshal(data, &object)
		list = slices.Collect(maps.Values(object))
	}
	for _, item := range list {
		c.compare(t.Elem(), item, append(at, "*"))
	}
}

func (c *comparison) compareStruct(t reflect.Type, object map[string]json.RawMessage, at []string) {
	if !c.sawStruct {
		c.sawStruct = true
		c.extra = map[string]bool{}
		c.missing = map[string]bool{}
	}
	pathOf := func(name string) string {
		return strings.Join(append(at, url.PathEscape(fmt.Sprintf("%.64s", name))), "/")
	}
	fields := map[string]reflect.Type{}
	addFields(fields, t, 0)
	present := map[string]bool{}
	for key, value := range object {
		name := strings.ToLower(key)
		present[name] = true
		if field, known := fields[name]; known {
			c.compare(field, value, append(at, name))
		} else if !slices.Contains(zeroValues, string(value)) {
			c.extra[pathOf(name)] = true
		}
	}
	for name := range fields {
		if !present[name] {
			c.missing[pathOf(name)] = true
		}
	}
}

// zeroValues lose nothing by being left out.
var zeroValues = []string{`0`, `""`, `false`, `null`, `[]`, `{}`}

// addFields adds the fields that encoding/json sees in a struct, with those of the structs that it embeds.
func addFields(fields map[string]reflect.Type, t reflect.Type, depth int) {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case tag == "-":
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			if depth < maxFitDepth {
				addFields(fields, inner, depth+1)
			}
		case field.IsExported():
			fields[strings.ToLower(cmp.Or(name, field.Name))] = field.Type
		}
	}
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// UndoArgs is [Args] for a job that undoes a step. That may have been recorded many deploys ago, by the same Go type. So it
// also fails if a field has been renamed since, rather than refund nothing.
func UndoArgs[A any](data json.RawMessage) (A, error) {
	args, err := Args[A](data)
	if err != nil {
		return args, err
	}
	if err := CheckNotRenamed(&schema.Fit{}, ShapeOf[A]()(data)); err != nil {
		return args, fmt.Errorf("the arguments do not decode: %w", err)
	}
	return args, nil
}
