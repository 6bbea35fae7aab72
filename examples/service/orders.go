package main

import (
	"context"
	"net/http"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// An Order is a purchase. Its id is unique among its customer's.
type Order struct {
	ID        string `json:"id"`
	Cents     int64  `json:"cents"`
	Confirmed bool   `json:"confirmed"`
}

type orderRef struct {
	Customer customer
	ID       string
}

var (
	confirmOrder   = scheduler.NewKind[orderRef]("confirm-order")
	orderConfirmed = webhook.NewType[Order]("order.confirmed")
)

// placeOrder stores an order and the job that confirms it: both, or neither.
func (s *shop) placeOrder(w http.ResponseWriter, r *http.Request, c customer) error {
	order, err := decodeOrder(w, r)
	if err != nil {
		return err
	}
	if order.ID == "" || order.Cents <= 0 || order.Confirmed {
		return invalid("a new order has an id and positive cents, and is not confirmed")
	}
	_, err = s.store.Commit(r.Context(),
		s.orders.Create(c.own(order.ID), order),
		s.jobs.EnqueueWrite(confirmOrder.Job(orderRef{Customer: c, ID: order.ID})),
	)
	if err != nil {
		return err
	}
	return reply(w, http.StatusAccepted, order)
}

func (s *shop) getOrder(w http.ResponseWriter, r *http.Request, c customer) error {
	order, err := s.orders.Get(r.Context(), c.own(r.PathValue("id")))
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, order.Value)
}

// confirm marks an order and announces it, in the commit of the job's success.
func (s *shop) confirm(ctx context.Context, job *scheduler.Attempt, ref orderRef) error {
	order, err := s.orders.Get(ctx, ref.Customer.own(ref.ID))
	if err != nil || order.Value.Confirmed { // an operator can retry a job that succeeded
		return err
	}
	order.Value.Confirmed = true
	job.OnSuccess(s.orders.Update(order), s.hooks.PublishWrite(orderConfirmed.Event(ref.Customer.topic(), order.Value)))
	return nil
}
