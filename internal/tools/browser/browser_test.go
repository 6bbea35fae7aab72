package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/internal/backoff"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

var screenshots = flag.String("screenshots", "", "a `folder` for a picture of each page")

// A tab shows a dashboard that is mounted under a path.
type tab struct {
	t   *testing.T
	ctx context.Context
	url string

	mu     sync.Mutex
	strays []string // requests for anything else
}

func open(t *testing.T, st *store.Store, cfg admin.Config) *tab {
	b, dashboard, mux := &tab{t: t}, Must(admin.New(st, cfg))(t), http.NewServeMux()
	Run(t, dashboard.Run)
	mux.Handle("/ops/", http.StripPrefix("/ops", dashboard))
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.strays = append(b.strays, r.URL.Path)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(Must(exec.LookPath("chromium"))(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b.ctx, b.url = ctx, server.URL+"/ops/"
	t.Cleanup(func() {
		defer cancel()
		defer stopBrowser()
		defer closeTab()
		if t.Failed() {
			t.Log(b.text("body"))
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		require.Empty(t, b.strays)
	})
	b.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(b.url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) eval(format string, args ...any) string {
	b.t.Helper()
	for i, arg := range args {
		args[i] = string(Must(json.Marshal(arg))(b.t))
	}
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")")))(b.t)
}

func (b *tab) text(selector string) string {
	return strings.Join(strings.Fields(b.eval("document.querySelector(%s)?.innerText", selector)), " ")
}

// sees waits until the page has all the texts.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		Until(b.t, "the page says "+text, func() bool { return strings.Contains(b.text("body"), text) })
	}
}

func (b *tab) settled() {
	b.t.Helper()
	Until(b.t, "the page is drawn", func() bool {
		return b.eval("document.querySelector('main').dataset.address === location.hash") == "true"
	})
}

func (b *tab) visit(address string, texts ...string) {
	b.t.Helper()
	b.eval("location.hash = %s", address)
	b.settled()
	b.sees(texts...)
}

// click presses, with the mouse, the first control that starts with label and is in
// the row or the dialog that has the given text.
func (b *tab) click(label, within string) {
	b.t.Helper()
	var x, y float64
	Until(b.t, "there is a "+label, func() bool {
		n, _ := fmt.Sscanf(b.eval(`[...document.querySelectorAll('a, button')]
			.filter(e => e.innerText.startsWith(%s) && (e.closest('tr, dialog')?.innerText ?? '').includes(%s))
			.map(e => (e.scrollIntoView({block: 'center'}), e.getBoundingClientRect())).map(r => [r.x + r.width / 2, r.y + r.height / 2])[0]`, label, within), "%f,%f", &x, &y)
		return n == 2
	})
	b.do(chromedp.MouseClickXY(x, y))
}

func (b *tab) shoot(name string) {
	if *screenshots != "" {
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t), 0o600))
	}
}

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	b := open(t, Start(t).Store("ui"), admin.Config{})
	b.sees("tenure jobs enqueue", "read-only")
	b.shoot("empty")
	b.visit("jobs", "This queue has no jobs")
	b.visit("schedules", "tenure schedules put")
	b.visit("webhooks", "tenure webhooks create")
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
	b.sees("This queue has no jobs")

	// A refresh shows a new job, and leaves alone what is being typed.
	b.visit("jobs", "reminder-1043")
	b.do(chromedp.SendKeys(chromedp.CSS("input[placeholder=Kind]"), "oth"))
	Must(s.jobs.Enqueue(Context(t), scheduler.Job{Kind: "other", Options: scheduler.Options{ID: "live"}}))(t)
	b.sees("live other ready")
	b.do(chromedp.KeyEvent("er\r"))
	Until(t, "it is filtered", func() bool { return !strings.Contains(b.text("main"), "reminder") })
	b.sees("live other ready")

	b.visit("schedules", "30 2 * * * At 02:30, Europe/Berlin active in ")
	b.click("Run now", "month-end")
	b.sees("Enqueued job")
	b.click("Pause", "month-end")
	b.sees("America/New_York paused")

	b.visit("webhook?name=warehouse", "failing", "upstream connect error")
	b.click("Skip event 1", "")
	b.click("Skip event 1", "Give up")
	b.sees("skipped")
	b.click("Send a test", "")
	b.sees("The test failed: 503")
	b.visit("webhook?name=crm", "Cursor 1")
	b.click("Replay", "")
	b.click("Replay", "again?")
	Until(t, "it is sent again", func() bool { return strings.Count(b.text("main"), "succeeded") == 2 })
	b.visit("nodes", "shop-0", "shop-2", "webhook crm", "build-report, charge-card, send-invoice")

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

	b := open(t, st, admin.Config{})
	for _, page := range []string{"overview", "schedules", "webhooks", "webhook?name=" + url.QueryEscape(hostile), "nodes", "jobs"} {
		b.visit(page, hostile)
		require.Equal(t, "0", b.eval("document.querySelectorAll('main img, main button').length"), "no markup, and being read-only no button")
	}
	b.click("<img", "")
	b.sees("Attempt 1 failed", "error "+hostile)
}

func TestAnOutageIsShownAsStale(t *testing.T) {
	st, link := Start(t).Faulty(store.Config{Timeout: 2 * time.Second})
	require.NoError(t, Must(scheduler.New(st, scheduler.Config{}))(t).Queue("mail").Pause(Context(t)))
	b := open(t, st, admin.Config{})
	b.sees("mail paused")
	link.Cut()
	b.sees("etcd is unreachable", "What you see is stale", "mail paused")
	b.shoot("outage")
	link.Mend()
	b.sees("live from")
	require.NotContains(t, b.text("body"), "stale")
}

func TestEveryPageUnderLoad(t *testing.T) {
	etcd := Start(t)
	s := openShop(t, etcd)
	b := open(t, etcd.Store("shop-ui"), admin.Config{Writes: true})
	Run(t, s.trade)
	if *screenshots != "" {
		backoff.Sleep(Context(t), 70*time.Second) // for the charts to fill
	}
	for name, page := range map[string][2]string{
		"overview": {"overview", "Needs attention"}, "jobs": {"jobs", "Older"}, "job": {"job?queue=payments&id=charge-1041", "card declined"},
		"schedules": {"schedules", "nightly-sales"}, "webhooks": {"webhooks", "disabled"}, "webhook": {"webhook?name=warehouse", "503"}, "nodes": {"nodes", "shop-1"},
	} {
		b.visit(page[0], page[1])
		require.NotRegexp(t, `undefined|NaN|\[object|null|false`, b.text("main"), name)
		b.shoot(name)
	}
	b.visit("jobs")
	b.click("Older", "")
	b.sees("Newest")
	b.click("Theme", "")
	b.visit("overview")
	b.shoot("dark")
	b.do(chromedp.EmulateViewport(390, 800))
	require.Equal(t, "true", b.eval("document.documentElement.scrollWidth <= 390"), "it fits a phone")
	b.shoot("phone")
}
