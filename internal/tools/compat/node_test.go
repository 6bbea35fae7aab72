//go:build unix

package compat

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

// A node is a running "tenure serve".
type node struct {
	t         *testing.T
	cmd       *exec.Cmd
	Dashboard string
	Endpoints []string
}

func serve(t *testing.T, from tree, flags ...string) *node {
	args := []string{"serve", "--json", "--name", from.name, "--listen", "127.0.0.1:0", "--allow-net", "127.0.0.0/8"}
	if flags[0] != "--endpoints" {
		args = append(args, "--etcd-listen", "127.0.0.1:0")
	}
	n := &node{t: t, cmd: exec.CommandContext(t.Context(), from.binary, append(args, flags...)...)}
	n.cmd.Env, n.cmd.Stderr = []string{}, t.Output()
	stdout := Must(n.cmd.StdoutPipe())(t)
	require.NoError(t, n.cmd.Start())
	t.Cleanup(func() { _ = n.cmd.Wait() }) // the test's context has killed it
	require.NoError(t, json.NewDecoder(stdout).Decode(n))
	return n
}

func (n *node) stop() {
	require.NoError(n.t, n.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(n.t, n.cmd.Wait())
}

// run runs a tree's command against the node's etcd.
func (n *node) run(from tree, args ...string) string {
	n.t.Helper()
	return Must(execute("", from.binary, append(args, "--endpoints", n.Endpoints[0])...))(n.t)
}

// call posts a body to a route, or gets the route if there is none.
func (n *node) call(route, body string) (code int, answer string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req := Must(http.NewRequestWithContext(Context(n.t), method, n.Dashboard+"api/"+route, strings.NewReader(body)))(n.t)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(n.t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(Must(io.ReadAll(resp.Body))(n.t))
}

// A receiver refuses the calls to /down, and counts the others by their payloads.
type receiver struct {
	url string

	mu    sync.Mutex
	calls map[string]int
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{calls: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/down" {
			http.Error(w, "down", http.StatusInternalServerError)
			return
		}
		payload, _ := io.ReadAll(req.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls[req.URL.Path+" "+string(payload)]++
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) count(path, payload string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[path+" "+payload]
}
