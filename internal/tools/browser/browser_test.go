package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/internal/base/backoff"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	b := open(t, Start(t).Store("ui"), admin.Config{})
	b.sees("tenure jobs enqueue", "read-only")
	b.shoot("empty")
	b.visit("jobs", "This queue has no jobs")
	b.visit("schedules", "tenure schedules put")
	b.visit("webhooks", "tenure webhooks create")
	b.visit("runs", "tenure workflows start")
	b.visit("batches", "This queue has no batches")
	b.visit("tenants", "--tenant NAME")
	b.visit("topics", "tenure events publish")
	b.visit("nodes", "No process is running")
	b.visit("job?id=none", "not found")

	background := func() string { return b.eval("getComputedStyle(document.body).backgroundColor") }
	light := background()
	b.click("Theme", "")
	dark := background()
	require.NotEqual(t, light, dark)
	b.do(chromedp.Reload())
	Until(t, "the theme is remembered", func() bool { return background() == dark })
}

func TestAnOperatorFindsAndFixesWhatIsStuck(t *testing.T) {
	etcd := Start(t)
	s := openShop(t, etcd)
	b := open(t, etcd.Store("shop-ui"), admin.Config{Writes: true, Webhooks: s.hooks})
	b.sees("1 of its jobs failed for good", `no worker handles kind "export-pdf"`, "legacy-erp", "<h1>upstream connect error</h1>", "tenure webhooks skip warehouse")
	Until(t, "a line is drawn", func() bool {
		return strings.Contains(b.eval("document.querySelector('svg path').getAttribute('d')"), "L")
	})

	b.click("Pause", "payments")
	b.sees("payments paused")
	b.click("1", "payments")
	b.click("charge-1041", "")
	b.sees("Attempt 2 failed", "card declined", "12345678901234567890")
	b.click("Retry", "")
	b.sees("charge-1041ready")
	b.click("Cancel job", "")
	b.click("Back", "Cancel job charge-1041?")
	require.Equal(t, scheduler.Ready, Must(s.jobs.Queue("payments").Job("charge-1041").Get(Context(t)))(t).State)
	b.click("Delete", "")
	b.click("Delete", "cannot be undone")
	b.sees("Job charge-1041: deleted.", "No job matches these filters")

	// A refresh shows a new job, and leaves alone what is being typed.
	b.visit("jobs", "reminder-1043")
	b.enter("main input[type=search]", "oth")
	Must(s.jobs.Enqueue(Context(t), scheduler.Job{Kind: "other", Options: scheduler.Options{ID: "live"}}))(t)
	b.sees("live other ready")
	b.do(chromedp.KeyEvent("er\r"))
	b.lacks("reminder")
	require.Equal(t, "#jobs?search=other", b.eval("location.hash"))

	b.visit("schedules", "30 2 * * * At 02:30, Europe/Berlin active in ")
	b.click("Run now", "month-end")
	b.sees("Schedule month-end in reports: enqueued job")
	b.click("Pause", "month-end")
	b.sees("America/New_York paused")

	b.visit("webhook?name=warehouse", "failing", "upstream connect error")
	b.click("Skip event 1", "")
	b.click("Skip event 1", "Give up")
	b.sees("skipped")
	b.click("Send a test", "")
	b.sees("Webhook warehouse: the test failed: the receiver answered 503")
	b.visit("webhook?name=crm", "Cursor 1")
	b.click("Replay", "")
	b.click("Replay", "again?")
	Until(t, "it is sent again", func() bool { return strings.Count(b.text("main table"), "succeeded") == 2 })
	b.visit("nodes", "shop-0", "shop-2", "webhook crm", "build-report, charge-card, fulfil-order, send-invoice")

	// With nothing running, no status follows an edit.
	for _, stop := range s.stops {
		require.NoError(t, stop())
	}
	b.visit("webhooks", "legacy-erp")
	b.click("Resume", "legacy-erp")
	b.sees("leaderlessstale")
	b.visit("schedules")
	b.click("Resume", "month-end")
	b.sees("activestale")
}

func TestStoredTextIsShownAsText(t *testing.T) {
	const hostile = `<img src=/pwned onerror="fetch('/pwned')">#?&=/../`
	st, ctx := Start(t).Store(hostile), Context(t)
	jobs, hooks := Must(scheduler.New(st, scheduler.Config{}))(t), Must(webhook.New(st, webhook.Config{}))(t)
	kind := scheduler.NewKind[string](hostile).With(scheduler.Options{Queue: hostile})
	require.NoError(t, scheduler.Handle(jobs, kind, func(context.Context, *scheduler.Attempt, string) error {
		return scheduler.Permanent(fmt.Errorf("error %s", hostile))
	}))
	Run(t, jobs.Run)
	Must(jobs.Enqueue(ctx, kind.Job(hostile).With(scheduler.Options{ID: hostile})))(t)
	require.NoError(t, jobs.PutSchedule(ctx, scheduler.Schedule{Name: hostile, Cron: "@yearly", Job: kind.Job("")}))
	Must(hooks.Create(ctx, webhook.Spec{Name: hostile, Topic: hostile, URL: "http://127.0.0.1:1/"}))(t)
	Must(hooks.Publish(ctx, webhook.Event{Topic: hostile, Type: "t", OrderingKey: "k", ID: "e", Payload: Must(json.Marshal(hostile))(t)}))(t)
	require.NoError(t, jobs.Queue(hostile).Batch(hostile).Open(ctx, scheduler.BatchOptions{}))
	require.NoError(t, jobs.Queue(hostile).Tenant(hostile).Pause(ctx))

	require.NoError(t, jobs.Queue(hostile).Calendar(hostile).Put(ctx, scheduler.Calendar{}))
	b := open(t, st, admin.Config{})
	for _, page := range []string{
		"overview", "schedules", "schedule?queue=X&name=X", "webhooks", "webhook?name=X", "topics", "topic?name=X", "event?topic=X&id=e",
		"batches", "batch?queue=X&name=X", "tenants", "search?search=X", "nodes", "calendars", "calendar?queue=X&name=X", "jobs?state=failed",
	} {
		b.visit(strings.ReplaceAll(page, "X", url.QueryEscape(hostile)), hostile)
		require.Equal(t, "0", b.eval("document.querySelectorAll('main img, main button').length"), "no markup, and being read-only no button")
	}
	b.click("<img", "")
	b.sees("Attempt 1 failed", "error "+hostile)
	require.Equal(t, "403", b.eval("fetch('api/queues/pause', {method: 'POST', body: '{}'}).then(r => r.status)"))
}

func TestEveryPageUnderLoad(t *testing.T) {
	etcd := Start(t)
	s := openShop(t, etcd)
	s.addOrders(t)
	b := open(t, etcd.Store("shop-ui"), admin.Config{Writes: true})
	require.NoError(t, s.jobs.Queue("reports").Calendar("holidays").Put(Context(t), scheduler.Calendar{Dates: []string{"2099-12-25"}}))
	b.eval(`fetch('api/keys/create', {method: 'POST', body: '{"name":"reporting","role":"viewer"}'})`)
	stopTrading := Run(t, s.trade)
	if *screenshots != "" {
		backoff.Sleep(Context(t), 70*time.Second) // for the charts to fill
	}
	pages := []struct{ name, address, text string }{
		{"overview", "overview", "Needs attention"},
		{"jobs", "jobs", "Older"},
		{"dead-letters", "jobs?queue=payments&state=failed", "By kind and cause"},
		{"job", "job?queue=payments&id=charge-1041", "card declined"},
		{"runs", "runs?queue=reports", "order-1"},
		{"run", "job?queue=reports&id=order-1", "signal packed"},
		{"batches", "batches?queue=payments", "renewals"},
		{"batch", "batch?queue=payments&name=renewals", "card declined"},
		{"tenants", "tenants?queue=reports", "acme"},
		{"schedules", "schedules", "nightly-sales"},
		{"schedule", "schedule?queue=reports&name=stock-levels", "fired"},
		{"webhooks", "webhooks", "disabled"},
		{"webhook", "webhook?name=warehouse", "503"},
		{"topics", "topics", "orders"},
		{"topic", "topic?name=orders", "order.invoiced"},
		{"event", "event?topic=orders&id=opened", "delivered"},
		{"search", "search?search=re", "renewals"},
		{"nodes", "nodes", "shop-1"},
		{"calendars", "calendars?queue=reports", "holidays"},
		{"calendar", "calendar?queue=reports&name=holidays&month=2099-12", "all day"},
		{"cluster", "cluster", "healthy"},
		{"outbox", "outbox", "No outbox"},
		{"keys", "keys", "reporting"},
		{"audit", "audit", "keys/create"},
	}
	for _, page := range pages {
		b.visit(page.address, page.text)
		require.NotRegexp(t, `undefined|NaN|\[object|null|false`, b.text("main"), page.name)
		b.shoot(page.name)
	}
	require.NoError(t, stopTrading())

	check := func(look string) {
		for _, page := range pages {
			b.visit(page.address, page.text)
			b.accessible(page.name + look)
			if look != "" {
				b.shoot(page.name + look)
			}
		}
		b.visit("schedules")
		b.click("Edit", "month-end")
		b.sees("Next ticks")
		b.click("More settings", "")
		b.accessible("form" + look)
		b.shoot("form" + look)
		b.click("Back", "")
	}
	check("")
	b.click("Theme", "")
	b.do(chromedp.EmulateViewport(390, 800))
	check("-dark-phone")
}
