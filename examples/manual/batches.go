package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/scheduler"
)

var (
	invoice = scheduler.NewKind[string]("invoice")
	summary = scheduler.NewKind[string]("summary")
)

// invoiceAll can be called again after a failure: the ids keep a customer from being invoiced twice.
func invoiceAll(ctx context.Context, jobs *scheduler.Scheduler, batch string, customers []string) error {
	var members []scheduler.Job
	for _, customer := range customers {
		options := scheduler.Options{Batch: batch, ID: batch + "/" + customer}
		members = append(members, invoice.Job(customer).With(options))
	}
	if _, err := jobs.EnqueueMany(ctx, members); err != nil {
		return err
	}
	then := summary.Job("accounting").With(scheduler.Options{ID: batch + "-summary"})
	return jobs.Queue(scheduler.DefaultQueue).Batch(batch).Close(ctx, scheduler.BatchOptions{Then: &then})
}

func sendSummary(_ context.Context, job *scheduler.Attempt, to string) error {
	batch, _ := job.EndedBatch()
	fmt.Println("to", to+":", batch.Succeeded, "of", batch.Total, "invoices were sent")
	return nil
}

func nightlyInvoices(ctx context.Context, jobs *scheduler.Scheduler) error {
	customers := []string{"acme", "bakery"}
	err := errors.Join(
		scheduler.Handle(jobs, invoice, func(context.Context, *scheduler.Attempt, string) error { return nil }),
		scheduler.Handle(jobs, summary, sendSummary),
		invoiceAll(ctx, jobs, "june", customers),
		invoiceAll(ctx, jobs, "june", customers))
	if err != nil {
		return err
	}
	queue := jobs.Queue(scheduler.DefaultQueue)
	if _, err := queue.Batch("june").Wait(ctx); err != nil {
		return err
	}
	_, err = queue.Job("june-summary").Wait(ctx)
	return err
}
