package browser

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/tenure/tenure/workflow"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/backoff"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

type order struct {
	Order    uint64 `json:"order"`
	Customer string `json:"customer"`
}

var (
	invoice = scheduler.NewKind[order]("send-invoice")
	charge  = scheduler.NewKind[order]("charge-card").With(scheduler.Options{Queue: "payments", MaxAttempts: 2, Backoff: time.Millisecond})
	fulfil  = workflow.New[order, string]("fulfil-order")
	packed  = workflow.NewSignal[string]("packed")
	report  = scheduler.NewKind[string]("build-report").With(scheduler.Options{Queue: "reports"})
)

// A shop is three nodes with something of everything, some of it going wrong.
type shop struct {
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry
	stops []func() error
}

func openShop(t *testing.T, etcd *Etcd) (s shop) {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/warehouse":
			http.Error(w, "<h1>upstream connect error</h1>", http.StatusServiceUnavailable)
		case "/legacy-erp":
			w.WriteHeader(http.StatusGone)
		}
	}))
	t.Cleanup(receiver.Close)
	for _, name := range []string{"shop-0", "shop-1", "shop-2"} {
		st := etcd.Store(name)
		jobs := Must(scheduler.New(st, scheduler.Config{Capacity: 8, Grace: time.Millisecond}))(t)
		hooks := Must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
		require.NoError(t, errors.Join(
			scheduler.Handle(jobs, invoice, func(ctx context.Context, job *scheduler.Attempt, o order) error {
				backoff.Sleep(ctx, time.Duration(100+o.Order%200)*time.Millisecond)
				job.OnSuccess(hooks.PublishWrite(webhook.Event{Topic: "orders", Type: "order.invoiced", Payload: fmt.Appendf(nil, `{"order":%d}`, o.Order)}))
				return nil
			}),
			scheduler.Handle(jobs, charge, func(context.Context, *scheduler.Attempt, order) error {
				return errors.New("charge: gateway answered 402: card declined")
			}),
			workflow.Handle(jobs, fulfil, fulfilOrder),
			scheduler.Handle(jobs, report, func(context.Context, *scheduler.Attempt, string) error { return nil })))
		s = shop{jobs, hooks, append(s.stops, Run(t, jobs.Run), Run(t, hooks.Run))}
	}

	ctx := Context(t)
	for _, name := range []string{"billing", "crm", "legacy-erp", "warehouse"} {
		Must(s.hooks.Create(ctx, webhook.Spec{Name: name, Topic: "orders", URL: receiver.URL + "/" + name, Types: []string{"order.*"}}))(t)
	}
	require.NoError(t, s.jobs.Queue("payments").Configure(ctx, scheduler.QueueConfig{Concurrency: 5, Rate: 20}))
	require.NoError(t, s.jobs.DeclareSchedules(ctx, "shop",
		scheduler.Schedule{Name: "nightly-sales", Cron: "30 2 * * *", Zone: "Europe/Berlin", Job: report.Job("sales")},
		scheduler.Schedule{Name: "month-end", Cron: "0 18 L * *", Zone: "America/New_York", Job: report.Job("ledger")},
		scheduler.Schedule{Name: "stock-levels", Cron: "@every 5s", Job: report.Job("stock")}))
	Must(s.jobs.EnqueueMany(ctx, []scheduler.Job{
		charge.Job(order{12345678901234567890, "Müller GmbH"}).With(scheduler.Options{ID: "charge-1041"}),
		invoice.Job(order{1042, "Acme"}).With(scheduler.Options{ID: "invoice-1042"}),
		invoice.Job(order{1043, "Acme"}).With(scheduler.Options{ID: "reminder-1043", After: 72 * time.Hour}),
		{Kind: "export-pdf", Options: scheduler.Options{Queue: "reports", ID: "export-7"}},
	}))(t)
	return s
}

func fulfilOrder(ctx context.Context, run *workflow.Run, _ order) (parcel string, _ error) {
	nothing := func(context.Context, *workflow.Step) error { return nil }
	run.Undo(ctx, "release stock", nothing)
	if err := run.Do(ctx, "reserve stock", nothing); err != nil {
		return "", err
	}
	if _, err := workflow.Call[struct{}](ctx, run, "packing list", report.Job("packing")); err != nil {
		return "", err
	}
	_, err := workflow.Select(ctx, run, "packing", 72*time.Hour, packed.Into(&parcel))
	return parcel, err
}

// addOrders adds two runs that wait, a batch that fails, tenants with a backlog, and an event.
func (s shop) addOrders(t *testing.T) {
	ctx := Context(t)
	require.NoError(t, s.jobs.Queue("reports").Tenant("acme").Pause(ctx))
	Must(s.jobs.EnqueueMany(ctx, []scheduler.Job{
		fulfil.Job(order{1, "Acme"}).With(scheduler.Options{Queue: "reports", ID: "order-1"}),
		fulfil.Job(order{2, "Acme"}).With(scheduler.Options{Queue: "reports", ID: "order-2"}),
		charge.Job(order{3, "Acme"}).With(scheduler.Options{Batch: "renewals"}),
		charge.Job(order{4, "Acme"}).With(scheduler.Options{Batch: "renewals"}),
		report.Job("usage").With(scheduler.Options{Tenant: "acme", ID: "usage-acme"}),
		report.Job("usage").With(scheduler.Options{Tenant: "globex", After: time.Hour}),
	}))(t)
	Must(s.hooks.Publish(ctx, webhook.Event{Topic: "orders", Type: "order.opened", ID: "opened", Payload: []byte(`{}`)}))(t)
}

// trade enqueues in waves, until ctx ends.
func (s shop) trade(ctx context.Context) error {
	for i := 0; backoff.Sleep(ctx, 250*time.Millisecond); i++ {
		var jobs []scheduler.Job
		for n := range int(25 + 22*math.Sin(float64(i)/22)) {
			jobs = append(jobs, invoice.Job(order{uint64(2000 + 50*i + n), "Acme"}))
		}
		if i%3 == 0 {
			jobs = append(jobs, charge.Job(order{uint64(i), "Acme"}), invoice.Job(order{1, "Acme"}).With(scheduler.Options{After: time.Hour}))
		}
		if _, err := s.jobs.EnqueueMany(ctx, jobs); err != nil && !errors.Is(err, store.ErrUnknown) && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
