package admin

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/openapi"
)

// documentRoute is where the API describes itself.
const documentRoute = "openapi.json"

// describe makes the OpenAPI document of the routes.
func describe(routes map[string]route) *openapi.Document {
	doc := openapi.New(openapi.Info{
		Title:       "Tenure",
		Description: "Jobs, schedules, batches, workflows and webhooks. A read is a GET with a query, and a write a POST with a JSON body. Answers may gain keys.",
		Version:     "1",
	})
	names := slices.Sorted(maps.Keys(routes))
	operations := map[string]*openapi.Operation{}
	for _, name := range names {
		op := newOperation(name, routes[name].keys)
		operations[name] = op
		doc.Paths["/"+name] = openapi.PathItem{Get: op}
		if routes[name].write {
			op.RequestBody = openapi.JSONBody("Keys that are left out have their defaults.", doc.Input(routes[name].in))
			op.RequestBody.Required = true
			doc.Paths["/"+name] = openapi.PathItem{Post: op}
		}
	}
	failed := openapi.JSONBody("It has failed.", doc.Output(reflect.TypeFor[failure]()))
	for _, name := range names {
		operations[name].Responses = openapi.Responses{OK: openapi.JSONBody("It has succeeded.", doc.Output(routes[name].out)), Failure: failed}
	}
	return doc
}

// newOperation gives the route "jobs/cancel-all" the id "jobsCancelAll", and the tag "jobs".
func newOperation(name string, keys []string) *openapi.Operation {
	words := strings.FieldsFunc(name, func(c rune) bool { return c == '/' || c == '-' })
	op := &openapi.Operation{ID: words[0], Tags: words[:1]}
	for _, word := range words[1:] {
		op.ID += strings.ToUpper(word[:1]) + word[1:]
	}
	for _, key := range keys {
		schema := &openapi.Schema{Type: "string"}
		switch key {
		case "limit", "offset":
			schema.Type = "integer"
		case "state":
			schema = &openapi.Schema{Type: "array", Items: schema}
		}
		op.Parameters = append(op.Parameters, openapi.Parameter{Name: key, In: "query", Schema: schema})
	}
	return op
}
