package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/webhook/receive"
)

// crmRoute is the customer's side. It needs only the secret, and no etcd. It is
// busy at first, and calls done once an order has shipped.
func crmRoute(secret string, done func()) receive.Route {
	var warm atomic.Bool
	return receive.Route{
		Path:        "/crm",
		Secrets:     []string{secret},
		Dedup:       time.Hour,
		RefuseStale: true,
		Handle: func(_ context.Context, d receive.Delivery) error {
			if !warm.Swap(true) {
				fmt.Printf("receiver: too busy for event %d\n", d.Number)
				return errors.New("busy")
			}
			fmt.Printf("receiver: event %d, %s, %s\n", d.Number, d.Type, d.Payload)
			if d.Type == "order.shipped" {
				done()
			}
			return nil
		},
	}
}
