// Package openapi describes an API in OpenAPI 3.0, from the Go types of its bodies.
package openapi

import "reflect"

// A Document is the description. It has only the parts of the standard that the API needs.
type Document struct {
	OpenAPI    string              `json:"openapi"`
	Info       Info                `json:"info"`
	Servers    []Server            `json:"servers"`
	Security   []Requirement       `json:"security"`
	Paths      map[string]PathItem `json:"paths"`
	Components Components          `json:"components"`

	types map[string]reflect.Type // of the schemas, by name
}

// Info names the API.
type Info struct {
	Title       string `json:"title"`
	Description string `json:"description"`
	Version     string `json:"version"`
}

// A Server is where the paths start, relative to the document.
type Server struct {
	URL string `json:"url"`
}

// A Requirement is one way to be let in. The empty one is none.
type Requirement struct {
	Token []string `json:"token,omitzero"`
}

// Components is what the operations refer to.
type Components struct {
	Schemas         map[string]*Schema        `json:"schemas"`
	SecuritySchemes map[string]SecurityScheme `json:"securitySchemes"`
}

// A SecurityScheme is how a request shows who it is from.
type SecurityScheme struct {
	Type   string `json:"type"`
	Scheme string `json:"scheme"`
}

// A PathItem has one of the two.
type PathItem struct {
	Get  *Operation `json:"get,omitempty"`
	Post *Operation `json:"post,omitempty"`
}

// An Operation is one route.
type Operation struct {
	ID          string      `json:"operationId"`
	Tags        []string    `json:"tags"`
	Parameters  []Parameter `json:"parameters,omitempty"`
	RequestBody *Body       `json:"requestBody,omitempty"`
	Responses   Responses   `json:"responses"`
}

// A Parameter is a key of the query.
type Parameter struct {
	Name   string  `json:"name"`
	In     string  `json:"in"`
	Schema *Schema `json:"schema"`
}

// Responses is an operation's answers.
type Responses struct {
	OK      *Body `json:"200"`
	Failure *Body `json:"default"`
}

// A Body is that of a request or an answer.
type Body struct {
	Description string  `json:"description"`
	Required    bool    `json:"required,omitempty"`
	Content     Content `json:"content"`
}

// Content is always JSON.
type Content struct {
	JSON Media `json:"application/json"`
}

// Media describes one form of a body.
type Media struct {
	Schema *Schema `json:"schema"`
}

// JSONBody returns a body of the given schema.
func JSONBody(description string, schema *Schema) *Body {
	return &Body{Description: description, Content: Content{JSON: Media{Schema: schema}}}
}

// New returns a document without paths, for an API that may ask for a bearer's token.
func New(info Info) *Document {
	return &Document{
		OpenAPI:  "3.0.3",
		Info:     info,
		Servers:  []Server{{URL: "."}},
		Security: []Requirement{{}, {Token: []string{}}},
		Paths:    map[string]PathItem{},
		Components: Components{
			Schemas:         map[string]*Schema{},
			SecuritySchemes: map[string]SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
		types: map[string]reflect.Type{},
	}
}
