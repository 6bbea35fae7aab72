package main

import (
	"context"
	"time"

	"github.com/tenure/tenure/workflow"
)

// An Order is the arguments of the workflow.
type Order struct {
	ID    string
	Cents int
}

// A Receipt is its result.
type Receipt struct {
	Charge, Tracking string
}

var (
	fulfil  = workflow.New[Order, Receipt]("fulfil")
	shipped = workflow.NewSignal[string]("shipped")
)

func (s *shop) fulfil(ctx context.Context, run *workflow.Run, order Order) (Receipt, error) {
	run.Undo(ctx, "refund", func(context.Context, *workflow.Step) error {
		return s.cards.refund(order.ID)
	})
	charge, err := workflow.Do(ctx, run, "charge", func(_ context.Context, step *workflow.Step) (string, error) {
		step.OnSuccess(s.ledger.Create(order.ID, order.Cents)) // commits with the step's result
		return s.cards.charge(order, step.ID())                // the same id on every attempt
	})
	if err != nil {
		return Receipt{}, err
	}
	if err := run.Do(ctx, "pack", s.pack); err != nil {
		return Receipt{}, err
	}
	tracking, err := shipped.Receive(ctx, run, "shipment", 24*time.Hour) // holds no slot while it waits
	return Receipt{Charge: charge, Tracking: tracking}, err
}
