package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// A shop is what one node needs for the workflow.
type shop struct {
	node   string
	ledger *store.Collection[int]
	cards  *cards
	// checksFraud says that the node runs the next release.
	checksFraud bool
	// packing, if it is not nil, is told when the node starts to pack, which it then never finishes.
	packing chan<- struct{}
}

func (s *shop) pack(ctx context.Context, _ *workflow.Step) error {
	fmt.Printf("%s packs the order\n", s.node)
	if s.packing == nil {
		return nil
	}
	s.packing <- struct{}{}
	<-ctx.Done()
	return context.Cause(ctx)
}

// cards stands for a payment provider. It counts its calls.
type cards struct {
	charges, refunds atomic.Int64
}

func (c *cards) charge(order Order, idempotencyKey string) (string, error) {
	c.charges.Add(1)
	fmt.Printf("the card is charged %d cents for %s\n", order.Cents, order.ID)
	return "ch_" + idempotencyKey[:8], nil
}

func (c *cards) refund(_ context.Context, _ *scheduler.Attempt, order Order) error {
	c.refunds.Add(1)
	fmt.Printf("the card is refunded %d cents for %s\n", order.Cents, order.ID)
	return nil
}
