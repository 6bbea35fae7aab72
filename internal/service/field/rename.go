package field

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
)

// word finds a Go name in a message, or else something to pass over: a user's text, a plain noun, or a time of day.
var word = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:the|The) [A-Z]\w*|\bAt (?:\d|second|minute)|\b[A-Z]\w*(?:\.[A-Z]\w*)?`)

// A Naming is how a caller writes the names of fields. The zero value is by their keys.
type Naming string

// NamingHeader is the header in which a request gives it.
const NamingHeader = "Tenure-Naming"

// ByGoNames is the naming of a Go program.
const ByGoNames Naming = "go"

// ByFlags is the naming of a command. A field that has no flag keeps its key.
func ByFlags(flags []string) Naming { return Naming("--" + strings.Join(flags, " --")) }

func (n Naming) of(declared reflect.StructField) string {
	f := Field{Name: cmp.Or(declared.Tag.Get("as"), keyOf(declared))}
	switch {
	case n == ByGoNames:
		return declared.Name
	case slices.Contains(strings.Fields(string(n)), "--"+f.Flag()):
		return "--" + f.Flag()
	}
	return keyOf(declared)
}

// Rename words an error for whoever wrote a request of some type: the library's names for its fields become the caller's.
func Rename(err error, request reflect.Type, naming Naming) *api.Error {
	failure := api.ErrorOf(err)
	isBadInput := failure.Code == api.Invalid || failure.Code == api.TooLarge
	if !isBadInput && failure.Code != api.NotFound && failure.Code != api.HasWork {
		return failure
	}
	names := map[string]reflect.StructField{}
	addNames(names, request, "")
	failure.Message = word.ReplaceAllStringFunc(failure.Message, func(name string) string {
		declared, isField := names[name]
		if !isField {
			return name
		}
		if isBadInput {
			failure.Field = cmp.Or(failure.Field, keyOf(declared))
		}
		return naming.of(declared)
	})
	return failure
}

func addNames(names map[string]reflect.StructField, t reflect.Type, prefix string) {
	var nested []reflect.Type
	for declared := range t.Fields() {
		path := bind.PathOf(declared)
		if declared.Anonymous {
			addNames(names, declared.Type, strings.TrimPrefix(path+".", "."))
			continue
		}
		goNames := []string{path, prefix + path, declared.Name}
		if path == "" {
			for inner := range declared.Type.Fields() {
				goNames = append(goNames, bind.PathOf(inner))
			}
		}
		if _, known := names[declared.Name]; known {
			continue
		}
		for _, name := range goNames {
			names[name] = declared
		}
		if kind := declared.Type.Kind(); (kind == reflect.Pointer || kind == reflect.Slice) && declared.Type.Elem().Kind() == reflect.Struct {
			nested = append(nested, declared.Type.Elem())
		}
	}
	for _, inner := range nested {
		if shape := shapeOf(inner); shape == TakesJob || shape == TakesJSON {
			addNames(names, inner, "")
		}
	}
}
