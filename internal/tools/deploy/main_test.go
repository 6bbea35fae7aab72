package deploy

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

const checkout = "../../.."

// binary is built as the Dockerfile builds it.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "tenure-deploy-")
	if err != nil {
		log.Fatal(err)
	}
	dockerfile, err := os.ReadFile(checkout + "/deploy/Dockerfile")
	if err != nil {
		log.Fatal(err)
	}
	line := regexp.MustCompile(`(?m)^RUN (.*go build.*)$`).FindSubmatch(dockerfile)[1]
	build := exec.CommandContext(context.Background(), "sh", "-c", strings.ReplaceAll(string(line), "/out", dir))
	build.Dir = checkout
	if output, err := build.CombinedOutput(); err != nil {
		log.Fatalf("%v: %s", err, output)
	}
	binary = filepath.Join(dir, "tenure")
	if err := os.Setenv("XDG_CONFIG_HOME", filepath.Join(dir, "config")); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(Context(t), name, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %s: %s", name, args, output)
	return string(output)
}

// A node is a running "tenure serve" or "tenure work".
type node struct {
	Dashboard string
	Endpoints []string
	cmd       *exec.Cmd
}

func start(t *testing.T, args ...string) *node { return begin(t, nil, args...)() }

// begin starts a process, and returns a function that waits until that is up.
func begin(t *testing.T, env []string, args ...string) func() *node {
	n := &node{cmd: exec.CommandContext(t.Context(), binary, args...)}
	n.cmd.Dir, n.cmd.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH"), "TENURE_JSON=true", "XDG_CONFIG_HOME=" + os.Getenv("XDG_CONFIG_HOME")}
	n.cmd.Env = append(n.cmd.Env, env...)
	stdout := Must(n.cmd.StdoutPipe())(t)
	require.NoError(t, n.cmd.Start())
	t.Cleanup(func() { _ = n.cmd.Wait() })
	return func() *node {
		require.NoError(t, json.NewDecoder(stdout).Decode(n))
		return n
	}
}

func serve(t *testing.T, flags ...string) *node {
	return start(t, append([]string{"serve", "--listen", "127.0.0.1:0", "--etcd-listen", "127.0.0.1:0", "--no-auth", "--allow-net", "127.0.0.0/8"}, flags...)...)
}

func (n *node) tenure(t *testing.T, args ...string) string {
	return run(t, "", binary, append(args, "--endpoints", n.Endpoints[0])...)
}

func get(t *testing.T, url string) (status int, body string) {
	resp, err := http.DefaultClient.Do(Must(http.NewRequestWithContext(Context(t), http.MethodGet, url, nil))(t))
	require.NoError(t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(Must(io.ReadAll(resp.Body))(t))
}

func TestThePythonWorker(t *testing.T) {
	n := serve(t)
	start(t, "work", "resize", "--endpoints", n.Endpoints[0], "--", "python3", Must(filepath.Abs(checkout+"/examples/python/resize.py"))(t))
	n.tenure(t, "jobs", "enqueue", "resize", "--id", "cat", "--args", `{"width":200}`)
	require.Contains(t, n.tenure(t, "jobs", "wait", "cat"), `{"file":"cat-200.jpg"}`)
	n.tenure(t, "jobs", "enqueue", "resize", "--id", "bad", "--args", `{"width":0}`)
	_, job := get(t, n.Dashboard+"api/jobs/wait?id=bad")
	require.Regexp(t, `"state":"failed".*exit status 65: the width must be positive`, job)
}
