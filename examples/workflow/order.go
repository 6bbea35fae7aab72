package main

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/scheduler"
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
	refund  = scheduler.NewKind[Order]("refund")
)

func (s *shop) fulfil(ctx context.Context, run *workflow.Run, order Order) (Receipt, error) {
	run.UndoJob(ctx, "refund", refund.Job(order)) // enqueued if the run does not succeed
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

// fulfilAfterFraudCheck is the next release of the workflow. It puts a step in front of the undo.
func (s *shop) fulfilAfterFraudCheck(ctx context.Context, run *workflow.Run, order Order) (Receipt, error) {
	honest, err := workflow.Do(ctx, run, "fraud-check", func(context.Context, *workflow.Step) (bool, error) {
		return order.Cents < 100_000, nil
	})
	if err != nil {
		return Receipt{}, err
	}
	if !honest {
		return Receipt{}, errors.New("the order looks like fraud")
	}
	return s.fulfil(ctx, run, order)
}
