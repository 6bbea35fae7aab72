//go:build unix

package compat

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

// Each of these needs format 2.
var newFeatures = [][]string{
	{"jobs", "enqueue", "k", "--tenant", "t"},
	{"jobs", "enqueue", "k", "--expires", "1h"},
	{"jobs", "enqueue", "k", "--unique-key", "u"},
	{"jobs", "enqueue", "k", "--debounce", "1s", "--debounce-key", "d"},
	{"jobs", "enqueue", "k", "--on-cancel", `{"kind":"k"}`},
	{"jobs", "enqueue", "k", "--on-failure", `{"kind":"k","tenant":"t"}`},
	{"schedules", "put", "s", "--cron", "@daily", "--kind", "k", "--tenant", "t"},
	{"jobs", "enqueue", "k", "--batch", "b"},
	{"batches", "close", "empty"},
	{"workflows", "start", "w"},
	{"schedules", "put", "w", "--cron", "@daily", "--kind", "w", "--workflow"},
	{"schedules", "put", "a", "--cron", "rate(5 minutes)", "--kind", "k"},
	{"schedules", "put", "b", "--cron", "0 0 */2 * 1", "--dialect", "kubernetes", "--kind", "k"},
	{"schedules", "put", "c", "--cron", "FREQ=DAILY", "--kind", "k"},
	{"schedules", "put", "d", "--cron", "0 8 * * Tuesday", "--kind", "k"},
	{"schedules", "put", "e", "--cron", "@every 5d", "--kind", "k"},
	{"schedules", "put", "f", "--cron", "@daily", "--overlap", "replace-idle", "--kind", "k"},
	{"calendars", "put", "holidays", "--dates", "2099-12-25"},
	{"events", "publish", "t", "--type", "a", "--data", "0", "--ordering-key", "k"},
	{"webhooks", "create", "a", "--topic", "quiet", "--url", "http://127.0.0.1/", "--ordered-by-key"},
	{"webhooks", "create", "b", "--topic", "quiet", "--url", "http://127.0.0.1/", "--call-events", "2"},
	{"webhooks", "create", "c", "--topic", "quiet", "--url", "http://127.0.0.1/", "--signing", "ed25519"},
	{"webhooks", "create", "d", "--topic", "quiet", "--url", "http://127.0.0.1/", "--oauth-token-url", "http://127.0.0.1/", "--oauth-client-id", "i", "--oauth-client-secret", "s"},
	{"tenants", "set", "t", "--weight", "2"},
	{"tenants", "pause", "t"},
	{"queues", "set", "q", "--tenant-concurrency", "2"},
}

func TestANewFeatureWaitsForTheLastOldProcess(t *testing.T) {
	t.Parallel()
	etcd, first := Start(t), releases[slices.IndexFunc(releases, func(r tree) bool { return r.name == "f86e131" })]
	flags := []string{"--endpoints", etcd.Endpoint()}
	old, next := serve(t, first, flags...), serve(t, current, flags...)
	Until(t, "both are in both groups", func() bool { return len(etcd.Keys("/groups/")) == 4 })
	for _, command := range newFeatures {
		_, err := execute("", current.binary, slices.Concat(command, flags)...)
		require.ErrorContains(t, err, `upgrade or stop node "f86e131", and try again`, command)
	}
	require.Equal(t, "1", etcd.Value("/tenure/format"))
	require.Empty(t, etcd.Keys("/queues/"))

	// One that runs nothing has no name. It is in the way once it has written.
	viewer := serve(t, first, append(flags, "--ui-only")...)
	silent := serve(t, first, append(flags, "--ui-only")...)
	code, _ := viewer.call("jobs/enqueue", `{"kind":"k"}`)
	require.Equal(t, 200, code)
	old.stop()
	code, answer := next.call("jobs/enqueue", `{"kind":"k","tenant":"t"}`)
	require.Equal(t, 409, code)
	require.Contains(t, answer, "the process with lease")
	viewer.stop()

	for _, command := range newFeatures {
		next.run(current, command...)
	}
	require.Equal(t, "2", etcd.Value("/tenure/format"))
	next.run(current, "jobs", "enqueue", "publish", "--id", "x", "--tenant", "other", "--args", `{"topic":"t","type":"a","data":0}`)
	next.run(current, "jobs", "wait", "x") // the new process has carried on

	_, err := execute("", first.binary, append([]string{"jobs", "list"}, flags...)...)
	require.ErrorContains(t, err, "is in format 2")
	req := Must(http.NewRequestWithContext(Context(t), http.MethodPost, silent.Dashboard+"api/jobs/enqueue", strings.NewReader(`{"kind":"k","id":"late"}`)))(t)
	if resp, err := http.DefaultClient.Do(req); err == nil { // it may exit before it answers
		require.NoError(t, resp.Body.Close())
	}
	require.Empty(t, etcd.Keys("/jobs/late"), "an old process that had not written yet never does")
}
