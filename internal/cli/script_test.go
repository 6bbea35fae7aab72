package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A stage is what one script has running.
type stage struct {
	t        *testing.T
	binary   string
	door     string
	servers  map[string]*exec.Cmd
	app      *sqltest.Database
	mu       sync.Mutex
	received []string
}

func stageOf(ts *testscript.TestScript) *stage { return ts.Value("stage").(*stage) }

// Each script runs twice: with its commands on etcd itself, and through the node that it has started last.
func TestScripts(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	testkit.Build(t, bin, "../../cmd/tenure")
	for _, door := range []string{"etcd", "server"} {
		t.Run(door, func(t *testing.T) { runScripts(t, bin, door) })
	}
}

func runScripts(t *testing.T, bin, door string) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Condition: func(name string) (bool, error) {
			return name == door || name == "postgres" && len(sqltest.Kinds()) > 1, nil
		},
		Setup: func(env *testscript.Env) error {
			s := &stage{t: t, door: door, binary: filepath.Join(bin, "tenure"), servers: map[string]*exec.Cmd{}}
			receiver := httptest.NewServer(http.HandlerFunc(s.receive))
			env.Defer(func() {
				for _, server := range s.servers {
					_ = server.Process.Kill()
					_ = server.Wait()
				}
				receiver.Close()
			})
			env.Values["stage"] = s
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("XDG_CONFIG_HOME", os.Getenv("XDG_CONFIG_HOME"))
			env.Setenv("HOOK", receiver.URL)
			env.Setenv("EXAMPLES", testkit.Must(filepath.Abs("../../examples"))(t))
			// No script may reach an etcd that it did not start.
			env.Setenv("TENURE_ENDPOINTS", testkit.Proxy(t, "127.0.0.1:0").Addr())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": serve, "halt": halt, "until": until, "http": request, "received": received, "raw": raw, "secured": secured, "keep": keep, "large": large, "workflows": workflows, "work": work, "gone": gone, "database": newDatabase, "outbox": newOutbox, "sql": runSQL,
			"sized": sized, "stores": stores,
		},
	})
}

// receive answers with the status in the path, if there is one, and at /hang not at all.
func (s *stage) receive(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/hang" {
		<-r.Context().Done()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = append(s.received, fmt.Sprintf("%s #%s %s signatures=%d team=%s %s", r.URL.Path, r.Header.Get("Tenure-Event-Number"),
		r.Header.Get("Tenure-Event-Type"), len(strings.Fields(r.Header.Get("Webhook-Signature"))), r.Header.Get("X-Team"), body))
	var code int
	if n, _ := fmt.Sscanf(r.URL.Path, "/%d", &code); n == 1 {
		w.WriteHeader(code)
	}
}

func eventually(ts *testscript.TestScript, pattern string, read func() string) {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(testkit.Patience); ; <-tick.C {
		if text := read(); regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			fmt.Fprint(ts.Stdout(), text)
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %q in:\n%s", pattern, text)
		}
	}
}

// serve NAME FLAGS starts a node on free ports, and sets $DASH. Unless it is given
// --endpoints, later commands use its etcd.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	s := stageOf(ts)
	cmd := exec.CommandContext(context.Background(), s.binary, append([]string{"serve", "--json", "--name", args[0], "--listen", "127.0.0.1:0"}, args[1:]...)...)
	if !strings.Contains(strings.Join(args, " "), "--endpoints") {
		cmd.Env = []string{"TENURE_ETCD_LISTEN=127.0.0.1:0", "XDG_CONFIG_HOME=" + ts.Getenv("XDG_CONFIG_HOME")}
		cmd.Env = append(cmd.Env, slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "PG") })...)
	}
	log, err := os.Create(ts.MkAbs(args[0] + ".log"))
	ts.Check(err)
	defer log.Close()
	cmd.Dir, cmd.Stderr = ts.MkAbs("."), log
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	s.servers[args[0]] = cmd
	var ready struct {
		Dashboard string
		Endpoints []string
		SignIn    string `json:"sign_in"`
	}
	if err := json.NewDecoder(bufio.NewReader(stdout)).Decode(&ready); err != nil {
		ts.Fatalf("it did not start: %s", ts.ReadFile(log.Name()))
	}
	ts.Setenv("DASH", strings.TrimSuffix(ready.Dashboard, "/"))
	ts.Setenv("TENURE_ENDPOINTS", ready.Endpoints[0])
	ts.Setenv("SIGN_IN", ready.SignIn)
	if s.door == "server" {
		ts.Setenv("TENURE_SERVER", ready.Dashboard)
	}
}

// halt NAME stops a node with SIGTERM, or "! halt NAME" with SIGKILL.
func halt(ts *testscript.TestScript, kill bool, args []string) {
	cmd := stageOf(ts).servers[args[0]]
	delete(stageOf(ts).servers, args[0])
	ts.Check(cmd.Process.Signal(map[bool]os.Signal{false: syscall.SIGTERM, true: os.Kill}[kill]))
	if err := cmd.Wait(); !kill {
		ts.Check(err)
	}
}

// until PATTERN ARGS repeats "tenure ARGS" until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	eventually(ts, args[0], func() string {
		cmd := exec.CommandContext(context.Background(), stageOf(ts).binary, args[1:]...)
		for _, name := range []string{"TENURE_ENDPOINTS", "TENURE_SERVER", "TENURE_API_KEY", "XDG_CONFIG_HOME"} {
			cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
		}
		output, _ := cmd.CombinedOutput()
		return string(output)
	})
}

// received PATTERN waits until the receiver's calls match, and prints them.
func received(ts *testscript.TestScript, _ bool, args []string) {
	s := stageOf(ts)
	eventually(ts, args[0], func() string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return strings.Join(s.received, "\n") + "\n"
	})
}

// http PATTERN URL [HEADER VALUE] [BODY] waits until the status and body match. It sends the key that the node has left, if any.
func request(ts *testscript.TestScript, _ bool, args []string) {
	eventually(ts, args[0], func() string {
		method, body := http.MethodGet, ""
		if len(args)%2 == 1 {
			method, body = http.MethodPost, args[len(args)-1]
		}
		req, err := http.NewRequestWithContext(context.Background(), method, args[1], strings.NewReader(body))
		ts.Check(err)
		if profile := trust.KeyProfile.Find(req.URL.Host); profile != "" {
			req.Header.Set("Authorization", "Bearer "+ts.ReadFile(profile))
		}
		if req.Close = true; len(args) > 3 {
			req.Header.Set(args[2], args[3])
			req.Host = req.Header.Get("Host")
		}
		resp, err := new(http.Transport).RoundTrip(req)
		ts.Check(err)
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return fmt.Sprintf("%d %s", resp.StatusCode, text)
	})
}

// raw KEY prints the values under a key in etcd, and "raw KEY VALUE" puts one.
func raw(ts *testscript.TestScript, _ bool, args []string) {
	client := testkit.Dial(stageOf(ts).t, clientv3.Config{Endpoints: []string{ts.Getenv("TENURE_ENDPOINTS")}})
	ctx := testkit.Context(stageOf(ts).t)
	if len(args) > 1 {
		_, err := client.Put(ctx, args[0], args[1])
		ts.Check(err)
	}
	reply, err := client.Get(ctx, args[0], clientv3.WithPrefix())
	ts.Check(err)
	out := ts.Stdout() // which replaces the last command's, even if it stays empty
	for _, kv := range reply.Kvs {
		fmt.Fprintf(out, "%s %s\n", kv.GetKey(), kv.GetValue())
	}
}

// large FILE N writes so many lines of half a megabyte.
func large(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Repeat(`"`+strings.Repeat("x", 500_000)+"\"\n", n)), 0o600))
}

// keep NAME PATTERN sets a variable to what the pattern captures of the last output.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))[1])
}

// secured starts an etcd with TLS and a user who has only /shop/, and sets $CA.
func secured(ts *testscript.TestScript, _ bool, _ []string) {
	t := stageOf(ts).t
	info := testkit.Must(transport.SelfCert(zap.NewNop(), t.TempDir(), []string{"127.0.0.1:0"}, 1))(t)
	member := testkit.Cluster(t, 1, func(cfg *embed.Config) {
		secure := []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
		cfg.ClientTLSInfo, cfg.ListenClientUrls, cfg.AdvertiseClientUrls, cfg.BcryptCost = info, secure, secure, 4
	})[0]
	trust := testkit.Must(transport.TLSInfo{TrustedCAFile: info.CertFile}.ClientConfig())(t)
	testkit.Restrict(t, clientv3.Config{Endpoints: []string{member.Endpoint()}, TLS: trust}, "/shop/")
	ts.Setenv("TENURE_ENDPOINTS", member.Endpoint())
	ts.Setenv("CA", info.CertFile)
}

// workflows works the workflows "order" and "chat", and the kind "print", in this process, on the etcd of the last "serve". While there is a
// file "no-refund", the code lacks its undo.
func workflows(ts *testscript.TestScript, _ bool, _ []string) {
	noRefund, tokenFile := ts.MkAbs("no-refund"), ts.MkAbs("job-token")
	ctx, cancel := context.WithCancel(context.Background())
	client, err := store.Dial(clientv3.Config{Endpoints: []string{ts.Getenv("TENURE_ENDPOINTS")}})
	ts.Check(err)
	st, err := store.Open(ctx, client, store.Config{})
	ts.Check(err)
	jobs, err := scheduler.New(st, scheduler.Config{})
	ts.Check(err)
	ts.Check(workflow.Handle(jobs, workflow.New[int, string]("order"), func(ctx context.Context, run *workflow.Run, n int) (string, error) {
		if _, err := os.Stat(noRefund); err != nil {
			run.Undo(ctx, "refund", func(context.Context, *workflow.Step) error { return nil })
		}
		if _, err := workflow.Do(ctx, run, "charge", func(context.Context, *workflow.Step) (string, error) { return fmt.Sprint("charged ", n), nil }); err != nil {
			return "", err
		}
		return workflow.NewSignal[string]("shipped").Receive(ctx, run, "shipment", time.Hour)
	}))
	ts.Check(workflow.Handle(jobs, workflow.New[int, int]("chat").Receiving(sayWords), chat))
	ts.Check(scheduler.Handle(jobs, scheduler.NewKind[int]("print"), func(ctx context.Context, job *scheduler.Attempt, _ int) error {
		token, err := job.FinishLater(ctx, time.Hour)
		return errors.Join(err, scheduler.Emit(ctx, job, []int{1, 2}), os.WriteFile(tokenFile, []byte(token), 0o600))
	}))
	stopped := testkit.Go(func() error { return jobs.Run(ctx) })
	ts.Defer(func() {
		cancel()
		ts.Check(errors.Join(<-stopped, st.Close(), client.Close()))
	})
}

var sayWords = workflow.NewQuestion[string, []string]("say")

// chat streams the words that it is told, twice, and answers with them. It refuses no words, hangs at "hang", and ends at "bye".
func chat(ctx context.Context, run *workflow.Run, _ int) (int, error) {
	for i := 0; ; i++ {
		asked, err := sayWords.Receive(ctx, run, fmt.Sprint("hear ", i), 0)
		words := strings.SplitAfter(asked.Payload, " ")
		switch {
		case err != nil || asked.Payload == "bye":
			return 0, err
		case asked.Payload == "":
			err = asked.Refuse(ctx, run, fmt.Sprint("refuse ", i), "speak up")
		default:
			workflow.SetState(ctx, run, asked.Payload)
			err = run.Do(ctx, fmt.Sprint("repeat ", i), func(ctx context.Context, step *workflow.Step) (err error) {
				if asked.Payload == "hang" {
					<-ctx.Done()
				}
				for _, word := range words {
					err = errors.Join(err, workflow.Emit(ctx, step, word))
				}
				if step.Attempt() == 1 {
					return scheduler.RetryAfter(0, errors.New("once more"))
				}
				return err
			})
			if err == nil {
				err = asked.Answer(ctx, run, fmt.Sprint("answer ", i), words)
			}
		}
		if err != nil {
			return 0, err
		}
	}
}

// work NAME ARGS starts "tenure work ARGS", which halt stops.
func work(ts *testscript.TestScript, _ bool, args []string) {
	s := stageOf(ts)
	cmd := exec.CommandContext(context.Background(), s.binary, append([]string{"work"}, args[1:]...)...)
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"PATH", "TENURE_ENDPOINTS", "TENURE_SECRET", "ETCDCTL_PASSWORD", "XDG_CONFIG_HOME"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	s.servers[args[0]] = cmd
	_, err = bufio.NewReader(stdout).ReadString('\n')
	ts.Check(err)
}

// gone FILE waits until the process whose id is in the file has ended. "! gone FILE" waits until there is such a file.
func gone(ts *testscript.TestScript, started bool, args []string) {
	eventually(ts, "^yes$", func() string {
		id, _ := os.ReadFile(ts.MkAbs(args[0]))
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(id)) + "/stat")
		if ended := err != nil || strings.Contains(string(stat), ") Z "); len(id) > 0 && ended != started {
			return "yes"
		}
		return string(stat)
	})
}

// database sets $DATABASE to an empty one in PostgreSQL.
func newDatabase(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("DATABASE", sqltest.PostgreSQL.New(stageOf(ts).t).URL)
}

// outbox sets $APP to a whole database of PostgreSQL, which is empty.
func newOutbox(ts *testscript.TestScript, _ bool, _ []string) {
	s := stageOf(ts)
	s.app = sqltest.NewWhole(s.t)
	ts.Setenv("APP", s.app.URL)
}

// sql TEXT runs statements there.
func runSQL(ts *testscript.TestScript, fails bool, args []string) {
	s := stageOf(ts)
	if _, err := s.app.ExecContext(s.t.Context(), args[0]); fails != (err != nil) {
		ts.Fatalf("its error is %v", err)
	}
}

// sized FILE BYTES TEXT writes a JSON string of that size, which starts with the text.
func sized(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(`"`+args[2]+strings.Repeat("x", size-len(args[2])-2)+`"`), 0o600))
}

// stores TEXT PATH… searches every byte of the files, and of those in the folders.
func stores(ts *testscript.TestScript, not bool, args []string) {
	var found []string
	for _, root := range args[1:] {
		ts.Check(filepath.WalkDir(ts.MkAbs(root), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(ts.ReadFile(path), args[0]) {
				found = append(found, path)
			}
			return err
		}))
	}
	if not == (len(found) > 0) {
		ts.Fatalf("the files with %q are %q", args[0], found)
	}
}
