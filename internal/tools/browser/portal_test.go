package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
)

func TestACustomerManagesItsEndpointsInThePortal(t *testing.T) {
	const hostile = `<img src=/pwned>`
	var isUp atomic.Bool
	var delivered atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !isUp.Load() {
			http.Error(w, hostile, http.StatusInternalServerError)
			return
		}
		delivered.Add(1)
	}))
	t.Cleanup(receiver.Close)
	st, ctx := Start(t).Store("secret-node"), Context(t)
	hooks := Must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	Run(t, hooks.Run)
	handler := Must(admin.New(st, admin.Config{Writes: true, Webhooks: hooks}))(t)
	var visits atomic.Int64
	portal := httptest.NewServer(http.StripPrefix("/hooks", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/home" {
			visits.Add(1)
		}
		handler.Portal().ServeHTTP(w, r)
	})))
	t.Cleanup(portal.Close)
	link := func() string {
		return Must(handler.PortalLink(ctx, api.NewPortalLink{Tenant: "acme", Topic: "orders-acme"}))(t).URL
	}
	product := func() *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `<!doctype html><iframe src=%q onload="window.framed = true"></iframe>`, link())
		}))
		t.Cleanup(server.Close)
		return server
	}
	named, stranger := product(), product()
	require.NoError(t, hooks.Topic("orders-acme").Configure(ctx, webhook.TopicConfig{Tenant: "acme"}))
	require.NoError(t, handler.ConfigurePortal(ctx, api.PortalSpec{
		Product: "Corner Shop", Colour: "#ffcc00", URL: portal.URL + "/hooks/", Origins: []string{named.URL}, MaxEndpoints: 1,
		EventTypes: []api.EventType{{Type: "order.paid", Description: "An order is paid. " + hostile, Example: json.RawMessage(`{"cents":250}`)}, {Type: "order.sent"}},
	}))

	b := (&tab{t: t, clock: time.Now().Add(time.Hour)}).start(stranger.URL)
	Until(t, "the frame is done", func() bool { return b.eval("window.framed") == "true" })
	require.Zero(t, visits.Load())
	b.do(chromedp.Navigate(named.URL))
	Until(t, "the portal runs in the frame", func() bool { return visits.Load() > 0 })

	first := link()
	b.do(chromedp.Navigate(first))
	b.sees("Corner Shop", "You have none yet")
	require.Equal(t, "#endpoints Endpoints · Corner Shop", b.eval("location.hash + ' ' + document.title"))
	b.tabTo("Add an endpoint: Endpoints")
	b.do(chromedp.KeyEvent("\r"))
	b.fill("name", "erp", "url", "http://10.0.0.1/\r")
	b.sees("that address is not a public one")
	b.accessible("portal form")
	b.eval("document.querySelector('[value=\"order.paid\"]').click()")
	b.fill("url", receiver.URL+"\r")
	b.sees("Endpoint erp: added.", "Event types order.paid", "Deliveries")
	erp := hooks.Webhook("acme/erp")

	secret := func() string {
		b.sees("The secret of erp")
		defer b.idle()
		defer b.click("Close", "")
		require.Equal(t, Must(erp.Secret(ctx))(t).Secret, b.eval("document.querySelector('dialog input').value"))
		return b.eval("document.querySelector('dialog input').value")
	}
	b.click("Show secret", "")
	old := secret()
	b.click("Rotate secret", "")
	b.click("Rotate", "For a day")
	require.NotEqual(t, old, secret())
	b.sees("Old secret is valid until")
	b.click("Send a test", "")
	b.sees("the test failed: 500 " + hostile)
	b.click("Dismiss", "")

	info := Must(erp.Get(ctx))(t)
	info.MaxAttempts = 1
	require.NoError(t, hooks.Update(ctx, info))
	for _, id := range []string{"e1", "e2", "e3"} {
		Must(hooks.Publish(ctx, webhook.Event{Topic: "orders-acme", Type: "order.paid", ID: id, Payload: []byte(`{"cents":1}`)}))(t)
	}
	b.sees("Events that failed for good 3")
	b.click("Edit", "")
	b.eval("document.querySelector('[value=\"order.sent\"]').click()")
	b.click("Save", "")
	b.sees("order.paid, order.sent")
	require.Equal(t, 1, Must(erp.Get(ctx))(t).MaxAttempts, "what the portal does not show stays")

	check := func(look string) {
		for page, text := range map[string]string{"endpoints": "erp", "endpoint?name=erp": hostile, "event?id=e1": "cents", "catalogue": hostile} {
			b.visit(page, text)
			require.NotRegexp(t, `(?i)undefined|null|false|tenure|etcd|topic|tenant|acme|secret-node|cursor`, b.text("body"))
			require.Equal(t, "0", b.eval("document.querySelectorAll('img').length"))
			b.accessible("portal " + page + look)
			name, _, _ := strings.Cut(page, "?")
			b.shoot("portal-" + name + look)
		}
	}
	check("")
	b.eval("document.documentElement.dataset.theme = 'dark'")
	b.do(chromedp.EmulateViewport(390, 800))
	check("-dark-phone")
	b.do(chromedp.EmulateViewport(1280, 720))

	isUp.Store(true)
	b.visit("endpoint?name=erp")
	b.click("Send again", "e2")
	b.sees("Events that failed for good 2")
	b.click("Resend all that failed", "")
	b.sees("2 events will be sent again")
	Until(t, "all have arrived", func() bool { return delivered.Load() == 3 })

	b.visit("endpoints", "1 of at most 1")
	b.click("Add an endpoint", "")
	b.fill("name", "more", "url", receiver.URL+"\r")
	b.sees("as many endpoints as you can have")
	b.do(chromedp.Reload())
	b.sees("1 of at most 1")
	b.eval("location.href = %s", first)
	b.sees("This link has been used")
}
