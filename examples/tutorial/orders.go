package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

var (
	fulfil       = workflow.New[string, string]("fulfil") // from an order's id to its tracking number
	shipped      = workflow.NewSignal[string]("shipped")
	orderShipped = webhook.NewType[string]("order.shipped")
)

func addOrders(_ context.Context, s *shop) error {
	s.mux.HandleFunc("POST /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		_, err := s.jobs.Enqueue(r.Context(), fulfil.Job(id).With(scheduler.Options{ID: id}))
		reply(w, err)
	})
	s.mux.HandleFunc("POST /orders/{id}/shipped/{tracking}", func(w http.ResponseWriter, r *http.Request) {
		run := s.jobs.Queue(scheduler.DefaultQueue).Job(r.PathValue("id"))
		reply(w, shipped.Send(r.Context(), run, r.PathValue("tracking")))
	})
	return workflow.Handle(s.jobs, fulfil, s.fulfil)
}

func (s *shop) fulfil(ctx context.Context, run *workflow.Run, order string) (string, error) {
	run.Undo(ctx, "refund", func(context.Context, *workflow.Step) error {
		log.Printf("refunding %q", order)
		return nil
	})
	err := run.Do(ctx, "charge", func(_ context.Context, step *workflow.Step) error {
		log.Printf("charging %q, with the idempotency key %s", order, step.ID())
		return nil
	})
	if err != nil {
		return "", err
	}
	tracking, err := shipped.Receive(ctx, run, "wait for the warehouse", 48*time.Hour)
	if err != nil {
		return "", err
	}
	err = run.Do(ctx, "announce", func(_ context.Context, step *workflow.Step) error {
		step.OnSuccess(s.hooks.PublishWrite(orderShipped.Event("orders", order)))
		return nil
	})
	return tracking, err
}
