package deploy

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oapi-codegen/oapi-codegen/v2/pkg/codegen"
	_ "github.com/oapi-codegen/runtime" // which the generated client imports
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

func TestAGeneratedClientDrivesTheAPIAndEveryAnswerFitsTheDocument(t *testing.T) {
	n := serve(t)
	_, text := get(t, n.Dashboard+"api/openapi.json")
	doc := Must(openapi3.NewLoader().LoadFromData([]byte(text)))(t)
	require.NoError(t, doc.Validate(t.Context()))
	_, routes := get(t, n.Dashboard+"api/nonesuch")
	require.Equal(t, strings.Count(routes, ", "), doc.Paths.Len(), "every route but the document's own is described")

	dir := t.TempDir()
	client := Must(codegen.Generate(doc, codegen.Configuration{PackageName: "main", Generate: codegen.GenerateOptions{Client: true, Models: true}}))(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "client.go"), []byte(client), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), Must(os.ReadFile("testdata/producer.go"))(t), 0o600))
	output := run(t, "", "go", "run", filepath.Join(dir, "main.go"), filepath.Join(dir, "client.go"), n.Dashboard+"api/")
	require.Equal(t, "stored stored\nsucceeded\nsucceeded 2\n2 jobs\n404 not_found\n", output)

	n.tenure(t, "webhooks", "create", "b", "--topic", "t", "--url", n.Dashboard+"nonesuch", "--start", "oldest", "--max-attempts", "1")
	n.tenure(t, "schedules", "put", "b", "--cron", "@daily", "--kind", "k", "--tenant", "acme", "--expires", "1h")
	n.tenure(t, "schedules", "trigger", "b")
	n.tenure(t, "events", "publish", "t", "--type", "a", "--id", "j1", "--data", "1")
	n.tenure(t, "calendars", "put", "b", "--dates", "2099-12-25")
	n.tenure(t, "topics", "set", "b", "--retention", "2h")
	Until(t, "an event is given up", func() bool {
		_, body := get(t, n.Dashboard+"api/webhooks/given-up?name=b")
		return strings.Contains(body, "exhausted")
	})
	values := map[string]string{"id": "j1", "name": "b", "topic": "t", "cron": "@daily"}
	for path, item := range doc.Paths.Map() {
		if item.Get == nil || slices.Contains([]string{"/actions/get", "/workflows/retry-plan", "/workflows/step", "/workflows/answer"}, path) { // there is no long action, and no run
			continue
		}
		query := url.Values{}
		for _, p := range item.Get.Parameters {
			if value, ok := values[p.Value.Name]; ok {
				query.Set(p.Value.Name, value)
			}
		}
		if path == "/search" {
			query.Set("search", "b")
		}
		status, body := get(t, n.Dashboard+"api"+path+"?"+query.Encode())
		require.Equal(t, 200, status, path, body)
		var answer any
		require.NoError(t, json.Unmarshal([]byte(body), &answer))
		require.NoError(t, item.Get.Responses.Status(200).Value.Content.Get("application/json").Schema.Value.VisitJSON(answer), path)
	}
}
