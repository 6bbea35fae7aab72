package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// A house has two tenants. Whatever is globex's has that in its name, and all content has the word "hush".
type house struct {
	client
	etcd  *Etcd
	st    *store.Store
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry
}

const rootKey = "root's own"

func (c client) as(key string) client {
	return client{c.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+key)
		c.ServeHTTP(w, r)
	})}
}

func emptyHouse(t *testing.T) *house {
	h := &house{etcd: Start(t)}
	st := h.etcd.Store("a")
	h.st = st
	h.jobs = Must(scheduler.New(st, scheduler.Config{}))(t)
	h.hooks = Must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	handler := Must(admin.New(st, admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "root", Secret: rootKey}}, Webhooks: h.hooks}))(t)
	Run(t, handler.Run)
	h.client = client{t, handler}
	h.root().until("/api/overview", "job_samples")
	return h
}

func (h *house) root() client { return h.as(rootKey) }

// key takes the rest of a body of keys/create.
func (h *house) key(name, rest string) client {
	var issued api.IssuedKey
	require.NoError(h.t, json.Unmarshal([]byte(h.root().want(200, "tnr_", "keys/create", `{"name":"`+name+`",`+rest+"}")), &issued))
	return h.as(issued.Token)
}

// fullHouse gives each tenant one of everything, named for the tenant, both in the queue "shared" and in a queue of its own. Nothing runs when it returns.
func fullHouse(t *testing.T) *house {
	h, ctx := emptyHouse(t), Context(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "hush", http.StatusBadGateway) }))
	t.Cleanup(receiver.Close)
	fails, flow := scheduler.NewKind[string]("fails"), workflow.New[string, string]("flow")
	require.NoError(t, errors.Join(
		scheduler.Handle(h.jobs, fails, func(ctx context.Context, job *scheduler.Attempt, _ string) error {
			return errors.Join(scheduler.SaveProgress(ctx, job, "hush"), scheduler.Permanent(errors.New("hush")))
		}),
		workflow.Handle(h.jobs, flow, func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
			_, _ = workflow.Do(ctx, run, "first", func(context.Context, *workflow.Step) (string, error) { return "hush", nil })
			return workflow.NewSignal[string]("never").Receive(ctx, run, "wait", time.Hour)
		})))
	stopJobs, stopHooks := Run(t, h.jobs.Run), Run(t, h.hooks.Run)

	for _, tenant := range []string{"acme", "globex"} {
		for _, queue := range []string{"shared", tenant} {
			o := scheduler.Options{Queue: queue, Tenant: tenant}
			Must(Must(h.jobs.Enqueue(ctx, fails.Job("hush").With(o).With(scheduler.Options{ID: tenant, Batch: tenant})))(t).Wait(ctx))(t)
			run := Must(h.jobs.Enqueue(ctx, flow.Job("hush").With(o).With(scheduler.Options{ID: tenant + "-run", Key: "one"})))(t).JobRef
			if tenant == "acme" || queue != "shared" {
				Until(t, "the run waits", func() bool { return Must(run.Get(ctx))(t).State == scheduler.Waiting })
			}
			require.NoError(t, errors.Join(
				workflow.NewSignal[string]("unread").Send(ctx, run, "hush"),
				h.jobs.Queue(queue).Tenant(tenant).Configure(ctx, scheduler.TenantConfig{Weight: 2}),
				h.jobs.Queue(queue).Calendar(tenant).Put(ctx, scheduler.Calendar{Dates: []string{"2099-01-01"}}),
				h.jobs.PutSchedule(ctx, scheduler.Schedule{Name: tenant, Cron: "@yearly", Job: fails.Job("hush").With(o)})))
		}
		require.NoError(t, h.hooks.Topic(tenant).Configure(ctx, webhook.TopicConfig{Tenant: tenant}))
		Must(h.hooks.Create(ctx, webhook.Spec{Name: tenant, Topic: tenant, URL: receiver.URL, MaxAttempts: 1}))(t)
		Must(h.hooks.Publish(ctx, webhook.Event{Topic: tenant, Type: "x", ID: tenant, Payload: []byte(`"hush"`)}))(t)
		for _, path := range []string{"webhooks/given-up", "webhooks/log", "webhooks/get"} {
			h.root().until("/api/"+path+"?name="+tenant, "hush")
		}
	}
	h.root().until("/api/overview", "hush")
	require.NoError(t, errors.Join(stopJobs(), stopHooks()))
	return h
}

func endpoints() []service.Endpoint { return service.New(service.Config{}).Endpoints() }

// try calls an operation with whichever of some values it takes.
func (c client) try(e service.Endpoint, values map[string]string) *httptest.ResponseRecorder {
	request := reflect.New(e.In)
	query := url.Values{}
	for _, f := range field.In(request.Elem()) {
		if value := values[f.Key]; value != "" && f.Set(value) == nil {
			query.Set(f.Name, value)
		}
	}
	if e.Write {
		return c.do("/api/"+e.Name, string(Must(json.Marshal(request.Interface()))(c.t)))
	}
	return c.do("/api/"+e.Name+"?"+query.Encode(), "")
}

// about is values that name the things of a tenant in a queue.
func about(e service.Endpoint, tenant, queue string) map[string]string {
	values := map[string]string{
		"queue": queue, "name": tenant, "id": tenant, "topic": tenant, "webhook": tenant, "search": tenant, "kind": "fails", "type": "x", "signal": "s", "question": "q", "request_id": "r", "step": "s",
		"timeout": "1ms", "cron": "@daily", "url": "https://example.com/", "from": "1", "to": "1", "force": "true",
	}
	if strings.HasPrefix(e.Name, "workflows/") {
		values["id"], values["kind"] = tenant+"-run", "flow"
	}
	if strings.HasPrefix(e.Name, "queues/") {
		values["name"] = queue
	}
	if e.In == reflect.TypeFor[api.Purge]() {
		values["states"] = "failed"
	}
	return values
}

func TestEveryOperationWithEveryRole(t *testing.T) {
	t.Parallel()
	const (
		produces  = `(jobs/enqueue|events/publish)(-many)?|workflows/(start|signal|ask)|jobs/(finish|tail|tail-token)|batches/(open|close)`
		steers    = `.*/(cancel|retry)(-all)?|.*/(pause|resume)|actions/stop|jobs/(finish|tail-token)|schedules/(trigger|backfill)|events/resend|webhooks/(skip|seek|replay|retry-given-up|cancel-replays|test)`
		sensitive = `export|audit/list|webhooks/log|jobs/(logs|tail)`
	)
	is := func(pattern string, e service.Endpoint) bool {
		return regexp.MustCompile("^(" + pattern + ")$").MatchString(e.Name)
	}
	reads := func(e service.Endpoint) bool { return !e.Write && e.Name != "keys/list" }
	may := map[string]func(service.Endpoint) bool{
		"viewer": func(e service.Endpoint) bool { return reads(e) && !is(sensitive, e) },
		"producer": func(e service.Endpoint) bool {
			return is(`about|(jobs|workflows|batches)/(get|wait)|(jobs|workflows)/list|workflows/(step|state|answer)|`+produces, e)
		},
		"worker":   func(e service.Endpoint) bool { return is("about|jobs/finish", e) },
		"operator": func(e service.Endpoint) bool { return reads(e) || is(steers, e) },
		"admin":    func(service.Endpoint) bool { return true },
		"customer": func(e service.Endpoint) bool {
			return is(`about|webhooks/.*|events/(list|get|fates|resend)|topics/(list|get)|portal/(settings|link)`, e) && e.Name != "webhooks/reseal"
		},
	}

	h := emptyHouse(t)
	for role, allowed := range may {
		rest := `"role":"` + role + `"`
		if role == "customer" {
			rest += `,"tenant":"acme"`
		}
		c := h.key(role, rest)
		for _, e := range endpoints() {
			require.NotEmpty(t, service.Roles(e.Route), "%s has no rule", e.Name)
			body := c.try(e, map[string]string{"timeout": "1ms"}).Body.String()
			require.Equal(t, allowed(e), !strings.Contains(body, "which may not use"), "%s, %s: %s", role, e.Name, body)
		}
	}
	for _, e := range endpoints() {
		require.Equal(t, 401, h.try(e, nil).Code, e.Name)
		require.Equal(t, 401, h.as("tnr_61646d696e_GUESS").try(e, nil).Code, e.Name)
	}
}

func TestAViewerIsShownNoContent(t *testing.T) {
	t.Parallel()
	h := fullHouse(t)
	viewer := h.key("v", `"role":"viewer"`)
	withContent := 0
	for _, e := range endpoints() {
		for _, whole := range []string{"", "true"} {
			values := about(e, "acme", "shared")
			values["whole"] = whole
			if !e.Write {
				require.NotContains(t, viewer.try(e, values).Body.String(), "hush", e.Name)
				withContent += min(strings.Count(h.root().try(e, values).Body.String(), "hush"), 1)
			}
		}
	}
	require.Greater(t, withContent, 30, "an admin is shown it")
}

func TestNoOperationReachesOutsideAScope(t *testing.T) {
	t.Parallel()
	for scope, queue := range map[string]string{
		`"role":"admin","tenant":"acme"`:    "shared",
		`"role":"customer","tenant":"acme"`: "shared",
		`"role":"admin","queues":["acme"]`:  "globex",
		`"role":"admin","topics":["acme"]`:  "globex",
		`"role":"admin","credentials":["c"],"queues":["acme"],"topics":["acme"],"tenant":"acme"`: "globex",
	} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			walkScope(t, scope, queue)
		})
	}
}

func walkScope(t *testing.T, scope, queue string) {
	h := fullHouse(t)
	c := h.key("k", scope)
	stored := func() (all []string) {
		for _, kv := range Must(h.etcd.Client().Get(Context(t), "/", clientv3.WithPrefix()))(t).Kvs {
			if key := string(kv.GetKey()); strings.Contains(key, "globex") && !strings.Contains(key, "acme") && !strings.Contains(key, "/acted/") {
				all = append(all, key+" "+string(kv.GetValue()))
			}
		}
		return all
	}
	before := stored()
	require.Greater(t, len(before), 20)

	// What it is shown when it names nothing, or its own.
	for _, e := range endpoints() {
		for _, values := range []map[string]string{{"timeout": "1ms"}, {"queue": queue, "timeout": "1ms"}, {"search": "lobe"}, about(e, "acme", "acme"), about(e, "acme", queue)} {
			if !e.Write {
				body := strings.ReplaceAll(c.try(e, values).Body.String(), `queue \"globex\" is outside`, "")
				require.NotContains(t, body, "globex", "%s, %s", scope, e.Name)
			}
		}
	}

	// Another's thing gives the same answer as one that does not exist.
	for _, e := range endpoints() {
		if !e.Write {
			absent := c.try(e, about(e, "nobody", strings.Replace(queue, "globex", "nobody", 1))).Body.String()
			if e.Name != "overview" && !strings.HasSuffix(e.Name, "/preview") {
				require.Equal(t, strings.ReplaceAll(absent, "nobody", "globex"), strings.ReplaceAll(c.try(e, about(e, "globex", queue)).Body.String(), "nobody", "globex"), "%s, %s", scope, e.Name)
			}
		}
	}
	for _, e := range endpoints() {
		for _, search := range []string{"", "globex"} {
			values := about(e, "globex", queue)
			values["search"] = search
			if e.Write {
				require.NotContains(t, c.try(e, values).Body.String(), "hush", "%s, %s", scope, e.Name)
				require.Equal(t, before, stored(), "%s, %s", scope, e.Name)
			}
		}
	}
}

func TestAScopeHoldsInWhatARequestCauses(t *testing.T) {
	t.Parallel()
	h := fullHouse(t)
	c := h.key("k", `"role":"admin","queues":["acme"],"topics":["acme"],"credentials":["ours"]`)
	const job = `{"queue":"acme","kind":`
	for path, body := range map[string]string{
		"jobs/enqueue":        job + `"k","on_failure":` + job + `"k","on_cancel":{"kind":"k"}}}`,
		"jobs/enqueue-many":   `{"jobs":[` + job + `"k"},{"kind":"k","queue":"globex"}]}`,
		"workflows/start":     job + `"publish","args":{"topic":"acme","TOPIC":"globex","type":"x"}}`,
		"batches/close":       `{"queue":"acme","name":"b","then":{"kind":"publish"},"args":{"topic":"globex","type":"x"}}`,
		"schedules/put":       job + `"tenure.http","name":"s","cron":"@daily","args":{"url":"https://example.com/","credential":"theirs"}}`,
		"schedules/create":    job + `"k","name":"s","cron":"@daily","on_failure":{"kind":"k","queue":"globex"}}`,
		"webhooks/create":     `{"name":"w","topic":"acme","url":"https://example.com/","alert_topic":"globex"}`,
		"events/publish-many": `{"events":[{"topic":"acme","type":"x"},{"topic":"globex","type":"x"}]}`,
	} {
		c.want(403, "is outside the scope", path, body)
	}
	c.want(200, "stored", "jobs/enqueue", job+`"tenure.http","args":{"url":"https://example.com/","credential":"ours"}}`)
	c.want(200, "stored", "jobs/enqueue", job+`"publish","args":{"topic":"acme","type":"x"}}`)
	c.want(403, "has a scope", "keys/create", `{"name":"wider","role":"admin"}`)

	// A kind's own queue counts as much as one that is named.
	theirs := scheduler.NewKind[int]("theirs").With(scheduler.Options{Queue: "globex"})
	require.NoError(t, scheduler.Handle(h.jobs, theirs, func(context.Context, *scheduler.Attempt, int) error { return nil }))
	Run(t, h.jobs.Run)
	Until(t, "its defaults are stored", func() bool { return Must(h.jobs.Defaults(Context(t), "theirs"))(t).Queue != "" })
	h.key("d", `"role":"producer","queues":["default"]`).want(403, `queue \"globex\" is outside`, "jobs/enqueue", `{"kind":"theirs"}`)
}

func TestTenantsKeysShareNoNames(t *testing.T) {
	t.Parallel()
	h := fullHouse(t)
	for _, tenant := range []string{"acme", "globex"} {
		c := h.key(tenant, `"role":"producer","tenant":"`+tenant+`"`)
		job := `{"kind":"k","id":"order-1","batch":"b","concurrency_key":"lock","args":"` + tenant + `","on_failure":{"kind":"k","id":"alert"}}`
		c.want(200, `{"id":"`+tenant+`/order-1","outcome":"stored"}`, "jobs/enqueue", job)
		c.want(200, "duplicate", "jobs/enqueue", job)
		for _, id := range []string{"order-1", tenant + "/order-1"} {
			c.want(200, strings.ReplaceAll(`"args":"T","tenant":"T","concurrency_key":"T/lock","on_failure":{"queue":"default","kind":"k","tenant":"T","id":"T/alert"},"batch":"T/b"`, "T", tenant), "jobs/get?id="+id, "")
		}
		c.want(200, `"total":1`, "batches/get?name=b", "")
		c.want(200, `{"id":"`+tenant+`","outcome":"duplicate"}`, "jobs/enqueue", `{"queue":"shared","kind":"fails","id":"`+tenant+`"}`)
		c.want(403, "outside the scope", "jobs/enqueue", `{"kind":"k","tenant":"other"}`)

		customer := h.key(tenant+"'s customer", `"role":"customer","tenant":"`+tenant+`"`)
		customer.want(200, `"name":"`+tenant+`/crm"`, "webhooks/create", `{"name":"crm","topic":"`+tenant+`","url":"https://example.com/"}`)
		customer.want(200, `"topic":"`+tenant, "webhooks/get?name=crm", "")
		customer.want(200, "{}", "webhooks/pause", `{"name":"`+tenant+`"}`)
		customer.want(200, "hush", "events/get?id="+tenant, "")
	}
	operator := h.key("o", `"role":"operator","tenant":"acme"`)
	operator.want(200, `"id":"acme"`, "jobs/list?queue=shared&batch=acme", "")
	operator.want(200, `"id":"acme/order-1"`, "jobs/list?batch=b", "")
	h.root().want(200, "stored", "jobs/enqueue", `{"kind":"k","tenant":"acme","id":"acme/order-2"}`)
	operator.want(200, `{"items":[{"id":"acme/order-2"`, "jobs/list?whole=true&after=order-1", "")
	operator.want(400, "say which jobs", "jobs/cancel-all", `{}`)
	operator.want(200, `"count":1`, "jobs/cancel-all", `{"ids":["order-1","globex/order-1"]}`)
	h.root().want(200, `"state":"ready"`, "jobs/get?id=globex/order-1", "")
}

func TestAKeyIsStoredAsAHashAndItsRevokingEndsItsWaitsOnEveryNode(t *testing.T) {
	t.Parallel()
	h := emptyHouse(t)
	var issued api.IssuedKey
	require.NoError(t, json.Unmarshal([]byte(h.root().want(200, "key", "keys/create", `{"name":"k","role":"producer","max_waits":1}`)), &issued))
	for _, key := range h.etcd.Keys("/") {
		require.NotContains(t, h.etcd.Value(key), issued.Token[len(issued.Token)-20:])
	}
	h.root().want(409, "exists", "keys/create", `{"name":"k","role":"admin"}`)
	h.root().want(400, "the length of queues", "keys/create", `{"name":"l","role":"admin","queues":[]}`)
	h.root().want(400, "needs a tenant", "keys/create", `{"name":"l","role":"customer"}`)

	c := client{t, Must(admin.New(h.etcd.Store("b"), admin.Config{Writes: true, Keys: true}))(t)}.as(issued.Token)
	c.want(200, "stored", "jobs/enqueue", `{"kind":"k","id":"j"}`)
	answers := make(chan *httptest.ResponseRecorder, 2)
	for range 2 {
		go func() { answers <- c.do("/api/jobs/wait?id=j&timeout=50s", "") }()
	}
	busy := Receive(t, answers)
	require.Equal(t, 429, busy.Code)
	require.Equal(t, "1", busy.Header().Get("Retry-After"))
	h.root().want(200, "{}", "keys/revoke", `{"name":"k"}`)
	require.Equal(t, 401, Receive(t, answers).Code)
	c.want(401, "revoked", "about", "")

	h.key("brief", `"role":"viewer","expires":"1s"`).until("/api/about", "has expired")
}

func TestOneKeysFloodIsRefusedAndItsEntriesAreBounded(t *testing.T) {
	t.Parallel()
	h := emptyHouse(t)
	slow, other := h.key("slow", `"role":"viewer","rate":0.001`), h.key("other", `"role":"viewer"`)
	slow.want(200, "slow", "about", "")
	for range 1000 {
		slow.want(429, `"code":"busy"`, "about", "")
	}
	other.want(200, "other", "about", "")
	require.Less(t, len(h.etcd.Keys("/audit/")), 500)
	Until(t, "an entry counts the others", func() bool {
		slow.do("/api/about", "")
		return strings.Contains(h.root().do("/api/audit/list?actor=slow&outcome=refused", "").Body.String(), `"unrecorded":`)
	})
}

func TestAChangeAndItsEntryCommitTogether(t *testing.T) {
	t.Parallel()
	h := fullHouse(t)
	ann := h.key("ann", `"role":"admin"`)
	changed := 0
	order := slices.SortedStableFunc(slices.Values(endpoints()), func(a, b service.Endpoint) int {
		isLast := func(e service.Endpoint) int { return strings.Count(e.Name, "delete") + strings.Count(e.Name, "purge") }
		return isLast(a) - isLast(b)
	})
	for _, e := range order {
		if !e.Write || e.Name == "recover-space" || e.Name == "webhooks/test" {
			continue
		}
		values := about(e, "acme", "acme")
		values["secret"], values["headers"], values["args"], values["url"], values["role"] = "whsec_"+strings.Repeat("hush", 8), "X: hush", `"hush"`, "https://example.com/hush?hush", "viewer"
		history := h.etcd.Record()
		ann.try(e, values)
		var entry, change int64
		for _, event := range slices.Backward(history("/tenure/")) {
			switch key := string(event.Kv.GetKey()); {
			case strings.Contains(key, "/audit/"):
				entry = event.Kv.GetModRevision()
				require.NotContains(t, string(event.Kv.GetValue()), "hush", e.Name)
			case !strings.Contains(key, "/lanes/") && !strings.Contains(key, "/actions/"): // a long action records its end after it has answered
				change = event.Kv.GetModRevision()
			}
		}
		switch isOrdinary := regexp.MustCompile(`enqueue|publish|/start|/finish|read-file|batches/(open|close)`).MatchString(e.Name); {
		case isOrdinary:
			require.Zero(t, entry, e.Name)
		case change != 0 && e.Slow:
			require.True(t, entry != 0 && entry < change, e.Name)
		case change != 0:
			require.Equal(t, change, entry, e.Name)
			changed++
		default:
			require.NotZero(t, entry, e.Name)
		}
	}
	require.Greater(t, changed, 20)
}

func TestTheTrailSaysWhoDidWhat(t *testing.T) {
	t.Parallel()
	h := emptyHouse(t)
	ann, script := h.key("ann", `"role":"operator"`), h.key("script", `"role":"producer"`)
	const job = `{"kind":"k","id":"j"}`
	script.want(200, "stored", "jobs/enqueue", job)
	script.want(403, "may not use", "queues/pause", `{"name":"default"}`)
	ann.want(200, "{}", "jobs/cancel", `{"id":"j"}`)
	ann.want(409, "cancelled", "jobs/cancel", `{"id":"j","if_state":"ready"}`)
	ann.want(200, "{}", "queues/pause", `{"name":"default"}`)
	ann.want(200, `"count":1`, "jobs/retry-all", `{"states":["cancelled"]}`)

	trail := func(query string) (lines []string) {
		var page api.Page[api.AuditEntry]
		require.NoError(t, json.Unmarshal([]byte(ann.want(200, "items", "audit/list?"+query, "")), &page))
		for _, e := range page.Items {
			lines = append(lines, fmt.Sprint(e.Actor, " ", e.From, " ", e.Operation, " ", e.Record, " ", e.Outcome, " ", e.Count))
		}
		return lines
	}
	require.Equal(t, []string{
		"ann 192.0.2.1 jobs/retry-all  succeeded 1",
		"ann 192.0.2.1 queues/pause default succeeded 0",
		"ann 192.0.2.1 jobs/cancel j failed 0",
		"ann 192.0.2.1 jobs/cancel j succeeded 0",
	}, trail("actor=ann"))
	require.Equal(t, []string{"script 192.0.2.1 queues/pause default refused 0"}, trail("actor=script"))
	require.Len(t, trail("record=j&since=1h"), 2)
	require.Empty(t, trail("until=1h"))

	ann.want(200, `"last_act":{"operation":"jobs/cancel","actor":"ann"`, "jobs/get?id=j", "")
	ann.want(200, `"last_act":{"operation":"queues/pause","actor":"ann"`, "queues/list", "")
	h.root().want(200, "{}", "jobs/delete", `{"id":"j"}`)
	script.want(200, "stored", "jobs/enqueue", job)
	require.NotContains(t, ann.want(200, "ready", "jobs/get?id=j", ""), "last_act")
}

func TestAFullEtcdLetsAnAdminSignInAndDeleteAndGetsTheEntriesLater(t *testing.T) {
	t.Parallel()
	etcd, ctx := StartWith(t, embedded.Config{QuotaBytes: 4 << 20}), Context(t)
	st := etcd.Store("a")
	handler := Must(admin.New(st, admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "root", Secret: rootKey}}}))(t)
	Run(t, handler.Run)
	root := client{t, handler}.as(rootKey)
	root.want(200, "stored", "jobs/enqueue-many", `{"jobs":[{"kind":"k","id":"j"},{"kind":"k"}]}`)
	root.want(200, "tnr_", "keys/create", `{"name":"leaked","role":"admin"}`)
	for i := 0; st.CheckSpace(ctx) == nil; i++ {
		_, _ = etcd.Client().Put(ctx, fmt.Sprint("/ballast/", i), strings.Repeat("x", 200<<10))
	}

	cookie := root.do("/sign-in/key", "{}").Result().Cookies()[0]
	browser := client{t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.AddCookie(cookie)
		handler.ServeHTTP(w, r)
	})}
	browser.want(200, "{}", "jobs/delete", `{"id":"j"}`)
	browser.want(200, `"count":1`, "jobs/purge", `{"states":["ready"]}`)
	browser.want(200, "{}", "keys/revoke", `{"name":"leaked"}`)
	etcd.Delete("/ballast/")
	etcd.Reclaim()
	for _, operation := range []string{"sign-in", "jobs/delete", "jobs/purge", "keys/revoke"} {
		root.until("/api/audit/list?operation="+operation, `"outcome":"succeeded"`)
	}
}

func TestAHookSeesTheRequestAndSaysWhoAsks(t *testing.T) {
	t.Parallel()
	c := running(t, Start(t).Store("a"), admin.Config{Writes: true, Authorize: func(r *http.Request, action admin.Action) error {
		if pause, ok := action.Request.(*api.QueuePause); ok && pause.Name == "production" {
			return errors.New("not production")
		}
		action.As(api.Identity{Name: "ann", Role: api.Role(r.Header.Get("Role"))})
		return nil
	}})
	c.want(403, "not production", "queues/pause", `{"name":"production","new":true}`)
	c.want(200, "{}", "queues/pause", `{"name":"staging","new":true}`)
	c.want(200, `"actor":"ann"`, "audit/list?record=staging", "")
	for _, role := range []string{"viewer", "nonsense"} {
		require.Equal(t, 403, c.do("/api/queues/resume", `{"name":"staging"}`, func(r *http.Request) { r.Header.Set("Role", role) }).Code)
	}
}

func TestNoOtherKeyHandsATenantsThingsToAnother(t *testing.T) {
	t.Parallel()
	h := fullHouse(t)
	h.root().want(409, "delete the topic first", "topics/put", `{"name":"acme","tenant":"globex"}`)
	h.root().want(409, "delete the topic first", "topics/update", `{"name":"acme","was":{"tenant":"acme"}}`)
	h.root().want(200, "{}", "topics/put", `{"name":"acme","max_events":9}`)
	for _, tenant := range []string{"acme", "globex"} {
		h.root().want(200, "{}", "topics/put", `{"name":"empty","tenant":"`+tenant+`"}`)
	}
	ofTopic := h.key("t", `"role":"admin","topics":["empty"]`)
	ofTopic.want(403, "without a scope", "topics/put", `{"name":"empty","tenant":"acme"}`)
	ofTopic.want(403, "kept for a tenant", "webhooks/put", `{"name":"acme/crm","topic":"empty","url":"https://example.com/"}`)

	acme := h.key("a", `"role":"admin","tenant":"acme"`)
	for _, batch := range []string{"own", "mixed"} {
		acme.want(200, "stored", "jobs/enqueue", `{"kind":"k","batch":"`+batch+`"}`)
	}
	h.root().want(200, "stored", "jobs/enqueue", `{"kind":"k","tenant":"globex","batch":"acme/mixed"}`)
	acme.want(403, "outside the scope", "batches/cancel", `{"name":"mixed"}`)
	acme.want(200, "{}", "batches/cancel", `{"name":"own"}`)
}
