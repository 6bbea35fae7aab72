//go:build unix

package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

// converse plays a release's requests to a node. It returns the routes that it called,
// and the path and type of every key in their answers.
func converse(t *testing.T, n *node, release tree) (routes, keys []string) {
	script := string(Must(os.ReadFile("testdata/" + release.name + ".requests"))(t))
	var incarnation string // of the webhook "up"
	for line := range strings.Lines(strings.ReplaceAll(script, "$HOOK", newReceiver(t).url)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		request, awaited, _ := strings.Cut(line, " ~ ")
		target, body, _ := strings.Cut(request, " ")
		var answer string
		Until(t, line, func() bool {
			var code int
			code, answer = n.call(target, strings.ReplaceAll(body, "$INCARNATION", incarnation))
			require.Equal(t, http.StatusOK, code, "%s: %s", line, answer)
			return regexp.MustCompile(awaited).MatchString(answer)
		})
		if target == "webhooks/get?name=up" {
			incarnation = regexp.MustCompile(`"incarnation":(\d+)`).FindStringSubmatch(answer)[1]
		}
		var value any
		require.NoError(t, json.Unmarshal([]byte(answer), &value))
		route, _, _ := strings.Cut(target, "?")
		routes, keys = append(routes, route), append(keys, keysOf(route, value)...)
	}
	return routes, keys
}

func keysOf(path string, value any) []string {
	keys := []string{fmt.Sprintf("%s %T", path, value)}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			keys = append(keys, keysOf(path+"."+key, member)...)
		}
	case []any:
		for _, item := range value {
			keys = append(keys, keysOf(path+"[]", item)...)
		}
	}
	return keys
}

// The API refuses keys that it does not know, so an answer shows that it takes those of
// the request.
func TestRoutesKeepTheirKeys(t *testing.T) {
	eachRelease(t, func(t *testing.T, release tree) {
		old := serve(t, release, "--data-dir", t.TempDir())
		called, was := converse(t, old, release)
		_, refusal := old.call("", "")
		_, list, _ := strings.Cut(refusal, "api/ are ")
		routes := regexp.MustCompile(`[a-z/-]+`).FindAllString(list, -1)
		require.NotEmpty(t, routes)
		require.Empty(t, missing(routes, called), "the requests leave out routes of the release")

		_, is := converse(t, serve(t, current, "--data-dir", t.TempDir()), release)
		require.Empty(t, missing(was, is))
	})
}
