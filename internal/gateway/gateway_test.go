package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/gateway/wire"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestMain(m *testing.M) { Main(m) }

const adminKey = "the admin's key"

type stage struct {
	*tenure.Node
	t    testing.TB
	ctx  context.Context
	etcd *Etcd
	url  string
	api  *client.Client
	stop func() error
	keys int
}

func newStage(t *testing.T, edits ...func(*tenure.Config)) *stage {
	t.Parallel()
	return startStage(t, edits...)
}

func startStage(t testing.TB, edits ...func(*tenure.Config)) *stage {
	s := &stage{t: t, ctx: Context(t), etcd: Start(t)}
	cfg := tenure.Config{Client: s.etcd.Client(), Admin: admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "admin", Secret: adminKey}}}}
	for _, edit := range edits {
		edit(&cfg)
	}
	s.Node = Must(tenure.Open(s.ctx, cfg))(t)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	server := httptest.NewServer(s.Dashboard())
	t.Cleanup(server.Close)
	s.stop = Run(t, s.Run)
	s.url = server.URL
	s.api = Must(client.New(client.Config{Server: s.url, Key: adminKey, Transport: server.Client().Transport}))(t)
	return s
}

func (s *stage) key(role api.Role, scope api.Scope) string {
	s.keys++
	return Must(client.Call(s.ctx, s.api, api.KeysCreate, api.NewKey{Identity: api.Identity{Name: fmt.Sprint("key", s.keys), Role: role, Scope: scope}}))(s.t).Token
}

func (s *stage) enqueue(kind string, o scheduler.Options) scheduler.JobRef {
	return Must(s.Jobs.Enqueue(s.ctx, scheduler.Job{Kind: kind, Options: o}))(s.t).JobRef
}

func (s *stage) get(job scheduler.JobRef) scheduler.JobInfo { return Must(job.Get(s.ctx))(s.t) }

func (s *stage) outcome(job scheduler.JobRef, want scheduler.State) scheduler.JobInfo {
	s.t.Helper()
	info := Must(job.Wait(s.ctx))(s.t)
	require.Equal(s.t, want, info.State, "%+v", info.Errors)
	return info
}

// A peer speaks the protocol by hand, and sends no heartbeat by itself.
type peer struct {
	*stage
	socket *websocket.Conn
	link   *wire.Link
}

const hello = `{"protocol":1,"name":"w","capacity":2,"kinds":[{"name":"a","max_attempts":1},{"name":"flow","workflow":true}]}`

func (s *stage) dial(key string) (*peer, int) {
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + key}}}
	socket, answer, err := websocket.Dial(s.ctx, s.url+"/api/workers/connect", options) //nolint:bodyclose // Dial does
	if err != nil {
		return nil, answer.StatusCode
	}
	p := &peer{stage: s, socket: socket, link: wire.NewLink(s.ctx, socket, Patience)}
	s.t.Cleanup(func() { p.link.Abort(nil) })
	return p, answer.StatusCode
}

func (s *stage) connect(key string) *peer {
	p, _ := s.dial(key)
	p.send(hello)
	p.expect(wire.Welcome)
	return p
}

func (p *peer) send(format string, args ...any) {
	require.NoError(p.t, p.socket.Write(p.ctx, websocket.MessageText, fmt.Appendf(nil, format+"\n", args...)))
}

// expect passes over the orders to forget a run.
func (p *peer) expect(want wire.Type) wire.Order {
	p.t.Helper()
	for {
		var o wire.Order
		line := Must(p.link.Receive(wire.MaxLine))(p.t)
		require.NoError(p.t, json.Unmarshal(line, &o))
		if o.Type != wire.Forget || want == wire.Forget {
			require.Equal(p.t, want, o.Type, "%s", line)
			return o
		}
	}
}

func TestOnlyAWorkerWithinItsScopeAndTheLimitsIsLetIn(t *testing.T) {
	s := newStage(t)
	_, status := s.dial("wrong")
	require.Equal(t, http.StatusUnauthorized, status)
	worker := s.key(api.WorkerRole, api.Scope{Queues: []string{"q"}})
	with := func(old, replacement string) string { return strings.Replace(hello, old, replacement, 1) }
	for _, c := range []struct{ key, hello, want string }{
		{s.key(api.OperatorRole, api.Scope{}), hello, "may not use workers/connect"},
		{s.key(api.ProducerRole, api.Scope{}), hello, "may not use workers/connect"},
		{s.key(api.WorkerRole, api.Scope{Topics: []string{"t"}}), hello, "has no queue to work"},
		{worker, with(`"name":"w"`, `"name":"w","queues":["default"]`), `queue "default" is outside the scope`},
		{worker, `{"protocol":2,"novel":true}`, "version 2 of the protocol"},
		{worker, with(`"capacity":2`, `"capacity":10001`), "capacity"},
		{worker, with(`"flow"`, `"a"`), "has a handler already"},
		{worker, "nonsense", "not JSON"},
	} {
		p, _ := s.dial(c.key)
		p.send("%s", c.hello)
		require.ErrorContains(t, p.expect(wire.Refused).Error, c.want)
	}
}

func TestAReadOnlyNodeTakesNoWorker(t *testing.T) {
	s := newStage(t, func(cfg *tenure.Config) { cfg.Admin.Writes = false })
	p, _ := s.dial(adminKey)
	p.send(hello)
	require.Equal(t, api.Forbidden, p.expect(wire.Refused).Error.Code)
}

func TestATenantsWorkerGetsAndTouchesOnlyThatTenantsJobs(t *testing.T) {
	s := newStage(t)
	others := s.enqueue("a", scheduler.Options{ID: "theirs", Tenant: "globex", Priority: 9})
	nobodys := s.enqueue("a", scheduler.Options{Priority: 9})
	p := s.connect(s.key(api.WorkerRole, api.Scope{Tenant: "acme"}))
	work := func(writes string) scheduler.JobRef {
		own := s.enqueue("a", scheduler.Options{Tenant: "acme"})
		start := p.expect(wire.StartJob)
		require.Equal(t, own.ID, start.Job.ID)
		p.send(`{"type":"done","task":%d,"writes":[%s]}`, start.Task, writes)
		return own
	}
	s.outcome(work(`{"enqueue":{"kind":"b","id":"next"}}`), scheduler.Succeeded)
	require.Equal(t, "acme", s.get(s.Jobs.Queue("").Job("acme/next")).Tenant)
	for write, want := range map[string]string{
		`{"enqueue":{"kind":"b","tenant":"globex"}}`:                           "outside the scope",
		`{"enqueue":{"kind":"b","on_failure":{"kind":"b","tenant":"globex"}}}`: "outside the scope",
		`{"publish":{"topic":"shared","type":"x"}}`:                            "outside the scope",
		`{"signal":{"id":"theirs","signal":"x"}}`:                              "not found",
		`{}`: "exactly one",
	} {
		require.Contains(t, s.outcome(work(write), scheduler.Failed).Errors[0].Text, want)
	}
	require.Equal(t, scheduler.Ready, s.get(nobodys).State)
	require.Regexp(t, "(?i)no .*(worker|process)", Must(others.Why(s.ctx))(t).Reason)
}

func TestAWorkerWithAScopeLeavesTheDefaultsOfKindsAlone(t *testing.T) {
	s := newStage(t)
	kind := scheduler.NewKind[int]("a").With(scheduler.Options{Priority: 5})
	require.NoError(t, scheduler.Handle(s.Jobs, kind, func(context.Context, *scheduler.Attempt, int) error { return nil }))
	priority := func() int { return Must(s.Jobs.Defaults(s.ctx, "a"))(t).Priority }
	Until(t, "the defaults are stored", func() bool { return priority() == 5 })
	scheduler.Unhandle(s.Jobs, kind)
	p := s.connect(s.key(api.WorkerRole, api.Scope{Queues: []string{"q"}}))
	s.enqueue("flow", scheduler.Options{Queue: "q"})
	p.expect(wire.StartRun)
	require.Equal(t, 5, priority())
}

func TestASilentWorkerLosesItsAttemptAndItsLateOutcomeIsRefused(t *testing.T) {
	s := newStage(t, func(cfg *tenure.Config) { cfg.Store = store.Config{LeaseTTL: 3 * time.Second} })
	job := s.enqueue("a", scheduler.Options{})
	p := s.connect(adminKey)
	start := p.expect(wire.StartJob)
	Until(t, "the attempt is lost", func() bool { return s.get(job).Lost == 1 })
	_ = p.socket.Write(s.ctx, websocket.MessageText, fmt.Appendf(nil, `{"type":"done","task":%d,"value":"late"}`+"\n", start.Task))

	next := s.connect(adminKey)
	again := next.expect(wire.StartJob)
	require.Greater(t, again.Job.Token, start.Job.Token)
	next.send(`{"type":"done","task":%d,"value":"in time"}`, again.Task)
	require.JSONEq(t, `"in time"`, string(s.outcome(job, scheduler.Succeeded).Result))
}

func TestAWorkerThatIsStillConnectedIsFencedLikeAnyOther(t *testing.T) {
	s := newStage(t)
	job := s.enqueue("a", scheduler.Options{})
	p := s.connect(adminKey)
	old := p.expect(wire.StartJob)
	s.etcd.Delete("/tenure/queues/default/workers/")
	orders := map[wire.Type]wire.Order{}
	for range 2 {
		var o wire.Order
		require.NoError(t, json.Unmarshal(Must(p.link.Receive(wire.MaxLine))(t), &o))
		orders[o.Type] = o
	}
	require.Equal(t, wire.Order{Type: wire.Cancel, Task: old.Task, Reason: wire.Lost}, orders[wire.Cancel])

	p.send(`{"type":"commit","task":%d,"request":1,"writes":[{"enqueue":{"kind":"b","id":"stale"}}]}`, old.Task)
	require.ErrorContains(t, p.expect(wire.Reply).Error, "fenced")
	p.send(`{"type":"done","task":%d,"value":"stale","writes":[{"enqueue":{"kind":"b","id":"stale"}}]}`, old.Task)
	p.send(`{"type":"done","task":%d,"value":"fresh"}`, orders[wire.StartJob].Task)
	require.JSONEq(t, `"fresh"`, string(s.outcome(job, scheduler.Succeeded).Result))
	require.NoError(t, s.stopWith(p))
	require.Empty(t, s.etcd.Keys("stale"))
}

func (s *stage) stopWith(p *peer) error {
	stopped := Go(s.stop)
	p.expect(wire.Move)
	return Receive(s.t, stopped)
}

func TestANodeThatStopsHandsBackEvenAJobThatWillNotStop(t *testing.T) {
	s := newStage(t, func(cfg *tenure.Config) { cfg.Jobs.Grace = time.Millisecond })
	job := s.enqueue("a", scheduler.Options{})
	p := s.connect(adminKey)
	p.expect(wire.StartJob)
	require.NoError(t, s.stopWith(p))
	require.Equal(t, wire.Stopping, p.expect(wire.Cancel).Reason)
	info := s.get(job)
	require.Equal(t, scheduler.Ready, info.State)
	require.Zero(t, info.Lost+info.Failures)
	require.Empty(t, s.etcd.Keys("/workers/"))
	_, status := s.dial(adminKey)
	require.Equal(t, http.StatusServiceUnavailable, status)
}

func TestAMistakeCostsOnlyItsTaskUnlessItBreaksTheProtocol(t *testing.T) {
	s := newStage(t)
	bystander := s.enqueue("a", scheduler.Options{})
	p := s.connect(adminKey)
	p.expect(wire.StartJob)
	job := s.enqueue("a", scheduler.Options{})
	task := p.expect(wire.StartJob).Task
	p.send(`{"type":"done","task":999}`)
	for message, want := range map[string]string{
		`"type":"emit","value":"` + strings.Repeat("x", 65<<10) + `"`: "too large",
		`"type":"label","name":7`:                                     "name must be a string",
		`"type":"sleep"`:                                              "has no place in a job",
	} {
		p.send(`{"task":%d,"request":1,%s}`, task, message)
		require.ErrorContains(t, p.expect(wire.Reply).Error, want)
	}
	p.send(`{"type":"log","task":%d,"level":"loud"}`, task)
	p.send(`{"type":"done","task":%d}`, task)
	require.Contains(t, s.outcome(job, scheduler.Failed).Errors[0].Text, "loud")
	require.Zero(t, s.get(bystander).Lost)

	for range wire.MaxLine>>20 + 1 {
		require.NoError(t, p.socket.Write(s.ctx, websocket.MessageBinary, make([]byte, wire.MaxPiece)))
	}
	require.Equal(t, api.TooLarge, p.expect(wire.Refused).Error.Code)
	Until(t, "the attempt is lost", func() bool { return s.get(bystander).Lost == 1 })
}

func TestARunIsBlockedWhileItsCodeLacksAnUndo(t *testing.T) {
	s := newStage(t)
	run := s.enqueue("flow", scheduler.Options{})
	p := s.connect(adminKey)
	ask := func(withUndo bool) int64 {
		task := p.expect(wire.StartRun).Task
		if withUndo {
			p.send(`{"type":"undo","task":%d,"request":1,"name":"refund"}`, task)
		}
		p.send(`{"type":"receive","task":%d,"request":2,"name":"wait","signals":["go"]}`+"\n"+`{"type":"idle","task":%[1]d}`, task)
		return task
	}
	ask(true)
	Until(t, "it waits", func() bool { return s.get(run).State == scheduler.Waiting })
	require.NoError(t, run.Cancel(s.ctx))
	ask(false)
	ask(false)
	Until(t, "it is blocked", func() bool { return s.get(run).Blocked != "" })

	p.link.Abort(nil)
	p = s.connect(adminKey)
	task := ask(true)
	undo := p.expect(wire.StartStep)
	require.Equal(t, []int64{task, 1}, []int64{undo.Step.Run, undo.Request})
	p.send(`{"type":"done","task":%d}`, undo.Task)
	s.outcome(run, scheduler.Cancelled)
}

func TestARunThatReturnsStillWaitsForItsChildren(t *testing.T) {
	s := newStage(t)
	s.etcd.Put("/tenure/queues/default/intact", "1") // or the run would be woken once for nothing
	run := s.enqueue("flow", scheduler.Options{})
	p := s.connect(adminKey)
	leave := func() {
		task := p.expect(wire.StartRun).Task
		p.send(`{"type":"sleep","task":%d,"request":1,"name":"nap","wait":"1h"}`, task)
		p.send(`{"type":"call","task":%d,"request":2,"name":"child","job":{"kind":"b","id":"child"}}`, task)
		p.send(`{"type":"done","task":%d,"value":1}`, task)
	}
	leave()
	Until(t, "it waits", func() bool { return s.get(run).State == scheduler.Waiting })
	require.NoError(t, s.Jobs.Queue("").Job("child").Cancel(s.ctx))
	leave()
	s.outcome(run, scheduler.Succeeded)
	require.Equal(t, scheduler.Cancelled, Must(workflow.GetStep(s.ctx, run, "nap"))(t).State)
}
