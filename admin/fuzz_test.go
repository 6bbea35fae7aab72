package admin_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
)

// Any query or body, on any route, is answered with JSON and is never the server's fault.
func FuzzRoutes(f *testing.F) {
	handler := Must(admin.New(Start(f).Store("a"), admin.Config{Writes: true}))(f)
	Run(f, handler.Run)
	c := client{f, handler}
	c.until("/api/overview", "job_samples")
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	require.NoError(f, json.Unmarshal(c.do("/api/openapi.json", "").Body.Bytes(), &document))
	// A test of a webhook would call the URL that the fuzzer has made up, and a wait would only take time.
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(document.Paths)), func(path string) bool {
		return strings.HasSuffix(path, "/test") || strings.HasSuffix(path, "/wait")
	})
	require.Greater(f, len(paths), 60)
	for i := range paths {
		f.Add(uint8(i), "queue=default&limit=1", `{"queue":"default","name":"n"}`)
		f.Add(uint8(i), "name=n&since=2h&outcome=failed", `{"kind":"k","id":"j","tenant":"t","expires":"10m","on_cancel":{"kind":"k"}}`)
	}
	f.Fuzz(func(t *testing.T, route uint8, query, body string) {
		path := paths[int(route)%len(paths)]
		req := httptest.NewRequestWithContext(Context(t), http.MethodPost, "/api/"+strings.TrimPrefix(path, "/"), strings.NewReader(body))
		req.Host = "localhost"
		if document.Paths[path]["get"] != nil {
			req.Method = http.MethodGet
			req.URL.RawQuery = query
		}
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, req)
		require.Less(t, answer.Code, http.StatusInternalServerError, "%s: %s", path, answer.Body)
		require.True(t, json.Valid(answer.Body.Bytes()), path)
		require.NotContains(t, answer.Body.String(), "no such route")
	})
}
