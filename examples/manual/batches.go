package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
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

func invoiceJune(ctx context.Context, jobs *scheduler.Scheduler) error {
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

var nightly = workflow.New[string, int]("nightly-invoices")

func scheduleInvoices(ctx context.Context, jobs *scheduler.Scheduler) error {
	return errors.Join(
		workflow.Handle(jobs, nightly, invoiceEveryone),
		jobs.PutSchedule(ctx, scheduler.Schedule{Name: "nightly", Cron: "0 2 * * *", Job: nightly.Job("accounting")}),
	)
}

func invoiceEveryone(ctx context.Context, run *workflow.Run, reportTo string) (int, error) {
	customers, err := workflow.Do(ctx, run, "list", listCustomers) // recorded, so the list is the same after a crash
	if err != nil {
		return 0, err
	}
	var members []scheduler.Job
	for _, customer := range customers {
		// The priority keeps an invoice from waiting behind its own tenant's backlog.
		members = append(members, invoice.Job(customer).With(scheduler.Options{Tenant: customer, Priority: 1}))
	}
	batch, err := workflow.CallBatch(ctx, run, "invoice", members)
	if err != nil && batch.State != scheduler.BatchFailed { // failed members still get a summary
		return 0, err
	}
	return batch.Succeeded, run.Do(ctx, "summary", func(context.Context, *workflow.Step) error {
		_, err := fmt.Println("to", reportTo+":", batch.Succeeded, "of", batch.Total, "invoices were sent tonight")
		return err
	})
}

func listCustomers(context.Context, *workflow.Step) ([]string, error) {
	return []string{"acme", "bakery", "closed down"}, nil
}

func invoiceTonight(ctx context.Context, jobs *scheduler.Scheduler) error {
	send := func(_ context.Context, _ *scheduler.Attempt, customer string) error {
		if customer == "closed down" {
			return scheduler.Permanent(errors.New("no such customer"))
		}
		return nil
	}
	if err := errors.Join(scheduler.Handle(jobs, invoice, send), scheduleInvoices(ctx, jobs)); err != nil {
		return err
	}
	receipt, err := jobs.Queue(scheduler.DefaultQueue).Schedule("nightly").Trigger(ctx)
	if err != nil {
		return err
	}
	_, err = nightly.Wait(ctx, receipt.JobRef)
	return err
}
