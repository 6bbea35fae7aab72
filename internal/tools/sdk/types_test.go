package sdk

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

var update = flag.Bool("update", false, "write the SDKs' types anew")

// roots is the schemas that the SDKs use, with all that those refer to.
var roots = []string{"Answer", "Batch", "Error", "Job", "NewEvent", "NewJob", "NewSignal", "Policy", "Receipt", "RunState", "Tail", "WorkerHello", "Write"}

// options is the requests that the SDKs take as options, without the keys that they take as arguments.
var options = []struct {
	name, request string
	without       []string
}{
	{"JobOptions", "NewJob", []string{"kind", "args"}},
	{"EventOptions", "NewEvent", []string{"topic", "type", "data"}},
	{"SignalOptions", "NewSignal", []string{"id", "signal", "data"}},
	{"PolicyOptions", "Policy", nil},
}

type schema struct {
	Ref         string `json:"$ref"`
	Type        string
	Format      string
	Description string
	Items       *schema
	Values      *schema `json:"additionalProperties"`
	Properties  map[string]*schema
	Required    []string
	Takes       string   `json:"x-takes"`
	Known       []string `json:"x-known-values"`
}

type document struct {
	all  map[string]*schema
	used []string
}

func (d *document) use(s *schema) {
	if s == nil {
		return
	}
	if name := path.Base(s.Ref); s.Ref != "" && !slices.Contains(d.used, name) {
		d.used = append(d.used, name)
		d.use(d.all[name])
	}
	d.use(s.Items)
	for _, property := range s.Properties {
		d.use(property)
	}
}

func keysOf(s *schema) []string { return slices.Sorted(maps.Keys(s.Properties)) }

const generated = "Generated from the server's OpenAPI document. To update it: go -C internal/tools test ./sdk -run Types -update"

func pythonType(s *schema) string {
	switch {
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Items != nil:
		return "list[" + pythonType(s.Items) + "]"
	case s.Values != nil:
		return "dict[str, " + pythonType(s.Values) + "]"
	}
	return map[string]string{"": "Json", "string": "str", "integer": "int", "number": "float", "boolean": "bool"}[s.Type]
}

func pythonOption(s *schema) string {
	switch {
	case s.Takes == "duration":
		return "Duration"
	case s.Takes != "":
		return "Duration | datetime"
	case s.Format == "date-time":
		return "datetime"
	}
	return pythonType(s)
}

func (d *document) python() string {
	var out strings.Builder
	fmt.Fprintf(&out, `"""The API's requests and answers.

%s
"""

from datetime import datetime, timedelta
from typing import NotRequired, TypeAlias, TypedDict

Json: TypeAlias = "dict[str, Json] | list[Json] | str | int | float | bool | None"
Duration: TypeAlias = float | timedelta | str
"""Seconds, or text such as "1h30m"."""
`, generated)
	for _, name := range d.used {
		s := d.all[name]
		fmt.Fprintf(&out, "\n%s = TypedDict(\n    %q,\n    {\n", name, name)
		for _, key := range keysOf(s) {
			kind := fmt.Sprintf("%q", pythonType(s.Properties[key]))
			if !slices.Contains(s.Required, key) {
				kind = "NotRequired[" + kind + "]"
			}
			fmt.Fprintf(&out, "        %q: %s,\n", key, kind)
		}
		out.WriteString("    },\n)\n")
	}
	durations := map[string]bool{}
	for _, o := range options {
		s := d.all[o.request]
		fmt.Fprintf(&out, "\n\nclass %s(TypedDict, total=False):\n", o.name)
		for _, key := range slices.DeleteFunc(keysOf(s), func(key string) bool { return slices.Contains(o.without, key) }) {
			property := s.Properties[key]
			if key == "in" {
				key = "delay"
			}
			fmt.Fprintf(&out, "    %s: %s\n", key, pythonOption(property))
			if property.Description != "" {
				fmt.Fprintf(&out, "    \"\"\"%s\"\"\"\n", property.Description)
			}
			if property.Takes != "" {
				durations[fmt.Sprintf("%q", key)] = true
			}
		}
	}
	fmt.Fprintf(&out, "\n\nDURATIONS = frozenset({%s})\n", strings.Join(slices.Sorted(maps.Keys(durations)), ", "))
	return out.String()
}

func (d *document) codes() []string { return d.all["Error"].Properties["code"].Known }

func (d *document) pythonCodes() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\"\"\"An exception for each of the API's error codes.\n\n%s\n\"\"\"\n\nfrom ._errors import Error\n", generated)
	for _, code := range d.codes() {
		var name string
		for word := range strings.SplitSeq(code, "_") {
			name += strings.ToUpper(word[:1]) + word[1:]
		}
		fmt.Fprintf(&out, "\n\nclass %s(Error, code=%q): ...\n", name, code)
	}
	return out.String()
}

func typescriptType(s *schema) string {
	switch {
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Items != nil:
		return typescriptType(s.Items) + "[]"
	case s.Values != nil:
		return "Record<string, " + typescriptType(s.Values) + ">"
	case s.Known != nil:
		return "Code"
	}
	return map[string]string{"": "unknown", "string": "string", "integer": "number", "number": "number", "boolean": "boolean"}[s.Type]
}

func typescriptOption(s *schema) string {
	switch {
	case s.Takes == "duration":
		return "Duration"
	case s.Takes != "":
		return "Duration | Date"
	case s.Format == "date-time":
		return "Date"
	}
	return typescriptType(s)
}

func (d *document) typescript() string {
	var out strings.Builder
	fmt.Fprintf(&out, "// The API's requests and answers.\n// %s\n\n", generated)
	out.WriteString("/** Such as \"500ms\", \"1h30m\" or \"7d\". */\nexport type Duration = `${number}${string}${\"s\" | \"m\" | \"h\" | \"d\" | \"w\"}`;\n\n")
	out.WriteString("/** A later server may have more. */\nexport type Code =\n  | \"" + strings.Join(d.codes(), "\"\n  | \"") + "\";\n")
	declare := func(name string, s *schema, without []string, typeOf func(*schema) string) {
		fmt.Fprintf(&out, "\nexport interface %s {\n", name)
		for _, key := range slices.DeleteFunc(keysOf(s), func(key string) bool { return slices.Contains(without, key) }) {
			property := s.Properties[key]
			if property.Description != "" {
				fmt.Fprintf(&out, "  /** %s */\n", property.Description)
			}
			if !slices.Contains(s.Required, key) {
				key += "?"
			}
			fmt.Fprintf(&out, "  %s: %s;\n", key, typeOf(property))
		}
		out.WriteString("}\n")
	}
	for _, name := range d.used {
		declare(name, d.all[name], nil, typescriptType)
	}
	for _, o := range options {
		declare(o.name, d.all[o.request], o.without, typescriptOption)
	}
	return out.String()
}

func TestTypesAreThoseOfTheOpenAPIDocument(t *testing.T) {
	n := serve(t)
	var openAPI struct {
		Components struct{ Schemas map[string]*schema }
	}
	request := Must(http.NewRequestWithContext(Context(t), http.MethodGet, n.url+"api/openapi.json", nil))(t)
	request.Header.Set("Authorization", "Bearer "+n.adminKey)
	answer, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer answer.Body.Close()
	require.NoError(t, json.NewDecoder(answer.Body).Decode(&openAPI))
	d := document{all: openAPI.Components.Schemas}
	for _, name := range roots {
		d.use(&schema{Ref: name})
	}
	slices.Sort(d.used)

	for file, want := range map[string]string{
		"python/src/tenure/api.py":   d.python(),
		"python/src/tenure/codes.py": d.pythonCodes(),
		"typescript/src/api.ts":      d.typescript(),
	} {
		file = checkout + "/sdk/" + file
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(want), 0o644))
		}
		require.Equal(t, want, string(Must(os.ReadFile(file))(t)), "%s has drifted: run this test with -update", file)
	}
}
