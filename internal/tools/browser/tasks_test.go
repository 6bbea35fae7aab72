package browser

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"net/url"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

func TestActingOnManyJobs(t *testing.T) {
	d := openDesk(t)
	queue := d.jobs.Queue("")
	for port := range 3 {
		d.enqueue(400, failKind.Job(fmt.Sprint("dial tcp 127.0.0.1:", 5000+port, ": connection refused")))
	}
	d.enqueue(3, failKind.Job("no such customer"))
	d.visit("jobs?state=failed", "failed 1,203", "1,200 fail dial tcp", "3 fail no such customer")
	require.NoError(t, queue.Pause(Context(t)))

	d.click("Retry all", "1,200")
	d.click("Retry 1,200", "Retry 1,200 failed jobs in queue default")
	d.sees("Queue default: 1,200 jobs retried.", "ready 1,200", "failed 3")
	require.Equal(t, "#jobs?state=failed", d.eval("location.hash"))

	d.click("Tick job", "")
	d.click("Delete ticked", "")
	d.click("Delete 1", "1 ticked job")
	d.sees("Queue default: 1 job deleted.", "failed 2")

	// What comes after the question is not acted on.
	d.visit("jobs?state=ready")
	d.click("Cancel all", "")
	d.sees("Cancel 1,200 ready jobs")
	d.enqueue(5, failKind.Job("later"))
	d.click("Cancel 1,200", "")
	d.sees("1,200 jobs cancelled.", "ready 5", "cancelled 1,200")
}

func TestAnEditIsConditionalOnWhatWasRead(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	queue := d.jobs.Queue("")
	require.NoError(t, queue.Configure(ctx, scheduler.QueueConfig{Rate: 1}))
	d.visit("overview", "1 a second")
	d.click("Limits", "default")
	d.fill("concurrency", "7")
	require.NoError(t, queue.Configure(ctx, scheduler.QueueConfig{Rate: 3}))
	d.click("Save", "")
	d.sees("open the form again to see their change")
	d.click("Back", "")
	d.sees("3 a second")
	d.click("Limits", "default")
	d.fill("concurrency", "7\r")
	d.sees("Queue default: limits saved.", "7 at once, 3 a second")

	d.visit("tenants")
	d.click("Limit another tenant", "")
	d.fill("name", "acme", "weight", "3\r")
	d.sees("Tenant acme: limits saved.", "weight 3")
	d.click("Limits", "acme")
	d.fill("concurrency", "2\r")
	d.sees("weight 3, 2 at once")

	d.visit("schedules")
	d.click("New schedule", "")
	d.fill("name", "nightly", "kind", "report", "cron", "61 2 * * *")
	d.sees("minute")
	d.fill("cron", "30 2 * * *", "tz", "Europe/Berlin")
	d.sees("At 02:30, Europe/Berlin", "Next ticks")
	d.click("Create", "")
	d.sees("Schedule nightly in default: created.")
	d.click("Edit", "nightly")
	d.fill("cron", "0 4 * * *")
	d.schedule("nightly")
	d.click("Save", "")
	d.sees("open the form again to see their change")
	require.Equal(t, "@yearly", Must(queue.Schedule("nightly").Get(ctx))(t).Cron)
}

func TestSavingAFormUntouchedChangesNothing(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	queue := d.jobs.Queue("")
	save := func(page, label string) {
		d.visit(page)
		d.click(label, "")
		d.click("Save", "")
		require.Len(t, d.posted(), 1)
		require.Contains(t, d.text(".toast.done"), "saved")
	}
	require.NoError(t, d.jobs.PutSchedule(ctx, scheduler.Schedule{
		Name: "s", Cron: "0 0 2 * * ?", Dialect: "quartz", Zone: "Asia/Tokyo", End: time.Now().AddDate(5, 0, 0), MaxTicks: 9, Jitter: time.Minute,
		Job: invoice.Job(order{12345678901234567890, " Müller\n"}).With(scheduler.Options{Tenant: "acme", Priority: -2, MaxAttempts: 3, Timeout: time.Hour}),
	}))
	require.NoError(t, queue.Schedule("s").Pause(ctx))
	schedule := Must(queue.Schedule("s").Get(ctx))(t)
	save("schedules", "Edit")
	require.Equal(t, schedule.Schedule, Must(queue.Schedule("s").Get(ctx))(t).Schedule)
	require.True(t, Must(queue.Schedule("s").Get(ctx))(t).Paused)

	d.webhook(webhook.Spec{
		Name: "w", Types: []string{"a.*", "b"}, Headers: http.Header{"X-Key": {"k"}}, Parallel: 4, OrderedByKey: true, Rate: 0.5, MaxAge: time.Hour,
		OAuth: webhook.OAuth{TokenURL: d.receiver, ClientID: "id", ClientSecret: "secret", Scopes: []string{"a,b", "c"}},
	})
	spec := Must(d.hooks.Webhook("w").Get(ctx))(t).Spec
	save("webhook?name=w", "Edit")
	require.Equal(t, spec, Must(d.hooks.Webhook("w").Get(ctx))(t).Spec)

	limits := scheduler.QueueConfig{MaxBacklog: math.MaxInt64, Rate: 0.25}
	require.NoError(t, queue.Configure(ctx, limits))
	save("overview", "Limits")
	require.Equal(t, limits, Must(queue.Get(ctx))(t).Config)

	// The keys that a route takes and its form has no field for.
	for _, c := range []struct{ route, fields, others string }{
		{"queues/update", "queueFields", "name,was"},
		{"tenants/update", "tenantFields", "name,queue,was"},
		{"topics/update", "topicFields", "name,was"},
		{"schedules/update", "scheduleFields", "generation,incarnation,name,queue,start_paused"},
		{"webhooks/update", "webhookFields", "generation,incarnation,name,secret,signing,start,topic"},
	} {
		require.Equal(t, c.others, d.eval(`Promise.all([fetch('api/openapi.json').then(r => r.json()), import('./fields.js')]).then(([api, forms]) => {
			const body = api.paths['/' + %s].post.requestBody.content['application/json'].schema;
			const schema = body.$ref ? api.components.schemas[body.$ref.split('/').pop()] : body;
			return Object.keys(schema.properties).filter(key => !forms[%s].some(field => field.name === key)).sort();
		})`, c.route, c.fields), c.route)
	}
}

func TestABatchListsOnlyItsOwnMembers(t *testing.T) {
	d := openDesk(t)
	ctx, batch := Context(t), d.jobs.Queue("").Batch("b")
	d.enqueue(3, failKind.Job("earlier").With(scheduler.Options{Batch: "b"}))
	require.NoError(t, batch.Close(ctx, scheduler.BatchOptions{}))
	Must(batch.Wait(ctx))(t)
	require.NoError(t, batch.Delete(ctx))
	d.enqueue(1, failKind.Job("its own").With(scheduler.Options{Batch: "b"}))
	d.visit("batch?name=b", "its own", "Failed 1")
	require.NotContains(t, d.text("main"), "earlier")
	d.click("1", "")
	d.sees("all 1", "not those of an earlier batch")

	d.enqueue(2, scheduler.Job{Kind: "unserved", Options: scheduler.Options{Batch: "b"}})
	d.visit("batch?name=b", "Unfinished 2")
	d.click("2", "")
	d.sees("state: unfinished", "unserved")
	require.Equal(t, "2", d.eval("document.querySelectorAll('tbody tr').length"))

	require.NoError(t, batch.Close(ctx, scheduler.BatchOptions{Then: &scheduler.Job{Kind: "summary"}}))
	require.NoError(t, batch.Cancel(ctx))
	followUp := Must(batch.Wait(ctx))(t).FollowUps[0].Name
	d.visit("batch?name=b", "Followed by")
	d.click(followUp, "")
	d.sees("Kind summary", "Follows batch b")
}

func TestASecretIsShownOnce(t *testing.T) {
	d := openDesk(t)
	secret := func() string {
		d.sees("It is shown only once")
		text := d.eval("document.querySelector('dialog input').value")
		require.Contains(t, text, "whsec_")
		d.click("Close", "")
		d.idle()
		require.Equal(t, "false", d.eval("Boolean(document.querySelector('dialog')) || document.body.innerHTML.includes('whsec_')"))
		return text
	}
	d.visit("webhooks")
	d.click("New webhook", "")
	d.fill("name", "crm", "topic", "orders", "url", d.receiver+"\r")
	first := secret()
	d.click("crm", "")
	d.click("Rotate secret", "")
	d.click("Rotate", "The old secret")
	require.NotEqual(t, first, secret())
}

func TestEnqueuingAJobByKeyboard(t *testing.T) {
	d := openDesk(t)
	d.visit("jobs")
	d.tabTo("Enqueue a job: Queue default")
	d.do(chromedp.KeyEvent("\r"))
	d.fill("kind", "export", "args", "{oops", "id", "j\r")
	d.sees("Arguments is not JSON")
	d.fill("args", `{"n":12345678901234567890}`, "id", "j\r")
	d.sees("Job j: enqueued.")
	d.idle()
	require.Equal(t, "Enqueue a job: Queue default", d.focused())
	d.tabTo("j")
	d.do(chromedp.KeyEvent("\r"))
	d.sees("12345678901234567890", `No worker of queue "default" handles its kind, "export".`)
}

func TestRunsBatchesTenantsAndEvents(t *testing.T) {
	etcd := Start(t)
	s := openShop(t, etcd)
	s.addOrders(t)
	b := open(t, etcd.Store("shop-ui"), admin.Config{Writes: true, Webhooks: s.hooks})
	find := func(text, name string) {
		b.enter("#search input", text+"\r")
		b.sees("Search for " + text)
		b.click(name, "")
	}

	find("ORDER-1", "order-1")
	b.sees("reserve stock do succeeded", "packing list child succeeded", "It waits for signal packed")
	b.visit("runs?queue=reports", `It waits for signal packed, in step "packing"`)
	b.visit("job?queue=reports&id="+url.QueryEscape(Must(workflow.GetStep(Context(t), s.jobs.Queue("reports").Job("order-1"), "packing list"))(t).Child), "Started by run")
	b.click("order-1", "")
	b.click("Send a signal", "")
	b.fill("data", `"parcel 7"`)
	b.click("Send", "Signal")
	b.sees("order-1succeeded", `Result "parcel 7"`)
	b.click("Retry from here", "signal")
	b.click("Retry from here", "Run step packing")
	b.sees("Run order-1, step packing: retried.")

	b.visit("job?queue=reports&id=order-2", "It waits for signal packed")
	b.click("Cancel run", "")
	b.click("Cancel run", "undo steps")
	b.sees("order-2cancelled", "release stock undo succeeded")

	find("renew", "renewals")
	b.sees("2 of 2", "Members that did not succeed", "card declined")
	b.click("Retry members", "")
	b.click("Retry members", "did not succeed")
	b.sees("Batch renewals: 2 members retried.")

	find("usage-a", "usage-acme")
	b.sees(`Its tenant, "acme", is paused.`)
	b.click("acme", "")
	b.sees("acme paused 1 1 0")
	b.click("Resume", "acme")
	b.visit("job?queue=reports&id=usage-acme", "succeeded")

	find("opened", "opened")
	b.sees("crm delivered 1", "billing delivered 1")
	b.click("Send again", "crm")
	b.click("Send again", "Its fate there is: delivered")
	b.sees("crm delivered 2")
	b.enter("main input[type=search]", "crm")
	b.lacks("billing")

	find("stock", "stock-levels")
	b.sees("Recent ticks Fate")
	find("wareh", "warehouse")
	b.sees("Delivery log", "503")
}
