package cli

import (
	"bytes"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/telemetry"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/server"
)

var update = flag.Bool("update", false, "write the generated pages of docs/reference")

func requirePage(t *testing.T, name, text string) {
	page := filepath.Join("../../docs/reference", name)
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(text), 0o600))
	}
	require.Equal(t, text, string(Must(os.ReadFile(page))(t)), "run: go test ./internal/cli -run Manual -update")
}

func TestTheManualListsEveryRoute(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Routes\n\nThis page is generated from package `api`. [The HTTP API](http.md) has the rules that all routes share, and `api/openapi.json` on any\nserver explains each key. Keys in bold are required.\n\n| Route | Does | Keys | Roles |\n|---|---|---|---|\n")
	endpoints := slices.SortedFunc(slices.Values(service.New(service.Config{}).Endpoints()), func(a, b service.Endpoint) int { return strings.Compare(a.Name, b.Name) })
	listed := map[reflect.Type]string{}
	for _, e := range endpoints {
		var keys []string
		for _, f := range field.In(reflect.New(e.In).Elem()) {
			key := "`" + map[bool]string{true: f.Key, false: f.Name}[e.Write] + "`"
			if f.Required {
				key = "**" + key + "**"
			}
			if !slices.Contains([]string{"limit", "offset", "all"}, f.Key) {
				keys = append(keys, key)
			}
		}
		if first := listed[e.In]; first != "" && len(keys) > 5 {
			keys = []string{"as `" + first + "`"}
		} else {
			listed[e.In] = e.Name
		}
		fmt.Fprintf(&page, "| %s `%s` | %s | %s | %s |\n", e.Method(), e.Name, e.Summary, strings.Join(keys, ", "), strings.Trim(fmt.Sprint(service.Roles(e.Route)), "[]"))
	}
	requirePage(t, "routes.md", page.String())
}

func TestTheManualListsEveryCommand(t *testing.T) {
	root := new(app).root()
	var page strings.Builder
	page.WriteString("# Commands\n\nThis page is generated from `tenure --help`. [The guide](../guides/command.md) says how to start.\n\n| Command | Does |\n|---|---|\n")
	for _, cmd := range root.Commands() {
		if !cmd.Hidden {
			fmt.Fprintf(&page, "| [`%s`](#tenure-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
		}
	}
	fmt.Fprintf(&page, "\nEvery command takes these flags:\n\n```\n%s```\n", root.PersistentFlags().FlagUsagesWrapped(140))
	var describe func(parent *cobra.Command, heading string)
	describe = func(parent *cobra.Command, heading string) {
		for _, cmd := range parent.Commands() {
			if cmd.Hidden {
				continue
			}
			fmt.Fprintf(&page, "\n%s `%s`\n\n%s.\n", heading, cmd.CommandPath(), cmd.Short)
			if !cmd.HasSubCommands() {
				more := strings.TrimLeft(strings.TrimPrefix(cmd.Long, cmd.Short), ".\n")
				parts := []string{cmd.UseLine(), more, strings.TrimRight(cmd.LocalFlags().FlagUsagesWrapped(140), "\n"), cmd.Example}
				fmt.Fprintf(&page, "\n```\n%s\n```\n", strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "\n\n"))
			}
			describe(cmd, heading+"#")
		}
	}
	describe(root, "##")
	requirePage(t, "commands.md", page.String())
}

func TestTheManualListsEveryMetric(t *testing.T) {
	var rows []string
	// A view is shown each instrument as it is made.
	note := func(i metric.Instrument) (metric.Stream, bool) {
		sort := strings.ToLower(strings.TrimPrefix(i.Kind.String(), "Observable"))
		if i.Unit == "s" {
			sort += ", in seconds"
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |\n", i.Name, sort, i.Description))
		return metric.Stream{}, false
	}
	meters := metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()), metric.WithView(note))
	Must(telemetry.New(meters, nil))(t)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	member := Must(server.Start(Context(t), server.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", MeterProvider: meters}))(t)
	member.Close()
	slices.Sort(rows)
	requirePage(t, "metrics.md", `# Metrics

This page is generated from the metrics' own descriptions, in which labels stand as code. For Prometheus, each dot in a name becomes an underscore, a counter ends in _total, and a time in _seconds.
Each member of a cluster also exports etcd's own metrics.

In each process a label keeps the first 100 names that it sees. Later names share the value "(other)".

| Metric | Type | Is |
|---|---|---|
`+strings.Join(slices.Compact(rows), ""))
}

// settings is the types that users fill in, in the order of the page.
var settings = []string{
	".Config", ".OutboxConfig", "store.Config", "store.PayloadConfig", "archive.Config", "admin.Config", "admin.OIDC",
	"scheduler.Config", "scheduler.Options", "scheduler.QueueConfig", "scheduler.TenantConfig", "scheduler.Schedule", "scheduler.BatchOptions", "scheduler.ChunkConfig",
	"workflow.StepOptions", "workflow.SendOptions", "httpjob.Config",
	"webhook.Config", "webhook.Spec", "webhook.OAuth", "webhook.TopicConfig", "webhook/receive.Config", "webhook/receive.Route", "webhook/receive.ServerConfig",
	"postgres.Outbox", "payloads.EraseOptions", "payloads/s3.Config", "server.Config", "store/embedded.Config", "compactor.Config", "election.GroupConfig", "client.Config",
}

func TestTheManualListsEverySetting(t *testing.T) {
	links := regexp.MustCompile(`\[(\*?[\w./]+)\]`)
	prose := func(comment *ast.CommentGroup) string {
		text := strings.NewReplacer("*", `\*`, "<", "&lt;").Replace(strings.Join(strings.Fields(comment.Text()), " "))
		return links.ReplaceAllString(text, "`$1`")
	}
	var page bytes.Buffer
	page.WriteString("# Settings\n\nThis page is generated from the comments of the Go types. The zero value of each field is its default. [Commands](commands.md) has the flags for the same settings.\n")
	for _, name := range settings {
		dir, typeName, _ := strings.Cut(name, ".")
		doc, fields := findStruct(t, dir, typeName)
		fmt.Fprintf(&page, "\n## `%s.%s`\n\n%s\n", path.Base(path.Join("tenure", dir)), typeName, prose(doc))
		separator := "\n"
		for _, group := range byComment(fields) {
			var names []string
			for _, f := range group {
				for _, name := range f.Names {
					names = append(names, fmt.Sprintf("**%s** `%s`", name, types.ExprString(f.Type)))
				}
			}
			fmt.Fprintf(&page, "%s- %s.", separator, strings.Join(names, ", "))
			separator = ""
			require.NotEmpty(t, group[0].Doc.Text()+group[0].Comment.Text(), "%s: %s has no comment", name, names[0])
			fmt.Fprintln(&page, "", prose(group[0].Doc)+prose(group[0].Comment))
		}
	}
	requirePage(t, "settings.md", page.String())
}

func findStruct(t *testing.T, dir, name string) (doc *ast.CommentGroup, fields []*ast.Field) {
	source := sourceOf(t, filepath.Join("../..", dir, "*.go"))
	declared := regexp.MustCompile(`(?m)^(//.*\n)+type ` + name + ` struct \{\n(.*\n)*?\}`).FindString(source)
	require.NotEmpty(t, declared, "%s has no type %s", dir, name)
	decl := Must(parser.ParseFile(token.NewFileSet(), "", "package p\n\n"+declared, parser.ParseComments))(t).Decls[0].(*ast.GenDecl)
	return decl.Doc, decl.Specs[0].(*ast.TypeSpec).Type.(*ast.StructType).Fields.List
}

// byComment groups the exported fields. One without a comment shares that of the field before it.
func byComment(fields []*ast.Field) (groups [][]*ast.Field) {
	for _, f := range fields {
		switch {
		case len(f.Names) == 0 || !f.Names[0].IsExported():
		case f.Doc == nil && f.Comment == nil && len(groups) > 0:
			groups[len(groups)-1] = append(groups[len(groups)-1], f)
		default:
			groups = append(groups, []*ast.Field{f})
		}
	}
	return groups
}
