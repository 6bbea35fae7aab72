package browser

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A desk is a dashboard on one node, which runs jobs of kind "fail" and delivers webhooks.
type desk struct {
	*tab
	etcd  *Etcd
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry

	// The receiver answers 500, or never at /hang.
	receiver string
	calls    atomic.Int64
}

func openDesk(t *testing.T) *desk {
	d := &desk{}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.calls.Add(1)
		if r.URL.Path == "/hang" {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusInternalServerError)
	}))
	t.Cleanup(receiver.Close)
	d.receiver = receiver.URL
	d.etcd = Start(t)
	st := d.etcd.Store("desk")
	d.jobs = Must(scheduler.New(st, scheduler.Config{}))(t)
	d.hooks = Must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	require.NoError(t, scheduler.Handle(d.jobs, failKind, fail))
	Run(t, d.jobs.Run)
	Run(t, d.hooks.Run)
	d.tab = open(t, st, admin.Config{Writes: true, Webhooks: d.hooks})
	return d
}

var failKind = scheduler.NewKind[string]("fail")

func fail(_ context.Context, _ *scheduler.Attempt, text string) error {
	return scheduler.Permanent(errors.New(text))
}

func (d *desk) enqueue(n int, job scheduler.Job) {
	Must(d.jobs.EnqueueMany(Context(d.t), slices.Repeat([]scheduler.Job{job}, n)))(d.t)
}

func (d *desk) schedule(name string) {
	require.NoError(d.t, d.jobs.PutSchedule(Context(d.t), scheduler.Schedule{Name: name, Cron: "@yearly", Job: scheduler.Job{Kind: "report"}}))
}

func (d *desk) webhook(spec webhook.Spec) {
	spec.Topic = "orders"
	spec.URL = d.receiver + spec.URL
	Must(d.hooks.Create(Context(d.t), spec))(d.t)
}

// doubleClick presses twice at a control's spot. With a gap, the first press is answered and drawn before the second.
func (b *tab) doubleClick(label, within string, gap time.Duration) {
	b.t.Helper()
	at := b.find(label, within)
	b.press(at, time.Second)
	if gap > 0 {
		b.idle()
	}
	b.press(at, gap)
}

func TestADoubleClickActsOnce(t *testing.T) {
	d := openDesk(t)
	d.schedule("nightly")
	d.webhook(webhook.Spec{Name: "crm"})
	d.enqueue(1, failKind.Job("no").With(scheduler.Options{ID: "j"}))
	for _, gap := range []time.Duration{0, 150 * time.Millisecond} {
		for _, c := range []struct{ page, label, route string }{
			{"schedules", "Run now", "schedules/trigger"},
			{"schedules", "Pause", "schedules/pause"},
			{"schedules", "Resume", "schedules/resume"},
			{"webhook?name=crm", "Send a test", "webhooks/test"},
			{"job?id=j", "Retry", "jobs/retry"},
		} {
			d.visit(c.page)
			d.doubleClick(c.label, "", gap)
			require.Equal(t, []string{c.route}, d.posted(), "%s, %v apart", c.label, gap)
		}
	}
}

func TestEventsThatAreGivenUp(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	d.webhook(webhook.Spec{Name: "crm", MaxAttempts: 2, Backoff: time.Millisecond, MaxBackoff: time.Millisecond})
	for range 20 {
		Must(d.hooks.Publish(ctx, webhook.Event{Topic: "orders", Type: "t", Payload: []byte("{}")}))(t)
	}
	allGivenUp := func(calls int64) {
		Until(t, "all are given up", func() bool {
			s := Must(d.hooks.Webhook("crm").Status(ctx))(t)
			return d.calls.Load() == calls && s.Lag+s.Replays == 0
		})
	}
	allGivenUp(40)

	d.visit("overview", "Needs attention", `webhook "crm"`)
	d.visit("webhooks?state=unhealthy", "crm")
	require.Equal(t, "failing", d.text("tbody .badge.red"))

	for i := range int64(3) {
		d.visit("webhook?name=crm", "Given up 20")
		d.doubleClick("Retry given up", "", 150*time.Millisecond)
		require.Equal(t, []string{"webhooks/retry-given-up"}, d.posted())
		d.sees("Webhook crm: 20 events will be sent again.")
		allGivenUp(80 + 40*i)
		d.lacks("Cancel replays")
	}
	d.visit("webhooks")
	require.Equal(t, "20", d.text(`td[data-title="Given up"]`))
	d.visit("webhook?name=crm", "Given up 20")
	require.NotContains(t, d.text("main"), "skipped")
}

func TestTheFocusStaysWithItsRecord(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	d.schedule("nightly")
	d.visit("schedules", "nightly")
	d.tabTo("Run now: Schedule nightly in default")
	d.schedule("cleanup")
	d.sees("cleanup")
	d.do(chromedp.KeyEvent("\r"))
	d.sees("Schedule nightly in default: enqueued job")

	d.visit("overview", "default")
	d.tabTo("Pause: Queue default")
	d.enqueue(1, scheduler.Job{Kind: "k", Options: scheduler.Options{Queue: "alerts", ID: "j"}})
	d.sees("alerts active")
	d.do(chromedp.KeyEvent("\r"))
	d.sees("Queue default: paused.")
	d.idle()
	require.Equal(t, "Resume: Queue default", d.focused())
	require.False(t, Must(d.jobs.Queue("alerts").Get(ctx))(t).Paused)

	d.visit("job?queue=alerts&id=j", "Cancel job")
	d.tabTo("Cancel job: Job j")
	require.NoError(t, d.jobs.Queue("alerts").Job("j").Cancel(ctx))
	d.sees("cancelled")
	require.Equal(t, "H1", d.eval("document.activeElement.tagName"), "no other button takes the key press")
}

func TestTheSameNameInAnotherQueueTakesNoKeyPress(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	for _, queue := range []string{"prod", "staging"} {
		job := scheduler.Job{Kind: "report", Options: scheduler.Options{Queue: queue}}
		require.NoError(t, d.jobs.PutSchedule(ctx, scheduler.Schedule{Name: "nightly", Cron: "@yearly", Job: job}))
	}
	d.visit("schedules")
	d.click("Pause", "staging")
	d.idle()
	require.Equal(t, "Resume: Schedule nightly in staging", d.focused())

	// The address names no queue, and a new one sorts first.
	require.NoError(t, d.jobs.Queue("prod").Tenant("acme").Pause(ctx))
	d.visit("tenants", "acme")
	d.tabTo("Resume: Tenant acme")
	require.NoError(t, d.jobs.Queue("billing").Tenant("acme").Pause(ctx))
	d.sees("billing")
	require.Equal(t, "prod", d.eval("document.querySelector('select').value"))
}

func TestAnOutageIsShownAsStaleAndEndsWithCurrentFigures(t *testing.T) {
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Timeout: 2 * time.Second, LeaseTTL: 4 * time.Second})
	jobs := Must(scheduler.New(st, scheduler.Config{}))(t)
	require.NoError(t, jobs.Queue("mail").Pause(Context(t)))
	hooks := Must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	Must(hooks.Create(Context(t), webhook.Spec{Name: "crm", Topic: "orders", URL: "http://127.0.0.1:1/"}))(t)
	Run(t, hooks.Run)
	b := open(t, st, admin.Config{})
	b.visit("webhooks", "active")
	b.visit("overview", "mail paused")
	link.Cut()
	b.sees("Tenure is not answering just now, so what you see is stale", "not live", "mail paused")
	require.NotContains(t, b.text("#outage"), "etcd", "the detail is folded away")
	b.click("Tenure is not answering", "")
	b.sees("etcd is unreachable")
	b.accessible("outage")
	require.Equal(t, "0", b.eval("(document.body.style.minHeight = '300vh', scrollTo(0, 900), document.getElementById('outage').getBoundingClientRect().top)"), "it stays in view")
	b.shoot("outage")

	waiting := slices.Repeat([]scheduler.Job{{Kind: "k", Options: scheduler.Options{Queue: "mail"}}}, 200)
	Must(Must(scheduler.New(etcd.Store("other"), scheduler.Config{}))(t).EnqueueMany(Context(t), waiting))(t)
	Until(t, "the leaders' leases have run out", func() bool { return len(etcd.Leased()) == 0 })
	link.Mend()
	b.sees("live from")
	page := b.text("body")
	require.Contains(t, page, "200ready")
	require.Contains(t, page, "mail paused 0 200")
	require.NotContains(t, page, "leaderless")
	b.lacks("stale")
}

func TestFiltersFindWhatWasMeant(t *testing.T) {
	d := openDesk(t)
	const box = "main input[type=search]"
	for _, name := range []string{"Zeta-CRM", "stuck"} {
		d.schedule(name)
		d.webhook(webhook.Spec{Name: name})
	}
	for _, page := range []string{"webhooks", "schedules"} {
		d.visit(page, "Zeta-CRM", "stuck")
		require.Empty(t, d.eval("document.querySelector(%s).value", box), "nothing is left from another page")
		for _, c := range [][2]string{{"zeta", "Zeta-CRM"}, {"stuck ", "stuck"}, {"crm", "Zeta-CRM"}} {
			d.enter(box, c[0]) // without Enter
			Until(t, c[0]+" finds "+c[1], func() bool {
				return d.eval("[...document.querySelectorAll('td:first-child a')].map(a => a.text)") == c[1]
			})
		}
	}

	d.enqueue(2, scheduler.Job{Kind: "send-email"})
	d.enqueue(3, scheduler.Job{Kind: "resize"})
	d.visit("jobs", "all 5")
	d.enter(box, "send")
	d.sees("all 2", "ready 2", "send-email")
	require.NotContains(t, d.text("main"), "resize")
}

func TestFailuresInANewQueueAreCharted(t *testing.T) {
	d := openDesk(t)
	d.sees("Jobs finished a second")
	Until(t, "there is a sample", func() bool {
		return d.eval("fetch('api/overview').then(r => r.json()).then(o => o.job_samples.length)") != "0"
	})
	kind := scheduler.NewKind[string]("fail-too").With(scheduler.Options{Queue: "new"})
	require.NoError(t, scheduler.Handle(d.jobs, kind, fail))
	d.enqueue(300, kind.Job("no"))
	Until(t, "the line of failures leaves the axis", func() bool {
		return d.eval("document.querySelector('svg path.red').getBBox().height > 50") == "true"
	})
}

func TestATestThatFailsIsShownAsAFailure(t *testing.T) {
	d := openDesk(t)
	d.webhook(webhook.Spec{Name: "broken"})
	d.webhook(webhook.Spec{Name: "slow", URL: "/hang", Timeout: time.Second})
	d.webhook(webhook.Spec{Name: "slower", URL: "/hang", Timeout: time.Minute})
	fails := func(name, text string) {
		d.visit("webhook?name=" + name)
		d.click("Send a test", "")
		d.idle()
		require.Contains(t, d.text(".toast.failed"), "Webhook "+name+": the test failed: "+text)
	}
	fails("broken", "the receiver answered 500")
	fails("slow", "no answer")
	// The page's own patience ends first, here after 3 seconds.
	d.eval("AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 3000)")
	fails("slower", "no answer came within")
}

func TestLongListsAndLongNames(t *testing.T) {
	d := openDesk(t)
	d.schedule(strings.Repeat("a-long-name_", 10))
	d.visit("schedules", "a-long-name")
	require.Equal(t, "true", d.eval("document.querySelector('button.red').getBoundingClientRect().right < innerWidth"), "Delete is in view")
	d.visit("schedules?offset=50", "a-long-name")

	for i := range 60 {
		Must(d.hooks.Publish(Context(t), webhook.Event{Topic: fmt.Sprintf("topic-%02d", i), Type: "t", Payload: []byte("{}")}))(t)
	}
	d.visit("topics", "topic-00", "topic-49")
	d.click("Next page", "")
	d.sees("topic-59")

	d.enqueue(150, scheduler.Job{Kind: "k"})
	d.visit("jobs", "all 150")
	d.click("Older", "")
	d.sees("Newest")
	require.Equal(t, "0", d.eval("scrollY"))
}
