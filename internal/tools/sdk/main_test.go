package sdk

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/scheduler"
)

const checkout = "../../.."

// installed is an otherwise empty folder with the command, and with both packages as a user gets them.
var installed string

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	installed, err = os.MkdirTemp("", "tenure-sdk-")
	if err == nil {
		_, err = cluster.BuildTenure(context.Background(), filepath.Join(installed, "bin"))
	}
	// Most of these tests wait for a lease to run out.
	if err := errors.Join(err, flag.Set("test.parallel", "4"), os.Setenv("XDG_CONFIG_HOME", filepath.Join(installed, "config"))); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	_ = os.RemoveAll(installed)
	os.Exit(code)
}

type language struct {
	name, program, extension string
	install                  func() error
}

// prepare puts the suite's worker and the README's example in the folder.
func prepare(sdk, fence, extension string) error {
	worker, badWorker := os.ReadFile("testdata/worker" + extension)
	readme, badReadme := os.ReadFile(checkout + "/sdk/" + sdk + "/README.md")
	_, example, _ := strings.Cut(string(readme), "```"+fence+"\n")
	example, _, _ = strings.Cut(example, "```")
	return errors.Join(badWorker, badReadme,
		os.WriteFile(filepath.Join(installed, "worker"+extension), worker, 0o600),
		os.WriteFile(filepath.Join(installed, "example"+extension), []byte(example), 0o600))
}

var (
	python = language{name: "python", program: "python3", extension: ".py", install: sync.OnceValue(func() error {
		ctx := context.Background()
		return errors.Join(prepare("python", "python", ".py"), cluster.InstallPython(ctx, installed))
	})}
	typescript = language{name: "typescript", program: "node", extension: ".js", install: sync.OnceValue(func() error {
		ctx := context.Background()
		return errors.Join(prepare("typescript", "ts", ".ts"), cluster.InstallTypeScript(ctx, installed), cluster.CompileTypeScript(ctx, installed, "worker.ts", "example.ts"))
	})}
)

func inBoth(t *testing.T, test func(*testing.T, language)) {
	t.Parallel()
	for _, l := range []language{python, typescript} {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, l.install())
			test(t, l)
		})
	}
}

// A process has its output, of both kinds, as lines.
type process struct {
	*exec.Cmd
	t      *testing.T
	exited chan struct{}
	err    error

	mu    sync.Mutex
	lines []string
}

func start(t *testing.T, env []string, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), program, args...), t: t, exited: make(chan struct{})}
	p.Dir = t.TempDir()
	p.Env = append([]string{"PATH=" + os.Getenv("PATH"), "XDG_CONFIG_HOME=" + os.Getenv("XDG_CONFIG_HOME")}, env...)
	output := Must(p.StdoutPipe())(t)
	p.Stderr = p.Stdout
	require.NoError(t, p.Start())
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			p.mu.Lock()
			p.lines = append(p.lines, lines.Text())
			p.mu.Unlock()
		}
		p.err = p.Wait()
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			t.Logf("%s said:\n%s", program, strings.Join(p.said(""), "\n"))
		}
	})
	return p
}

func (p *process) said(pattern string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(p.lines), func(line string) bool { return !wanted.MatchString(line) })
}

// await returns the last word of the nth line that matches.
func (p *process) await(t *testing.T, pattern string, n int) string {
	t.Helper()
	Until(t, "it says "+pattern, func() bool { return len(p.said(pattern)) >= n })
	line := p.said(pattern)[n-1]
	return line[strings.LastIndex(line, " ")+1:]
}

func (p *process) signal(s os.Signal) { require.NoError(p.t, p.Process.Signal(s)) }

func (p *process) exit() error {
	Receive(p.t, p.exited)
	return p.err
}

// A node is a "tenure serve".
type node struct {
	*process
	*client.Client
	url, endpoint, adminKey string
}

func serve(t *testing.T, flags ...string) *node {
	token := filepath.Join(t.TempDir(), "token")
	args := []string{"serve", "--json", "--listen", "127.0.0.1:0", "--allow-net", "127.0.0.0/8", "--token-file", token}
	if !slices.Contains(flags, "--endpoints") {
		args = append(args, "--etcd-listen", "127.0.0.1:0")
	}
	n := &node{adminKey: strings.Repeat("secret", 6)}
	require.NoError(t, os.WriteFile(token, []byte(n.adminKey), 0o600))
	n.process = start(t, nil, filepath.Join(installed, "bin/tenure"), append(args, flags...)...)
	n.await(t, "^}$", 1)
	n.url = strings.Split(n.said(`"dashboard"`)[0], `"`)[3]
	n.endpoint = strings.Split(n.said(`^ +"127`)[0], `"`)[1]
	n.Client = Must(client.New(client.Config{Server: n.url, Key: n.adminKey}))(t)
	return n
}

func call[In, Out any](t *testing.T, n *node, op api.Operation[In, Out], in In) Out {
	t.Helper()
	return Must(client.Call(Context(t), n.Client, op, in))(t)
}

func (n *node) newKey(t *testing.T, name string, scope api.Scope) string {
	return call(t, n, api.KeysCreate, api.NewKey{Identity: api.Identity{Name: name, Role: api.WorkerRole, Scope: scope}}).Token
}

// balance is an ordinary proxy, which mounts some nodes under a path and takes them in turn.
func balance(t *testing.T, modify func(*http.Response) error, nodes ...*node) string {
	var turn atomic.Int64
	server := httptest.NewServer(http.StripPrefix("/tenure", &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(Must(url.Parse(nodes[int(turn.Add(1)-1)%len(nodes)].url))(t)) },
		ModifyResponse: modify,
		ErrorLog:       log.New(t.Output(), "", 0),
	}))
	t.Cleanup(server.Close)
	return server.URL + "/tenure"
}

// A stage is a worker on a queue of its own, which has the name of its language.
type stage struct {
	*node
	worker *process
	queue  string
}

func (n *node) work(t *testing.T, l language, server, key string, capacity int, grace string) stage {
	env := []string{"TENURE_SERVER=" + server, "TENURE_API_KEY=" + key}
	worker := start(t, env, l.program, filepath.Join(installed, "worker"+l.extension), l.name, fmt.Sprint(capacity), grace)
	return stage{node: n, worker: worker, queue: l.name}
}

func (s stage) name(id string) api.JobName {
	return api.JobName{InQueue: api.InQueue{Queue: s.queue}, ID: id}
}

func (s stage) enqueue(t *testing.T, kind, id, args string, edits ...func(*api.NewJob)) {
	t.Helper()
	job := api.NewJob{ID: id, Work: api.Work{Queue: s.queue, Kind: kind, Args: json.RawMessage(args)}}
	for _, edit := range edits {
		edit(&job)
	}
	call(t, s.node, api.JobsEnqueue, job)
}

func (s stage) get(t *testing.T, id string) api.Job {
	return call(t, s.node, api.JobsGet, api.JobLookup{JobName: s.name(id)})
}

func (s stage) outcome(t *testing.T, id string, want scheduler.State) api.Job {
	t.Helper()
	job := Must(s.Wait(Context(t), s.queue, id))(t)
	require.Equal(t, want, job.State, "%+v", job.Errors)
	return job
}

func (s stage) result(t *testing.T, id string) string {
	t.Helper()
	return string(s.outcome(t, id, scheduler.Succeeded).Result)
}

func (s stage) failure(t *testing.T, id string) string {
	t.Helper()
	errs := s.outcome(t, id, scheduler.Failed).Errors
	return errs[len(errs)-1].Text
}

func (s stage) send(t *testing.T, id, signal, data string) {
	call(t, s.node, api.WorkflowsSignal, api.NewSignal{JobName: s.name(id), Signal: signal, Message: api.Message{Payload: json.RawMessage(data)}})
}

// step waits until a step is in a state, and its run waits.
func (s stage) step(t *testing.T, id, name string, state scheduler.State) {
	t.Helper()
	Until(t, "step "+name+" is "+string(state), func() bool {
		run := call(t, s.node, api.WorkflowsGet, api.JobLookup{JobName: s.name(id)})
		return run.State == scheduler.Waiting && slices.ContainsFunc(run.Steps, func(step api.Step) bool { return step.Name == name && step.State == state })
	})
}

// release lets a job of the kind "hold" return.
func (s stage) release(t *testing.T, id string) {
	require.NoError(t, os.WriteFile(filepath.Join(s.worker.Dir, id), nil, 0o600))
}

func (s stage) exists(t *testing.T, id string) bool {
	_, err := client.Call(Context(t), s.Client, api.JobsGet, api.JobLookup{JobName: s.name(id)})
	if api.CodeOf(err) != api.NotFound {
		require.NoError(t, err)
	}
	return err == nil
}
