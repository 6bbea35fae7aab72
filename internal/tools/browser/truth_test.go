package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// freeze keeps the page from reading anything new until it has sent a write.
func (b *tab) freeze() {
	thaw := make(chan struct{})
	b.intercept(func(w http.ResponseWriter, r *http.Request, dashboard http.Handler) {
		if r.Method == http.MethodPost {
			b.intercept(nil)
			close(thaw)
		}
		if strings.HasSuffix(r.URL.Path, "/about") {
			select {
			case <-thaw:
			case <-r.Context().Done():
			}
		}
		dashboard.ServeHTTP(w, r)
	})
}

func TestAnActionIsOnlyForWhatWasShown(t *testing.T) {
	d := openDesk(t)
	ctx, queue := Context(t), d.jobs.Queue("")
	job := scheduler.Job{Kind: "k", Options: scheduler.Options{ID: "j"}}
	remakeJob := func() error {
		err := queue.Job("j").Delete(ctx)
		d.enqueue(1, job)
		return err
	}
	d.enqueue(1, job)
	d.schedule("s")
	d.webhook(webhook.Spec{Name: "w"})
	for _, c := range []struct {
		page   string
		remake func() error
	}{
		{"job?id=j", remakeJob},
		{"schedule?name=s", func() error { defer d.schedule("s"); return queue.Schedule("s").Delete(ctx) }},
		{"webhook?name=w", func() error { defer d.webhook(webhook.Spec{Name: "w"}); return d.hooks.Webhook("w").Delete(ctx) }},
	} {
		d.visit(c.page)
		d.click("Delete", "")
		d.sees("Back")
		require.NoError(t, c.remake())
		d.click("Delete", "Back")
		d.idle()
		require.Contains(t, d.text(".toast.failed"), "made anew", c.page)
	}

	d.visit("jobs?state=ready")
	d.click("Delete all", "")
	d.sees("Delete 1 ready job")
	require.NoError(t, remakeJob())
	d.click("Delete 1", "")
	d.sees("0 jobs deleted")

	require.NoError(t, queue.Job("j").Cancel(ctx))
	d.visit("job?id=j", "Retry")
	d.freeze()
	require.NoError(t, queue.Job("j").Retry(ctx))
	d.click("Retry", "")
	d.sees("its state is now ready")
}

func TestQuestionsAboutARunSayWhatWillHappen(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	flow, price := workflow.New[bool, int]("trip"), workflow.NewQuestion[int, int]("price")
	undone := make(chan struct{})
	require.NoError(t, workflow.Handle(d.jobs, flow, func(ctx context.Context, run *workflow.Run, fails bool) (int, error) {
		run.Undo(ctx, "refund", func(ctx context.Context, _ *workflow.Step) error {
			if !fails {
				select {
				case <-undone:
				case <-ctx.Done():
				}
			}
			return nil
		})
		workflow.SetState(ctx, run, "charging")
		if err := run.Do(ctx, "charge", func(ctx context.Context, step *workflow.Step) error { return workflow.Emit(ctx, step, "a token") }); err != nil {
			return 0, err
		}
		if fails {
			return 0, run.Do(ctx, "book", func(context.Context, *workflow.Step) error {
				return scheduler.Permanent(errors.New("no seat\n" + strings.Repeat("-", 300) + "the very end"))
			})
		}
		asked, err := price.Receive(ctx, run, "wait", 0)
		if err == nil {
			err = asked.Answer(ctx, run, "answer", asked.Payload*2)
		}
		if err != nil {
			return 0, err
		}
		return workflow.NewSignal[int]("never").Receive(ctx, run, "rest", 0)
	}))
	Must(Must(d.jobs.Enqueue(ctx, flow.Job(true).With(scheduler.Options{ID: "failed"})))(t).Wait(ctx))(t)
	d.enqueue(1, flow.Job(false).With(scheduler.Options{ID: "waits"}))

	d.visit("job?id=failed")
	d.click("no seat", "book")
	require.Contains(t, d.text("table"), "the very end")
	d.click("Retry", "")
	d.sees("Retry run failed?", "These steps run again: charge, book.")
	d.click("Back", "")
	d.click("Retry from here", "book")
	d.sees("Run step book", "These steps run again: charge, book.")

	d.visit("job?id=waits", "It waits for signal price", `State "charging"`, `[charge] "a token"`)
	require.Equal(t, "null", d.eval("document.querySelector('dialog')"), "the question was about the last page")
	require.Equal(t, "waits · Tenure", d.eval("document.title"))
	d.click("Ask a question", "")
	d.fill("data", "21")
	d.click("Ask", "Question")
	d.sees("Run waits answers: 42", "It waits for signal never")
	d.click("Delete", "")
	d.sees("These undos will then never run: refund.")

	for _, want := range []string{"1 job told to cancel. 1 run still undoing.", "0 jobs told to cancel. 1 had moved on"} {
		d.visit("runs")
		d.click("Cancel all", "")
		d.click("Cancel 1", "")
		d.sees(want)
		d.idle()
	}
	close(undone)
}

func TestASecretIsShownEvenIfItsFormIsLeftWhileItSaves(t *testing.T) {
	d := openDesk(t)
	for name, leave := range map[string]func(){
		"escape": func() { d.do(chromedp.KeyEvent(kb.Escape)) },
		"button": func() { d.click("Back", "") },
		"back":   func() { d.eval("history.back()") },
	} {
		arrived, release := make(chan struct{}), make(chan struct{})
		d.intercept(func(w http.ResponseWriter, r *http.Request, dashboard http.Handler) {
			if r.Method == http.MethodPost {
				close(arrived)
				<-release
			}
			dashboard.ServeHTTP(w, r)
		})
		d.visit("topics")
		d.visit("webhooks")
		d.click("New webhook", "")
		d.fill("name", name, "topic", "orders ", "url", d.receiver+"\r")
		Receive(t, arrived)
		leave()
		Until(t, "the form has closed", func() bool { return d.eval("document.querySelector('dialog')") == "null" })
		close(release)
		d.sees("The secret of " + name)
		ref := d.hooks.Webhook(name)
		require.Equal(t, Must(ref.Secret(Context(t)))(t).Secret, d.eval("document.querySelector('dialog input').value"))
		require.Equal(t, "orders", Must(ref.Get(Context(t)))(t).Topic, "and not a look-alike")
		d.click("Close", "")
		d.idle()
	}
}

func TestAWebhooksPageSaysWhatAnActionDoes(t *testing.T) {
	d := openDesk(t)
	ctx := Context(t)
	d.webhook(webhook.Spec{Name: "picky", Types: []string{"other"}})
	d.webhook(webhook.Spec{Name: "stuck"})
	for i := range 6 {
		Must(d.hooks.Publish(ctx, webhook.Event{Topic: "orders", Type: "paid", ID: fmt.Sprint("e", i), Labels: webhook.Labels{"order": fmt.Sprint(i)}, Payload: []byte("{}")}))(t)
	}
	d.visit("webhook?name=picky", "Cursor 6")
	d.click("Replay", "")
	d.fill("from", "1\r")
	d.sees("0 events will be sent again")

	Must(d.hooks.Webhook("stuck").Rotate(ctx, "", 3600e9))(t)
	d.visit("webhook?name=stuck", "Old secret signs until in 60m", "First unfinished 1: e0")
	d.click("Skip event 1", "")
	d.sees("which is e0, of type paid")

	d.visit("topic?name=orders", "e5")
	d.enter("main input[type=search]", "order=2")
	d.lacks("e5")
	d.sees("e2")
}

func TestLimitsAndSearchesSayWhatIsSo(t *testing.T) {
	d := openDesk(t)
	ctx, queue := Context(t), d.jobs.Queue("")
	require.NoError(t, errors.Join(
		queue.Configure(ctx, scheduler.QueueConfig{MaxBacklog: 5000, TenantDefaults: scheduler.TenantConfig{Concurrency: 2}}),
		queue.Tenant("acme").Configure(ctx, scheduler.TenantConfig{Weight: 3})))
	d.visit("overview", "backlog 5,000; each tenant: 2 at once")
	d.visit("tenants")
	d.click("Limit another tenant", "")
	d.fill("name", "acme", "concurrency", "0\r")
	d.sees("would stop nothing")
	require.Equal(t, "concurrency", d.eval("document.querySelector('[aria-invalid]').name"))
	d.accessible("a form with an error")
	d.fill("concurrency", "4", "rate", "-1\r")
	Until(t, "the server's error is beside its field", func() bool { return d.eval("document.querySelector('[aria-invalid]')?.name") == "rate" })
	d.fill("rate", "1\r")
	d.sees("weight 3, 4 at once, 1 a second")

	for i := range 30 {
		d.enqueue(1, scheduler.Job{Kind: "k", Options: scheduler.Options{Tenant: "globex", ID: fmt.Sprint("order-", i)}})
	}
	d.visit("search?search=globex", "globex tenant")
	require.NotContains(t, d.text("main"), "More match")
	d.visit("search?search=order", "More match than are shown, of these sorts: job.")

	for _, exception := range []string{"KeyError: 'sku'", "ZeroDivisionError: division by zero"} {
		d.enqueue(2, failKind.Job("Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    f()\n"+exception))
	}
	d.visit("jobs?state=failed", "2 fail KeyError: 'sku'", "2 fail ZeroDivisionError")
	require.NotContains(t, d.text("main"), "Traceback")
}

func TestAListKeepsItsFiltersAndItsTicks(t *testing.T) {
	d := openDesk(t)
	mail := func(kind, id string) scheduler.Job {
		return scheduler.Job{Kind: kind, Options: scheduler.Options{Queue: "mail", ID: id}}
	}
	d.enqueue(1, scheduler.Job{Kind: "k"})
	d.enqueue(1, mail("send", "first"))
	d.enqueue(1, mail("send-later", "second"))
	d.visit("jobs?queue=mail", "all 2")
	d.enter("[aria-label='Exact id']", "second")
	d.lacks("first")
	d.visit("jobs?queue=mail", "all 2")
	d.enter("[aria-label='Exact kind']", "send")
	d.lacks("second")
	d.enter("[aria-label^='Label']", "order")
	d.sees("A label is a name and a value")
	require.NotContains(t, d.text("main"), "Delete all")
	d.visit("jobs?queue=mail&kind=send", "first")
	d.click("Batches", "")
	d.sees("This queue has no batches")
	require.Equal(t, "#batches?queue=mail", d.eval("location.hash"))
	d.click("Jobs", "")
	d.sees("first")
	require.Equal(t, "#jobs?queue=mail&kind=send", d.eval("location.hash"))

	d.click("Tick job first", "")
	d.enqueue(100, mail("send", ""))
	d.sees("all 101", "1 ticked")
	require.NotContains(t, d.text("main"), "Delete all")
	d.click("Delete ticked", "")
	d.click("Delete 1", "")
	d.sees("1 job deleted", "all 100")
}

func TestALostAnswerMakesNoSecondJobAndAReadOnlyNodeHasNoButtons(t *testing.T) {
	d := openDesk(t)
	d.intercept(func(w http.ResponseWriter, r *http.Request, dashboard http.Handler) {
		if r.Method == http.MethodPost {
			d.intercept(nil)
			dashboard.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		dashboard.ServeHTTP(w, r)
	})
	d.visit("jobs")
	d.click("Enqueue a job", "")
	d.fill("kind", "export \r")
	d.sees("the answer was a 502")
	d.click("Enqueue", "Kind")
	d.sees("enqueued by the first try", "all 1")
	d.visit("jobs?kind=export", "all 1")

	readOnly := Must(admin.New(d.etcd.Store("read-only"), admin.Config{}))(t)
	Run(t, readOnly.Run)
	d.intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.StripPrefix("/ops", readOnly).ServeHTTP(w, r)
	})
	d.sees("live from read-only")
	require.Equal(t, "0", d.eval("document.querySelectorAll('main button').length"))
}
