package openapi

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"time"
)

// A Schema describes a value. The zero one is any JSON.
type Schema struct {
	Ref         string             `json:"$ref,omitempty"`
	Type        string             `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Description string             `json:"description,omitempty"`
	Nullable    bool               `json:"nullable,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Values      *Schema            `json:"additionalProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
}

// A Text is a type that is written as a string, and says how.
type Text interface {
	encoding.TextUnmarshaler
	Syntax() string
}

// Input returns the schema of a request's type. None of its keys is required, since each has a default or an error of
// its own. Describe every input before any output.
func (d *Document) Input(t reflect.Type) *Schema { return d.schemaOf(t, false) }

// Output returns the schema of an answer's type, in which the keys that are always written are required.
func (d *Document) Output(t reflect.Type) *Schema { return d.schemaOf(t, true) }

func (d *Document) schemaOf(t reflect.Type, output bool) *Schema {
	if text, ok := reflect.TypeAssert[Text](reflect.New(t)); ok {
		return &Schema{Type: "string", Description: text.Syntax()}
	}
	switch t {
	case reflect.TypeFor[json.RawMessage]():
		return &Schema{Description: "any JSON", Nullable: true}
	case reflect.TypeFor[time.Time]():
		return &Schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[[]byte]():
		return &Schema{Type: "string", Format: "byte"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.schemaOf(t.Elem(), output)
	case reflect.Bool:
		return &Schema{Type: "boolean"}
	case reflect.String:
		return &Schema{Type: "string"}
	case reflect.Float32, reflect.Float64:
		return &Schema{Type: "number", Format: "double"}
	case reflect.Slice:
		return &Schema{Type: "array", Items: d.schemaOf(t.Elem(), output), Nullable: true}
	case reflect.Map:
		return &Schema{Type: "object", Values: d.schemaOf(t.Elem(), output), Nullable: true}
	case reflect.Struct:
		return d.structSchema(t, output)
	}
	return &Schema{Type: "integer", Format: "int64"}
}

// structSchema refers to a component that is named for the type. An input that is not exported gets "Request" after that.
func (d *Document) structSchema(t reflect.Type, output bool) *Schema {
	if t.Name() == "" {
		return d.object(t, output)
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if !output && name != t.Name() {
		name += "Request"
	}
	if other := d.types[name]; other != nil && other != t {
		return d.object(t, output) // a type of another package has the name
	}
	if d.types[name] == nil {
		d.types[name] = t // first, since it may refer to itself
		d.Components.Schemas[name] = d.object(t, output)
	}
	return &Schema{Ref: "#/components/schemas/" + name}
}

func (d *Document) object(t reflect.Type, output bool) *Schema {
	object := &Schema{Type: "object", Properties: map[string]*Schema{}}
	for field := range t.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && key == "":
			embedded := d.object(field.Type, output)
			maps.Copy(object.Properties, embedded.Properties)
			object.Required = append(object.Required, embedded.Required...)
		case field.IsExported() && key != "-":
			key = cmp.Or(key, field.Name)
			object.Properties[key] = d.schemaOf(field.Type, output)
			if output && options == "" {
				object.Required = append(object.Required, key)
			}
		}
	}
	return object
}
