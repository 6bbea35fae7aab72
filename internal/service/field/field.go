// Package field reads the tags of package api. A [Field] is at once a flag, a key of a query or of the file for "apply", an input
// of a form, and a line of output.
package field

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/show"
)

// A Field is one setting of a request, as text.
type Field struct {
	Key      string   `json:"name"` // in JSON and YAML
	Name     string   `json:"-"`    // in a query
	Shape    Shape    `json:"shape"`
	Help     string   `json:"hint"`
	Label    string   `json:"label"`
	Main     bool     `json:"main"`
	Required bool     `json:"required"`
	Choices  []string `json:"options,omitempty"`

	Declared reflect.StructField `json:"-"`

	value reflect.Value
	isSet bool
}

// A Shape is what a field takes, as its flag's help names it.
type Shape string

// The shapes that are not just text.
const (
	TakesText    Shape = "string"
	TakesWhole   Shape = "int"
	TakesNumber  Shape = "number"
	TakesNothing Shape = "bool"
	TakesSecret  Shape = "secret"
	TakesJSON    Shape = "JSON"
	TakesJob     Shape = "KIND|JSON"
	TakesList    Shape = "list"
	TakesHeaders Shape = "'Name: value'"
	TakesLabels  Shape = "NAME=VALUE"
)

var shapesOfTypes = map[reflect.Type]Shape{
	reflect.TypeFor[api.Duration](): "duration",
	reflect.TypeFor[api.Expiry]():   "duration|time",
	reflect.TypeFor[api.Past]():     "duration|time",
	reflect.TypeFor[api.Position](): "position",
	reflect.TypeFor[time.Time]():    "time",
	reflect.TypeFor[api.NewJob]():   TakesJob,
	reflect.TypeFor[api.Headers]():  TakesHeaders,
	reflect.TypeFor[api.Labels]():   TakesLabels,
}

func shapeOf(t reflect.Type) Shape {
	if shape, special := shapesOfTypes[t]; special {
		return shape
	}
	switch t.Kind() {
	case reflect.Pointer:
		return shapeOf(t.Elem())
	case reflect.String:
		return TakesText
	case reflect.Int, reflect.Int64:
		return TakesWhole
	case reflect.Float64:
		return TakesNumber
	case reflect.Bool:
		return TakesNothing
	}
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.String {
		return TakesList
	}
	return TakesJSON
}

// Of returns the fields of a request, with those of the structs that it embeds.
func Of[T any](request *T) []*Field { return In(reflect.ValueOf(request).Elem()) }

// In is [Of] for a struct that can be set.
func In(request reflect.Value) (fields []*Field) {
	for declared, value := range request.Fields() {
		if declared.Anonymous {
			fields = append(fields, In(value)...)
			continue
		}
		tag := declared.Tag
		key := keyOf(declared)
		f := &Field{
			Key:      key,
			Name:     cmp.Or(tag.Get("as"), key),
			Shape:    shapeOf(declared.Type),
			Help:     tag.Get("doc"),
			Label:    cmp.Or(tag.Get("label"), strings.ToUpper(key[:1])+strings.ReplaceAll(key[1:], "_", " ")),
			Main:     tag.Get("main") != "",
			Required: tag.Get("required") != "",
			Choices:  strings.FieldsFunc(tag.Get("enum"), func(c rune) bool { return c == ',' }),
			Declared: declared,
			value:    value,
		}
		if tag.Get("secret") != "" {
			f.Shape = TakesSecret
		}
		fields = append(fields, f)
	}
	return fields
}

func keyOf(declared reflect.StructField) string {
	key, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
	return key
}

// Find returns nil if no field has the key.
func Find(fields []*Field, key string) *Field {
	if i := slices.IndexFunc(fields, func(f *Field) bool { return f.Key == key }); i >= 0 {
		return fields[i]
	}
	return nil
}

// Flag is the name of its flag, without the dashes in front.
func (f *Field) Flag() string { return strings.ReplaceAll(f.Name, "_", "-") }

// Get returns its value as text, which is empty for the default.
func (f *Field) Get() string { return strings.Join(f.Items(), ", ") }

// Items returns the texts with which [Field.Set] makes its value.
func (f *Field) Items() (items []string) {
	if f.value.IsZero() {
		return nil
	}
	value := reflect.Indirect(f.value)
	if f.Shape == TakesList || f.Shape == TakesHeaders {
		for _, item := range value.Seq2() {
			items = append(items, item.String())
		}
		return items
	}
	if labels, isLabels := reflect.TypeAssert[api.Labels](value); isLabels {
		return label.Of(labels)
	}
	if raw, isRaw := reflect.TypeAssert[json.RawMessage](value); isRaw {
		return []string{string(raw)}
	}
	if value.Kind() == reflect.String {
		return []string{value.String()}
	}
	data, _ := show.JSON(value.Interface(), "") // every request can be written
	return []string{strings.Trim(string(data), "\"\n")}
}

// Clear gives it its default.
func (f *Field) Clear() { f.value.SetZero() }
