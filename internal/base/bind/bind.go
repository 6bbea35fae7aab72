// Package bind copies between a type of package api and the library's type for the same thing, so that a new field needs no
// conversion of its own.
//
// Fields are paired by name, or by the api field's tag go: a path such as "KeepFailed.Age", "-" for none, or ",inline" for a struct
// whose own fields are paired. An embedded struct without that tag is inline. A field without a partner is left alone.
package bind

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// In converts to the library's type.
func In[Library, API any](from API) (to Library) {
	copier{}.copy(reflect.ValueOf(&to).Elem(), reflect.ValueOf(&from).Elem())
	return to
}

// Out converts to the api type. Its times are in UTC, and its lists are not nil.
func Out[API, Library any](from Library) (to API) {
	copier{out: true}.copy(reflect.ValueOf(&to).Elem(), reflect.ValueOf(&from).Elem())
	return to
}

type copier struct{ out bool }

var timeType = reflect.TypeFor[time.Time]()

func (c copier) copy(to, from reflect.Value) {
	switch {
	case to.Kind() == reflect.Pointer && from.IsNil():
	case to.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		c.copy(to.Elem(), from.Elem())
	case to.Kind() == reflect.Slice && to.Type().Elem().Kind() != reflect.Uint8 && (c.out || !from.IsNil()):
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			c.copy(to.Index(i), from.Index(i))
		}
	case to.Kind() == reflect.Slice && from.IsNil():
	case c.out && to.Type() == timeType:
		at, _ := reflect.TypeAssert[time.Time](from)
		to.Set(reflect.ValueOf(at.UTC()))
	case to.Kind() != reflect.Struct || to.CanConvert(timeType):
		to.Set(from.Convert(to.Type()))
	case c.out:
		for _, p := range pairsOf(to.Type(), from.Type()) {
			c.copy(to.FieldByIndex(p.api), from.FieldByIndex(p.library))
		}
	default:
		for _, p := range pairsOf(from.Type(), to.Type()) {
			c.copy(to.FieldByIndex(p.library), from.FieldByIndex(p.api))
		}
	}
}

// A pair is the indexes of two fields that stand for the same.
type pair struct{ api, library []int }

var knownPairs sync.Map // by the two types

func pairsOf(api, library reflect.Type) (pairs []pair) {
	types := [2]reflect.Type{api, library}
	if known, found := knownPairs.Load(types); found {
		return known.([]pair)
	}
	for field := range api.Fields() {
		path := PathOf(field)
		if path == "" {
			for _, inner := range pairsOf(field.Type, library) {
				pairs = append(pairs, pair{api: slices.Concat(field.Index, inner.api), library: inner.library})
			}
		} else if index := find(library, path); index != nil {
			pairs = append(pairs, pair{api: field.Index, library: index})
		}
	}
	knownPairs.Store(types, pairs)
	return pairs
}

// PathOf is the library's name for a field, or empty if the field is inline.
func PathOf(field reflect.StructField) string {
	tag := field.Tag.Get("go")
	if tag == ",inline" || tag == "" && field.Anonymous {
		return ""
	}
	return cmp.Or(tag, field.Name)
}

func find(in reflect.Type, path string) (index []int) {
	for name := range strings.SplitSeq(path, ".") {
		field, found := in.FieldByName(name)
		if !found {
			return nil
		}
		index = append(index, field.Index...)
		in = field.Type
	}
	return index
}
