package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/tools/cluster"
)

type (
	rule struct {
		Record string `yaml:"record,omitempty"`
		Expr   string `yaml:"expr"`
	}
	ruleGroup struct {
		Name  string `yaml:"name"`
		Rules []rule `yaml:"rules"`
	}
	ruleFile struct {
		Groups []ruleGroup `yaml:"groups"`
	}
)

// boardQueries returns those of the Grafana board, with its variables filled in, as recording rules.
func boardQueries(t *testing.T) (rules []rule) {
	var board struct{ Panels []struct{ Targets []rule } }
	require.NoError(t, json.Unmarshal(Must(os.ReadFile(checkout+"/deploy/grafana.json"))(t), &board))
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, rule{Record: fmt.Sprint("query", len(rules)), Expr: strings.NewReplacer("$__rate_interval", "5m", "$queue", ".+").Replace(target.Expr)})
		}
	}
	require.NotEmpty(t, rules)
	return rules
}

func TestPromtoolAcceptsTheRulesAndTheBoardsQueries(t *testing.T) {
	queries := filepath.Join(t.TempDir(), "queries.yaml")
	require.NoError(t, os.WriteFile(queries, Must(yaml.Marshal(ruleFile{Groups: []ruleGroup{{Name: "board", Rules: boardQueries(t)}}}))(t), 0o600))
	run(t, checkout+"/deploy", "promtool", "check", "rules", "alerts.yaml", queries)
	run(t, checkout+"/deploy", "promtool", "test", "rules", "alerts_test.yaml")
}

func TestEveryMetricInTheRulesAndTheBoardIsExported(t *testing.T) {
	var alerts ruleFile
	require.NoError(t, yaml.Unmarshal(Must(os.ReadFile(checkout+"/deploy/alerts.yaml"))(t), &alerts))
	refusing := httptest.NewServer(http.NotFoundHandler())
	defer refusing.Close()
	pg := Must(cluster.StartPostgres(Context(t)))(t)
	t.Cleanup(pg.Close)
	run(t, "", binary, "postgres", "migrate", "--database", pg.URL)
	n := serve(t, "--outbox", pg.URL)
	n.tenure(t, "webhooks", "create", "w", "--topic", "t", "--url", refusing.URL, "--max-attempts", "1")
	n.tenure(t, "jobs", "enqueue", "publish", "--args", `{"topic":"t","type":"a"}`, "--batch", "b")
	n.tenure(t, "batches", "close", "b")
	n.tenure(t, "jobs", "enqueue", "unworked", "--tenant", "acme")
	for _, r := range append(boardQueries(t), alerts.Groups[0].Rules...) {
		for _, name := range regexp.MustCompile(`\b(tenure|etcd)_\w+`).FindAllString(r.Expr, -1) {
			Until(t, name+" is exported", func() bool {
				_, metrics := get(t, n.Dashboard+"metrics")
				return regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics)
			})
		}
	}
}
