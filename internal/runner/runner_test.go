package runner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/runner"
	"github.com/tenure/tenure/internal/telemetry"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
)

func TestMain(m *testing.M) { Main(m) }

var kind = scheduler.NewKind[json.RawMessage]("k")

func TestAServiceIsPostedASignedJobAndItsAnswerDecides(t *testing.T) {
	secret := signature.Generate()
	verifier := Must(standard.NewWebhook(secret))(t)
	for name, c := range map[string]struct {
		status       int
		header, body string
		result, err  string
		permanent    bool
		wait         time.Duration
	}{
		"JSON":         {status: 200, body: ` {"a": 1}`, result: `{"a":1}`},
		"text":         {status: 201, body: "done\r\n", result: `"done"`},
		"nothing":      {status: 204},
		"too deep":     {status: 200, body: strings.Repeat("[", 2000) + strings.Repeat("]", 2000), result: `"[[[`},
		"long":         {status: 200, body: strings.Repeat("€", 30_000), result: `€€"`},
		"too long":     {status: 200, body: strings.Repeat("€", 6_000_000), result: `€\n[cut: the output has 18000000 bytes, which is more than a result can have]"`},
		"long escaped": {status: 200, body: strings.Repeat("\x01", 3_000_000), result: `[cut: the output has 3000000 bytes`},
		"bad JSON":     {status: 200, body: "\"a\xff\"", result: `is not UTF-8`},
		"busy":         {status: 429, header: "Retry-After: 120", err: "status 429", wait: 2 * time.Minute},
		"working":      {status: 409, err: "status 409"},
		"too early":    {status: 425, err: "status 425"},
		"too large":    {status: 413, err: "status 413", permanent: true},
		"for now":      {status: 413, header: "Retry-After: 120", err: "status 413", wait: 2 * time.Minute},
		"down":         {status: 503, body: "later", err: "status 503 Service Unavailable: later"},
		"refused":      {status: 422, err: "status 422", permanent: true},
		"moved":        {status: 307, header: "Location: /elsewhere", err: "redirects are not followed", permanent: true},
		"broken off":   {status: 200, header: "Content-Length: 100", body: "x", err: "broke off"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				assert.NoError(t, verifier.Verify(body, r.Header))
				assert.Equal(t, "a%0Ab%2Ec", r.Header.Get("Webhook-Id"))
				assert.Equal(t, "a%0Ab.c", r.Header.Get("Idempotency-Key"))
				assert.Contains(t, string(body), `"args":[1]`)
				if key, value, ok := strings.Cut(c.header, ": "); ok {
					w.Header().Set(key, value)
				}
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			}))
			defer server.Close()
			service := Must(runner.NewService(server.URL, secret, 1))(t)
			got := schedulertest.Run(t.Context(), service.Handle, kind.Job([]byte("[1]")).With(scheduler.Options{ID: "a\nb.c"}), schedulertest.Options{})
			require.NoError(t, service.Close())
			if c.err != "" {
				require.ErrorContains(t, got.Err, c.err)
			} else {
				require.NoError(t, got.Err)
			}
			require.Contains(t, string(got.Result), c.result)
			require.Equal(t, c.result == "", got.Result == nil)
			require.Equal(t, c.permanent, got.Permanent)
			require.Equal(t, c.wait, got.Wait)
		})
	}
}

func TestACommandGetsTheTraceAndNeedNotReadItsInput(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	command := Must(runner.NewCommand([]string{"printenv", "TRACEPARENT"}))(t)
	job := kind.Job([]byte(`"` + strings.Repeat("x", 500_000) + `"`)).With(scheduler.Options{ID: "a\x00b"})
	got := schedulertest.Run(telemetry.Resume(t.Context(), parent), command.Handle, job, schedulertest.Options{})
	require.NoError(t, got.Err)
	require.JSONEq(t, `"`+parent+`"`, string(got.Result))
}

func TestACommandsStreamsAreServedTogether(t *testing.T) {
	// It fills both outputs before it reads, and each is larger than a pipe holds.
	command := Must(runner.NewCommand([]string{"sh", "-c", "head -c 300000 /dev/zero >&2; yes '' | head -c 1000; wc -c"}))(t)
	got := schedulertest.Run(t.Context(), command.Handle, kind.Job([]byte(`"`+strings.Repeat("x", 500_000)+`"`)), schedulertest.Options{})
	require.NoError(t, got.Err)
	require.JSONEq(t, "500003", string(got.Result))
}

func TestAProcessThatIsLeftBehindDoesNotHoldTheJob(t *testing.T) {
	for name, script := range map[string]string{"quiet": "sleep 600 & echo 1", "noisy": "yes >&2 & echo 1"} {
		t.Run(name, func(t *testing.T) {
			command := Must(runner.NewCommand([]string{"sh", "-c", script}))(t)
			command.KillAfter = 100 * time.Millisecond
			got := schedulertest.Run(t.Context(), command.Handle, kind.Job([]byte("1")), schedulertest.Options{})
			require.NoError(t, got.Err)
			require.JSONEq(t, "1", string(got.Result))
		})
	}
}

func TestAnInterruptedCommandFails(t *testing.T) {
	for name, c := range map[string]struct{ trap, err string }{
		"exits with 0": {trap: "exit 0", err: "context canceled"},
		"ignores TERM": {trap: "", err: "killed"},
	} {
		t.Run(name, func(t *testing.T) {
			ready := filepath.Join(t.TempDir(), "ready")
			command := Must(runner.NewCommand([]string{"sh", "-c", `trap "$1" TERM; : >"$2"; while :; do sleep 0.01; done`, "sh", c.trap, ready}))(t)
			command.KillAfter = time.Second
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			errs := make(chan error, 1)
			go func() {
				errs <- schedulertest.Run(ctx, command.Handle, kind.Job([]byte("1")), schedulertest.Options{}).Err
			}()
			Until(t, "it has set its trap", func() bool { _, err := os.Stat(ready); return err == nil })
			cancel()
			require.ErrorContains(t, <-errs, c.err)
		})
	}
}

func TestACommandThatHasSucceededIsNotInterruptedWithWhatItLeftBehind(t *testing.T) {
	orphaned := filepath.Join(t.TempDir(), "orphaned")
	script := `(while ! grep -q ') Z ' /proc/$$/stat; do sleep 0.01; done; : >"$1"; sleep 600) & echo 1`
	command := Must(runner.NewCommand([]string{"sh", "-c", script, "sh", orphaned}))(t)
	command.KillAfter = time.Hour
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := Go(func() error {
		return schedulertest.Run(ctx, command.Handle, kind.Job([]byte("1")), schedulertest.Options{}).Err
	})
	Until(t, "the command has exited", func() bool { _, err := os.Stat(orphaned); return err == nil })
	cancel()
	require.NoError(t, Receive(t, errs))
}

func TestAChildGetsItsTimeAfterTERMEvenIfItsWrapperExitsAtOnce(t *testing.T) {
	dir := t.TempDir()
	const child = `trap 'sleep 0.3; : >tidied; exit' TERM; : >ready; while :; do sleep 0.01; done`
	command := Must(runner.NewCommand([]string{"sh", "-c", `cd "$1"; exec >log 2>&1 <log; sh -c "$2"; true`, "sh", dir, child}))(t)
	command.KillAfter = 5 * time.Second
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := Go(func() error {
		return schedulertest.Run(ctx, command.Handle, kind.Job([]byte("1")), schedulertest.Options{}).Err
	})
	Until(t, "the child is ready", func() bool { _, err := os.Stat(filepath.Join(dir, "ready")); return err == nil })
	cancel()
	require.Error(t, Receive(t, errs))
	require.FileExists(t, filepath.Join(dir, "tidied"))
}
