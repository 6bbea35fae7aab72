package main

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

var orderPaid = webhook.NewType[Order]("order.paid")

// subscribe is called when a customer adds an endpoint. Show the customer the secret.
func subscribe(ctx context.Context, hooks *webhook.Registry, customer, url string) (secret string, err error) {
	return hooks.Create(ctx, webhook.Spec{
		Name:         customer + "/orders",
		Topic:        customer, // so that a customer gets only their own events
		URL:          url,
		Types:        []string{"order.*"},
		Parallel:     16,
		OrderedByKey: true,
	})
}

func announce(ctx context.Context, hooks *webhook.Registry, customer string, order Order) error {
	event := orderPaid.Event(customer, order)
	event.OrderingKey = order.ID // one order's events arrive in order
	_, err := hooks.Publish(ctx, event)
	return err
}

// notifyCustomers does not run the registry, so nothing is called.
func notifyCustomers(ctx context.Context, st *store.Store, _ *scheduler.Scheduler) error {
	hooks, err := webhook.New(st, webhook.Config{})
	if err != nil {
		return err
	}
	if _, err := subscribe(ctx, hooks, "acme", "https://acme.example/hooks"); err != nil {
		return err
	}
	if err := announce(ctx, hooks, "acme", Order{ID: "o-1"}); err != nil {
		return err
	}
	status, err := hooks.Webhook("acme/orders").Status(ctx)
	fmt.Println(status.Lag, "event is waiting for acme")
	return err
}
