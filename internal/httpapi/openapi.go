package httpapi

import (
	"maps"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
)

// documentRoute is where the API describes itself.
var documentRoute = api.Route{Name: "openapi.json"}

// operationOf gives the route "jobs/cancel-all" the id "jobsCancelAll", and the tag "jobs".
func operationOf(route api.Route) *huma.Operation {
	words := strings.FieldsFunc(route.Name, func(c rune) bool { return c == '/' || c == '-' })
	op := &huma.Operation{Method: route.Method(), Path: "/" + route.Name, OperationID: words[0], Tags: words[:1], Summary: route.Summary}
	for _, word := range words[1:] {
		op.OperationID += strings.ToUpper(word[:1]) + word[1:]
	}
	return op
}

// describe makes the OpenAPI document, in version 3.0, which more tools read than 3.1.
func describe(endpoints []service.Endpoint) ([]byte, error) {
	types := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title:       "Tenure",
			Description: "Jobs, schedules, batches, workflows and webhooks. A read is a GET with a query, and a write a POST with a JSON body. Answers may gain keys.",
			Version:     "1",
		},
		Servers:    []*huma.Server{{URL: "."}},
		Components: &huma.Components{Schemas: types},
	}
	asJSON := func(t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: types.Schema(t, true, "")}}
	}

	operations := make([]*huma.Operation, len(endpoints))
	for i, e := range endpoints {
		operations[i] = operationOf(e.Route)
		if e.Write {
			operations[i].RequestBody = &huma.RequestBody{Description: "Keys that are left out have their defaults.", Required: true, Content: asJSON(e.In)}
		} else {
			operations[i].Parameters = parametersOf(types, e.In)
		}
	}
	doc.Extensions = map[string]any{"x-worker-protocol": map[string]*huma.Schema{ // for the SDKs
		"hello":  types.Schema(reflect.TypeFor[api.WorkerHello](), true, ""),
		"write":  types.Schema(reflect.TypeFor[api.Write](), true, ""),
		"policy": types.Schema(reflect.TypeFor[api.Policy](), true, ""),
	}}
	requests := maps.Clone(types.Map())
	for i, e := range endpoints {
		operations[i].Responses = map[string]*huma.Response{
			"200":     {Description: "It has succeeded.", Content: asJSON(e.Out)},
			"default": {Description: "It has failed.", Content: asJSON(reflect.TypeFor[api.Error]())},
		}
		if e.Streams {
			operations[i].Responses["200"].Content[eventStream] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString}}
		}
		doc.AddOperation(operations[i])
	}

	for name, schema := range types.Map() {
		schema.AdditionalProperties = nil
		if requests[name] != nil {
			describeRequest(schema, types.TypeFromRef("#/components/schemas/"+name))
		}
		for _, property := range schema.Properties {
			property.Nullable = false
			if requests[name] == nil {
				property.Enum = nil // an answer's constants may grow
			}
		}
	}
	types.Map()["Error"].Properties["code"].Extensions = map[string]any{"x-known-values": api.Codes()}
	return doc.Downgrade()
}

func parametersOf(types huma.Registry, request reflect.Type) (parameters []*huma.Param) {
	for _, f := range field.In(reflect.New(request).Elem()) {
		schema := huma.SchemaFromField(types, f.Declared, "")
		schema.Nullable = false
		parameters = append(parameters, &huma.Param{Name: f.Name, In: "query", Description: f.Help, Required: f.Required, Schema: schema})
	}
	return parameters
}

// describeRequest says which keys are required, and which strings can be a duration such as "1m30s".
func describeRequest(schema *huma.Schema, request reflect.Type) {
	schema.Required = nil
	for _, f := range field.In(reflect.New(request).Elem()) {
		if f.Required {
			schema.Required = append(schema.Required, f.Key)
		}
		if strings.HasPrefix(string(f.Shape), "duration") {
			schema.Properties[f.Key].Extensions = map[string]any{"x-takes": f.Shape}
		}
	}
}
