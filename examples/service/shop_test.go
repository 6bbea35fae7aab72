package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook/receive"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A client calls the shop at a URL.
type client struct {
	t   *testing.T
	url string
}

func (c client) call(user, method, path, body string, want int) string {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	ok(c.t, err)
	req.SetBasicAuth(user, "pw")
	resp, err := http.DefaultClient.Do(req)
	ok(c.t, err)
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	ok(c.t, err)
	if resp.StatusCode != want {
		c.t.Fatalf("%s %s %s as %s: %d %s, want %d", method, path, body, user, resp.StatusCode, got, want)
	}
	return strings.TrimSpace(string(got))
}

type fixture struct {
	*shop
	client
	ctx context.Context
}

func start(t *testing.T, clock scheduler.Clock) fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	etcd, err := embedded.Start(ctx, embedded.Config{})
	ok(t, err)
	t.Cleanup(func() { ok(t, etcd.Close()) })
	s, err := openShop(ctx, config{
		endpoints: []string{etcd.Endpoint()},
		customers: logins{"alice:pw", "al:pw"},
		admins:    logins{"root:pw"},
		host:      "localhost",
		clock:     clock,
		allowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
	})
	ok(t, err)
	t.Cleanup(func() { ok(t, s.node.Close()) })
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	ok(t, err)
	done := make(chan error)
	go func() { done <- s.serve(ctx, ln) }()
	t.Cleanup(func() { ok(t, <-done) })
	return fixture{s, client{t, "http://" + ln.Addr().String()}, ctx}
}

func await[T any](f fixture, ch <-chan T) (v T) {
	f.t.Helper()
	select {
	case v = <-ch:
	case <-f.ctx.Done():
		f.t.Fatal("timed out")
	}
	return v
}

func TestOrder(t *testing.T) {
	f := start(t, nil)
	f.call("alice", "POST", "/orders", `{"id":"o-1","cents":250}`, 202)
	f.call("alice", "POST", "/orders", `{"id":"o-1","cents":999}`, 409)
	f.call("alice", "POST", "/orders", `{"cents":1}`, 400)
	f.call("alice", "POST", "/orders", `{"cents":1,"id":"`+strings.Repeat("x", 255)+`"}`, 400)

	job := schedulertest.RequireEnqueued(t, f.jobs, confirmOrder, nil) // exactly one
	job, err := f.jobs.Queue(job.Queue).Job(job.ID).Wait(f.ctx)
	if err != nil || job.State != scheduler.Succeeded {
		t.Fatal(job.State, err)
	}
	if got := f.call("alice", "GET", "/orders/o-1", "", 200); got != `{"id":"o-1","cents":250,"confirmed":true}` {
		t.Error(got)
	}
	f.call("al", "GET", "/orders/o-1", "", 404)
	f.call("nobody", "GET", "/orders/o-1", "", 401)
}

type portalAnswer struct {
	Token, Secret, Product string
	Endpoints              []struct{ Label string }
}

// portal does what the portal's page does.
func (f fixture) portal(token, route, body string) (answer portalAnswer) {
	req, err := http.NewRequestWithContext(f.ctx, http.MethodPost, f.url+"/portal/api/"+route, strings.NewReader(body))
	ok(f.t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	ok(f.t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		f.t.Fatal(route, resp.Status)
	}
	ok(f.t, json.NewDecoder(resp.Body).Decode(&answer))
	return answer
}

func (f fixture) enterPortal(user string) (token string) {
	req, err := http.NewRequestWithContext(f.ctx, http.MethodGet, f.url+"/webhooks", nil)
	ok(f.t, err)
	req.SetBasicAuth(user, "pw")
	resp, err := http.DefaultClient.Do(req)
	ok(f.t, err)
	defer resp.Body.Close()
	return f.portal(strings.TrimPrefix(resp.Request.URL.Fragment, "link="), "enter", "{}").Token
}

// subscribe adds a webhook for user, and returns the deliveries whose signature holds.
func (f fixture) subscribe(user string) <-chan receive.Delivery {
	receiver, err := receive.New(receive.Config{})
	ok(f.t, err)
	server := httptest.NewServer(receiver)
	f.t.Cleanup(server.Close)
	token := f.enterPortal(user)
	f.portal(token, "create", `{"name":"erp","url":"`+server.URL+`/in"}`)
	hook := f.portal(token, "secret", `{"name":"erp"}`)
	got := make(chan receive.Delivery, 8)
	ok(f.t, receiver.Add(receive.Route{Path: "/in", Secrets: []string{hook.Secret},
		Handle: func(_ context.Context, d receive.Delivery) error { got <- d; return nil }}))
	return got
}

func TestDelivery(t *testing.T) {
	f := start(t, nil)
	alice, al := f.subscribe("alice"), f.subscribe("al")
	f.call("alice", "POST", "/orders", `{"id":"o-1","cents":1}`, 202)
	if d := await(f, alice); d.Type != "order.confirmed" || string(d.Payload) != `{"id":"o-1","cents":1,"confirmed":true}` {
		t.Errorf("alice got %s %s", d.Type, d.Payload)
	}
	// Deliveries keep their order, so alice's event would have come first.
	f.call("al", "POST", "/orders", `{"id":"o-2","cents":2}`, 202)
	if d := await(f, al); !strings.Contains(string(d.Payload), "o-2") {
		t.Errorf("al got %s", d.Payload)
	}
}

func TestWebhooksAreOwn(t *testing.T) {
	f := start(t, nil)
	f.subscribe("alice")
	for user, want := range map[string]int{"alice": 1, "al": 0} {
		if home := f.portal(f.enterPortal(user), "home", "{}"); len(home.Endpoints) != want || home.Product != "Corner Shop" {
			t.Error(user, home)
		}
	}
	f.call("nobody", "GET", "/webhooks", "", 401)
}

func TestNightlyReport(t *testing.T) {
	clock := schedulertest.NewClock(time.Date(2030, 7, 1, 0, 29, 0, 0, time.UTC)) // 02:29 in Berlin
	f := start(t, clock)
	f.call("alice", "POST", "/orders", `{"id":"o-1","cents":250}`, 202)
	f.call("al", "POST", "/orders", `{"id":"o-1","cents":50}`, 202)

	for tick := clock.Now().Add(time.Minute); tick.Day() <= 3; tick = tick.AddDate(0, 0, 1) {
		clock.Advance(tick.Sub(clock.Now()))
		_, err := f.jobs.Queue("").Schedule(nightly.Name).WaitTick(f.ctx, tick)
		ok(t, err)
		report, err := f.reports.Get(f.ctx, tick.Format(time.RFC3339))
		if err != nil || report.Value != (Report{Orders: 2, Cents: 300}) {
			t.Error(tick, report.Value, err)
		}
	}
}

func TestDashboard(t *testing.T) {
	f := start(t, nil)
	for _, user := range []string{"nobody", "alice"} {
		f.call(user, "GET", "/admin/", "", 401)
		f.call(user, "GET", "/admin/api/queues/list", "", 401)
	}
	if page := f.call("root", "GET", "/admin/", "", 200); !strings.Contains(page, "<html") {
		t.Error(page)
	}
	if queues := f.call("root", "GET", "/admin/api/queues/list", "", 200); !strings.Contains(queues, scheduler.DefaultQueue) {
		t.Error(queues)
	}
}
