package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/service/manifest"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// lacking sets each field of a library's type in turn, and returns those that do not come back from the API's type.
func lacking[Library, API any]() (paths []string) {
	var value Library
	var visit func(v reflect.Value, path string)
	visit = func(v reflect.Value, path string) {
		switch v.Kind() {
		case reflect.Struct:
			if v.Type() == reflect.TypeFor[time.Time]() {
				v.Set(reflect.ValueOf(time.Unix(1, 0).UTC()))
				break
			}
			for f, inner := range v.Fields() {
				if f.IsExported() {
					visit(inner, strings.TrimPrefix(path+"."+f.Name, "."))
				}
			}
			return
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
		case reflect.String:
			v.SetString("x")
		case reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(1).Convert(v.Type()))
		}
		back := reflect.ValueOf(bind.In[Library](bind.Out[API](value)))
		for name := range strings.SplitSeq(path, ".") {
			back = back.FieldByName(name)
		}
		if back.IsZero() || back.Kind() == reflect.Slice && back.Len() == 0 {
			paths = append(paths, path)
		}
		v.SetZero()
	}
	visit(reflect.ValueOf(&value).Elem(), "")
	return paths
}

func TestEveryOptionOfTheLibraryIsInTheAPI(t *testing.T) {
	const advice = "declare it in package api: see docs/inside/contributing.md"
	require.Empty(t, lacking[scheduler.Job, api.NewJob](), advice)
	require.Empty(t, lacking[scheduler.QueueConfig, api.QueueSpec](), advice)
	require.Empty(t, lacking[scheduler.TenantConfig, api.TenantSpec](), advice)
	require.Empty(t, lacking[scheduler.BatchOptions, api.BatchSpec](), advice)
	require.Empty(t, lacking[webhook.TopicConfig, api.TopicSpec](), advice)
	require.Equal(t, []string{"Headers"}, lacking[webhook.Spec, api.WebhookSpec](), advice) // which is converted by hand
	for _, path := range lacking[scheduler.Schedule, api.ScheduleSpec]() {
		require.Regexp(t, `^Job\.Options\.(ID|At|After|Batch|Unique|Debounce)`, path, advice) // a schedule refuses these
	}
}

func TestEveryOptionOfAJobIsInEveryFrontEnd(t *testing.T) {
	dashboard := Must(admin.New(Start(t).Store("a"), admin.Config{}))(t)
	fetch := func(path string) string {
		answer := httptest.NewRecorder()
		dashboard.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost"+path, nil))
		return answer.Body.String()
	}
	var document struct {
		Components struct {
			Schemas map[string]struct{ Properties map[string]any }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(fetch("/api/openapi.json")), &document))
	var forms map[string][]field.Field
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(fetch("/requests.js"), "export default ")), &forms))
	enqueue, _, err := new(app).root().Find([]string{"jobs", "enqueue"})
	require.NoError(t, err)

	for _, f := range field.Of(new(api.NewJob)) {
		require.NotEmpty(t, f.Help, f.Key)
		require.Contains(t, document.Components.Schemas["NewJob"].Properties, f.Key)
		require.True(t, slices.ContainsFunc(forms["jobs/enqueue"], func(input field.Field) bool { return input.Key == f.Key }), f.Key)
		require.True(t, enqueue.Flags().Lookup(f.Flag()) != nil || f.Key == "kind" || f.Key == "workflow", f.Key)
	}
	for _, f := range field.Of(new(api.Work)) {
		_, err := manifest.Parse("file", "schedules: [{"+f.Key+": x}]")
		require.NotContains(t, err.Error(), "unknown key", f.Key)
	}
}

func sourceOf(t *testing.T, pattern string) (source string) {
	for _, path := range Must(filepath.Glob(pattern))(t) {
		if !strings.HasSuffix(path, "_test.go") {
			source += string(Must(os.ReadFile(path))(t))
		}
	}
	return source
}

func TestEveryOperationIsServedAndHasACommand(t *testing.T) {
	// The command does what these do through others, or they are for the dashboard's pages.
	without := []string{
		"jobs/enqueue", "workflows/start", "events/publish", "queues/put", "topics/put", "schedules/create", "schedules/update", "webhooks/put",
		"schedules/preview", "jobs/counts", "jobs/ids", "queues/names", "overview", "charts", "search", "nodes",
		"calendars/create", "calendars/update", "calendars/read-file",
	}
	endpoints := service.New(service.Config{}).Endpoints()
	declared := regexp.MustCompile(`(?m)^\t(\w+) += (?:read|write|list)\[.*?\]\("([\w/-]+)"`).FindAllStringSubmatch(sourceOf(t, "../../api/*.go"), -1)
	commands := sourceOf(t, "*.go")
	for _, op := range declared {
		require.True(t, slices.ContainsFunc(endpoints, func(e service.Endpoint) bool { return e.Name == op[2] }), "package service does not handle api.%s", op[1])
		hasCommand := regexp.MustCompile(`\bapi\.` + op[1] + `\b`).MatchString(commands)
		require.Equal(t, !slices.Contains(without, op[2]), hasCommand, "whether a command calls api.%s", op[1])
	}
	require.Len(t, endpoints, len(declared))
}
