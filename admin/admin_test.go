package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestMain(m *testing.M) { Main(m) }

type client struct {
	t testing.TB
	http.Handler
}

func running(t *testing.T, st *store.Store, cfg admin.Config) client {
	h := Must(admin.New(st, cfg))(t)
	Run(t, h.Run)
	c := client{t, h}
	c.until("/api/overview", "job_samples")
	return c
}

// do posts if there is a body.
func (c client) do(path, body string, change ...func(*http.Request)) *httptest.ResponseRecorder {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	req, w := httptest.NewRequestWithContext(Context(c.t), method, path, strings.NewReader(body)), httptest.NewRecorder()
	req.Host = "localhost:8080"
	for _, f := range change {
		f(req)
	}
	c.ServeHTTP(w, req)
	return w
}

func (c client) want(code int, part, path, body string) string {
	c.t.Helper()
	w := c.do("/api/"+path, body)
	require.Equal(c.t, code, w.Code, w.Body.String())
	require.Contains(c.t, w.Body.String(), part)
	require.True(c.t, json.Valid(w.Body.Bytes()))
	return w.Body.String()
}

func (c client) until(path, part string) {
	c.t.Helper()
	Until(c.t, path+" has "+part, func() bool { return strings.Contains(c.do(path, "").Body.String(), part) })
}

func TestJobsQueuesAndSchedules(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	c, jobs := running(t, st, admin.Config{Writes: true}), Must(scheduler.New(st, scheduler.Config{}))(t)
	Run(t, jobs.Run)
	c.want(200, `{"items":[],"more":false}`, "jobs/list?queue=none", "")
	c.want(200, `{"items":[],"more":false}`, "queues/list", "")
	c.want(400, `unknown key \"colour\": the keys here are`, "webhooks/list?colour=other", "")
	c.want(200, `"count":0`, "jobs/purge", `{"states":["ready"]}`)

	c.want(200, `"outcome":"stored"`, "jobs/enqueue", `{"kind":"k","id":"..","args":{"n":12345678901234567890},"in":"1d"}`)
	c.want(200, `"outcome":"stored"`, "jobs/enqueue", `{"kind":"k","id":"a/b"}`)
	c.want(200, `"args":{"n":12345678901234567890}`, "jobs/get?id=..", "")
	c.want(200, `"more":true`, "jobs/list?limit=1", "")
	c.want(200, `"id":".."`, "jobs/list?after=a/b&state=scheduled", "")
	c.want(200, `"unserved":{"k":1}`, "overview", "")
	c.want(200, "{}", "jobs/cancel", `{"id":".."}`)
	c.want(200, "{}", "jobs/retry", `{"id":".."}`)
	c.want(200, "{}", "jobs/delete", `{"id":".."}`)
	c.want(404, "not found", "jobs/get?id=..", "")

	require.NoError(t, scheduler.Handle(jobs, scheduler.NewKind[int]("k"), func(context.Context, *scheduler.Attempt, int) error { return nil }))
	c.until("/api/jobs/get?id=a/b", "succeeded")
	c.want(409, "it has succeeded", "jobs/cancel", `{"id":"a/b"}`)
	c.want(200, `"leads":[{"kind":"queue","name":"default","node":"a"`, "nodes", "")
	Until(t, "the throughput is drawn", func() bool {
		var o struct {
			Samples []struct{ Succeeded float64 } `json:"job_samples"`
		}
		require.NoError(t, json.Unmarshal(c.do("/api/overview", "").Body.Bytes(), &o))
		return slices.ContainsFunc(o.Samples, func(s struct{ Succeeded float64 }) bool { return s.Succeeded > 0 })
	})
	c.want(200, `"count":0`, "jobs/purge", `{"queue":"default","states":["succeeded"],"schedule":"other"}`)
	c.want(200, `"count":1`, "jobs/purge", `{"queue":"default","states":["succeeded"]}`)

	c.want(200, "{}", "queues/put", `{"name":"q","concurrency":2,"keep_failed":"30d"}`)
	c.want(200, "{}", "queues/pause", `{"name":"q"}`)
	c.want(200, `{"name":"q","concurrency":2,"keep_failed":"720h"`, "queues/list", "")
	c.want(200, `"paused":true`, "queues/list", "")
	c.want(200, "{}", "queues/resume", `{"name":"q"}`)

	const s = `{"queue":"q","name":"s"`
	c.want(200, "{}", "schedules/put", s+`,"cron":"@yearly","kind":"k"}`)
	c.until("/api/schedules/list", `"fresh":true`)
	require.Equal(t, 4, strings.Count(c.want(200, "upcoming", "schedules/get?queue=q&name=s", ""), "-01-01T00:00:00Z"), "the next, and three upcoming")
	c.want(200, `"items":[]`, "schedules/list?search=other", "")
	c.want(200, "stored", "schedules/trigger", s+"}")
	c.want(200, "2020-01-01", "schedules/backfill", s+`,"from":"2020-01-01T00:00:00Z","to":"2020-02-01T00:00:00Z"}`)
	for _, verb := range []string{"pause", "resume", "delete"} {
		c.want(200, "{}", "schedules/"+verb, s+"}")
	}
	c.want(404, "not found", "schedules/pause", s+"}")
	c.want(200, "count", "queues/delete", `{"name":"q","force":true}`)
	require.NotContains(t, c.want(200, "default", "overview", ""), `"q"`)
}

func TestWebhooksAndTopics(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ok" || r.Header.Get("X-Key") != "hush" {
			http.Error(w, "no", http.StatusBadGateway)
		}
	}))
	t.Cleanup(receiver.Close)
	hooks := Must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	Run(t, hooks.Run)
	c := running(t, st, admin.Config{Writes: true, Webhooks: hooks})

	const crm, status = `{"name":"crm"`, "/api/webhooks/get?name=crm"
	spec := crm + `,"topic":"t","backoff":"1h","url":"` + receiver.URL
	c.want(200, `"secret":"whsec_`, "webhooks/create", spec+`","headers":["X-Key: hush"],"start":"oldest"}`)
	c.want(409, "already exists", "webhooks/create", spec+`"}`)
	c.want(200, `{"name":"crm"}`, "webhooks/put", spec+`","headers":["X-Key"]}`)
	c.want(200, "stored", "events/publish", `{"topic":"t","type":"x","data":{"a":1}}`)
	c.want(200, "stored", "events/publish", `{"topic":"t","type":"x","data_base64":"/w=="}`)
	c.until("/api/overview", `"state":"failing"`)
	require.NotRegexp(t, "hush|whsec", c.want(200, `"state":"failing"`, "webhooks/list", ""))
	c.want(200, `"code":502`, "webhooks/test", crm+"}")

	c.want(200, "{}", "webhooks/skip", crm+`,"number":1}`)
	c.want(200, `"reason":"skipped"`, "webhooks/given-up?name=crm", "")
	edit := fmt.Sprintf(`%s/ok","headers":["X-Key"],"generation":1,"incarnation":%d}`, spec, Must(hooks.Webhook("crm").Get(Context(t)))(t).Incarnation)
	c.want(200, "{}", "webhooks/update", edit)
	c.want(409, "changed since", "webhooks/update", edit)
	c.until(status, `"cursor":2`)
	c.want(200, "{}", "webhooks/pause", crm+"}")
	c.until(status, `"state":"paused","fresh":true`)
	c.want(200, `"count":1`, "webhooks/retry-given-up", crm+"}")
	c.want(200, `{"count":1}`, "webhooks/replay", crm+`,"from":2}`)
	c.until(status, `"replays":2`)
	c.want(200, "{}", "webhooks/cancel-replays", crm+"}")
	c.want(200, "{}", "webhooks/seek", crm+`,"to":"2020-01-01T00:00:00\u002B01:00"}`) // as .NET writes a plus
	c.want(200, "{}", "webhooks/seek", crm+`,"to":"2"}`)
	c.until(status, `"cursor":1,"lag":1,"replays":0`)
	c.want(200, "{}", "webhooks/seek", crm+`,"to":"oldest"}`)
	c.want(200, "{}", "webhooks/seek", crm+`,"to":2}`)
	c.until(status, `"cursor":1,"lag":1,"replays":0`)
	c.want(200, "whsec_", "webhooks/rotate", crm+"}")
	c.want(200, "{}", "webhooks/resume", crm+"}")

	c.want(200, `"data_base64":"/w=="`, "events/list?topic=t&after=1", "")
	c.want(200, "{}", "topics/put", `{"name":"t","max_events":9}`)
	c.want(200, `"max_events":9`, "topics/list", "")
	c.want(200, `"first":1,"last":2`, "topics/list", "")
	c.want(409, "in use", "topics/delete", `{"name":"t"}`)
	c.want(200, "{}", "webhooks/delete", crm+"}")
	c.want(200, "{}", "topics/delete", `{"name":"t"}`)
	c.want(200, "[]", "leaders", "")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	var asked admin.Action
	c := running(t, st, admin.Config{Writes: true, Hosts: []string{"Ops.example"}, Authorize: func(r *http.Request, action admin.Action) error {
		if asked = action; action.Write && r.Header.Get("Role") == "viewer" {
			return errors.New("viewers may not write")
		}
		return nil
	}})
	history := etcd.Record()
	const pause, body = "/api/queues/pause", `{"name":"q","new":true}`
	with := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}

	require.Equal(t, 403, client{t, Must(admin.New(st, admin.Config{}))(t)}.do(pause, body).Code, "read-only by default")
	require.Contains(t, c.do(pause, body, with("Role", "viewer")).Body.String(), "viewers may not")
	require.Equal(t, []any{"queues/pause", true}, []any{asked.Name, asked.Write})
	require.Equal(t, 403, c.do(pause, body, with("Origin", "https://evil.example")).Code)
	require.Equal(t, 403, c.do(pause, body, with("Origin", "http://localhost:9999")).Code)
	require.Equal(t, 403, c.do(pause, body, with("Sec-Fetch-Site", "same-site")).Code)
	for host, want := range map[string]int{
		"evil.example": 403, "localhost.evil.example": 403, "": 403, "192.0.2.8": 403,
		"ops.EXAMPLE:443": 200, "127.0.0.1:1": 200, "[::1]:1": 200, "192.0.2.7:80": 200,
	} {
		require.Equal(t, want, c.do("/", "", func(r *http.Request) {
			*r = *r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7)}))
			r.Host = host
		}).Code, host)
	}
	require.Equal(t, "dashboard", asked.Name)

	c.want(405, "POST", "queues/pause?name=q", "")
	c.want(405, "GET", "queues/list", body)
	c.want(404, "no such route", "queues/explode", body)
	c.want(413, "too large", "queues/pause", `{"name":"`+strings.Repeat("q", 1<<20)+`"}`)
	c.want(400, `unknown key \"nme\"; did you mean \"name\"?`, "queues/delete", `{"nme":"q"}`)
	c.want(400, "name is empty", "queues/delete", "{}")
	c.want(400, "after top-level value", "queues/pause", body+"{}")
	c.want(400, "with a unit", "jobs/enqueue", `{"kind":"k","in":"5"}`)
	c.want(400, "timeout must be a string: a duration with a unit", "jobs/enqueue", `{"kind":"k","timeout":5}`)
	c.want(400, "expires must be a string: a duration such as", "jobs/enqueue", `{"kind":"k","expires":600}`)
	c.want(400, `"error":"weight: it is 0`, "tenants/put", `{"name":"t","weight":0}`)
	c.want(400, "with states, labels, tenant", "jobs/purge", `{"queue":"q"}`)
	c.want(400, "limit: it must be at least 1", "jobs/list?limit=0", "")
	c.want(400, "the query", "jobs/list?search=100%", "")
	c.want(400, "UTF-8", "jobs/enqueue", "{\"kind\":\"k\",\"id\":\"caf\xe9\"}")
	c.want(400, "must be one of", "jobs/list?state=done", "")
	for _, change := range history("/tenure/") {
		require.Regexp(t, "^/tenure/(audit|lanes)/", string(change.Kv.GetKey()))
	}

	require.Equal(t, 200, c.do(pause, body, with("Origin", "http://localhost:8080")).Code)
	client{t, Must(admin.New(st, admin.Config{}))(t)}.want(503, "Run is called", "overview", "")
	_, err := admin.New(st, admin.Config{Hosts: []string{"ops.example:443"}})
	require.ErrorContains(t, err, "without a port")
	_, err = admin.New(nil, admin.Config{})
	require.ErrorContains(t, err, "the store is nil")
}

func TestMountsUnderAnyPath(t *testing.T) {
	t.Parallel()
	h := running(t, Start(t).Store("a"), admin.Config{})
	for _, prefix := range []string{"/ops/tenure", "/ops/tenure/"} {
		c := client{t, http.StripPrefix(prefix, h)}
		page := c.do("/ops/tenure/", "")
		require.Contains(t, page.Body.String(), `src="app.js"`)
		require.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'self'")
		require.Equal(t, "text/javascript; charset=utf-8", c.do("/ops/tenure/app.js", "").Header().Get("Content-Type"))
		require.Contains(t, c.do("/ops/tenure/api/about", "").Body.String(), `"writes":false`)
		require.Equal(t, 404, c.do("/ops/tenure/../admin.go", "").Code)
	}
	require.Equal(t, "./tenure/", client{t, http.StripPrefix("/ops/tenure", h)}.do("/ops/tenure", "").Header().Get("Location"))
}

func TestOpenPagesDoNotRescanTheJobs(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	var keysRead atomic.Int64
	counting := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := next(ctx, method, req, reply, cc, opts...)
		if txn, ok := reply.(*pb.TxnResponse); ok {
			for _, r := range txn.GetResponses() {
				keysRead.Add(r.GetResponseRange().GetCount())
			}
		}
		return err
	})
	jobs := Must(scheduler.New(etcd.Store("a"), scheduler.Config{}))(t)
	receipts := Must(jobs.EnqueueMany(Context(t), slices.Repeat([]scheduler.Job{{Kind: "k"}}, 3000)))(t)
	require.NoError(t, receipts[0].Cancel(Context(t)))
	c := running(t, Open(t, Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{counting}}), store.Config{}), admin.Config{})
	require.GreaterOrEqual(t, keysRead.Swap(0), int64(3000))

	for range 5 {
		c.want(200, `"ready":2999`, "overview", "")
		c.want(200, receipts[2999].ID, "jobs/list", "")
		c.want(200, receipts[0].ID, "jobs/list?state=cancelled", "")
	}
	require.Less(t, keysRead.Load(), int64(1500))
}

func TestLargePageEndsEarly(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	hooks := Must(webhook.New(st, webhook.Config{}))(t)
	Run(t, hooks.Run)
	Must(hooks.PublishMany(Context(t), slices.Repeat([]webhook.Event{{Topic: "t", Type: "x", Payload: make([]byte, 500<<10)}}, 12)))(t)
	c := running(t, st, admin.Config{})
	c.until("/api/topics/list", `"last":12`)
	require.Less(t, len(c.want(200, `"more":true`, "events/list?topic=t", "")), 5<<20)
}

func TestWriteOfUnknownOutcomeGivesItsID(t *testing.T) {
	t.Parallel()
	st, link := Start(t).Faulty(store.Config{Timeout: 3 * time.Second})
	c := client{t, Must(admin.New(st, admin.Config{Writes: true}))(t)}
	c.want(200, "stored", "events/publish", `{"topic":"t","type":"x"}`)
	link.Freeze()
	c.want(503, `"code":"unknown_outcome","unknown":{"id":"`, "events/publish", `{"topic":"t","type":"x"}`)
}
