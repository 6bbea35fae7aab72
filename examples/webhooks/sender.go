package main

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// subscribe is what a service does when a customer adds an endpoint. It shows the
// customer the secret, once.
func subscribe(ctx context.Context, hooks *webhook.Registry, url string) (secret string, err error) {
	return hooks.Create(ctx, webhook.Spec{
		Name: "crm", Topic: "orders", URL: url, Types: []string{"order.*"},
		MaxBacklog: 100_000, // so that this customer cannot fill the topic
	})
}

func sell(ctx context.Context, st *store.Store, hooks *webhook.Registry) error {
	event := func(eventType string) webhook.Event {
		return webhook.Event{Topic: "orders", Type: eventType, Payload: []byte(`{"order":"o-1"}`)}
	}
	// The order and its event are stored together, or not at all.
	orders := store.NewCollection[string](st, "orders")
	if _, err := st.Commit(ctx, orders.Create("o-1", "paid"), hooks.PublishWrite(event("order.paid"))); err != nil {
		return err
	}
	_, err := hooks.PublishMany(ctx, []webhook.Event{event("stock.reserved"), event("order.shipped")})
	return err
}

func report(ctx context.Context, hooks *webhook.Registry) error {
	status, err := hooks.Webhook("crm").Status(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("sender: the cursor is at %d, and %d events are waiting\n", status.Cursor, status.Lag)
	for _, a := range status.Attempts {
		fmt.Printf("sender: event %d was answered with %d\n", a.Number, a.Code)
	}
	return nil
}
