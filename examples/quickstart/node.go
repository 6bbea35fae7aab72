package main

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

type invoice struct{ Customer string }

var sendInvoice = scheduler.NewKind[invoice]("send-invoice")

// A node is what each process of a service would run.
type node struct {
	store *store.Store
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry
}

func newNode(ctx context.Context, client *clientv3.Client, name string) (n *node, err error) {
	n = &node{}
	// The lease is short so that the story is. The default is 10 s.
	n.store, err = store.Open(ctx, client, store.Config{Node: name, LeaseTTL: 3 * time.Second})
	if err != nil {
		return nil, err
	}
	n.jobs, err = scheduler.New(n.store, scheduler.Config{})
	if err != nil {
		return nil, err
	}
	// Only public addresses are called, unless you allow others.
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	n.hooks, err = webhook.New(n.store, webhook.Config{AllowNets: loopback})
	if err != nil {
		return nil, err
	}
	if err := scheduler.Handle(n.jobs, sendInvoice, n.sendInvoice); err != nil {
		return nil, err
	}
	// Every node puts the schedule. There is still one, and one job for each tick.
	return n, n.jobs.PutSchedule(ctx, scheduler.Schedule{
		Name: "invoices",
		Cron: "* * * * * *",
		Job:  sendInvoice.Job(invoice{Customer: "acme"}),
	})
}

// sendInvoice stages an event, which is published with the job's success or not at
// all.
func (n *node) sendInvoice(_ context.Context, job *scheduler.Attempt, args invoice) error {
	text := fmt.Sprintf("%s invoiced for %s by node %s", args.Customer, job.ScheduledAt().Format(time.TimeOnly), n.store.Node())
	job.OnSuccess(n.hooks.PublishWrite(webhook.Event{
		Topic:       "billing",
		Type:        "invoice.sent",
		Payload:     []byte(text),
		ContentType: "text/plain",
	}))
	return nil
}

// run works until ctx ends, and then drains.
func (n *node) run(ctx context.Context) error {
	defer n.store.Close()
	return tenure.Run(ctx, n.jobs.Run, n.hooks.Run)
}
