package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

var (
	report   = scheduler.NewKind[string]("report")
	checkout = workflow.New[Order, string]("checkout")
)

func work(ctx context.Context) error {
	node, err := tenure.Open(ctx, tenure.Config{}) // on the etcd at $TENURE_ENDPOINTS, or that of "tenure serve"
	if err != nil {
		return err
	}
	defer node.Close()
	if err := register(ctx, node.Jobs); err != nil {
		return err
	}
	return node.Run(ctx) // until ctx ends; then it drains
}

func register(ctx context.Context, jobs *scheduler.Scheduler) error {
	return errors.Join(
		// A job is retried if it fails or its process dies, and gets one recorded outcome.
		scheduler.Handle(jobs, report, func(ctx context.Context, _ *scheduler.Attempt, to string) error {
			return mailReport(ctx, to)
		}),
		// A schedule makes one job for each tick, however many processes run this code.
		jobs.PutSchedule(ctx, scheduler.Schedule{Name: "daily", Cron: "0 6 * * *", Job: report.Job("board")}),
		// A workflow goes on after a crash, and does not repeat a recorded step.
		workflow.Handle(jobs, checkout, func(ctx context.Context, run *workflow.Run, order Order) (string, error) {
			run.Undo(ctx, "refund", order.refund) // runs if the workflow fails
			if err := run.Do(ctx, "charge", order.charge); err != nil {
				return "", err
			}
			return workflow.Do(ctx, run, "ship", order.ship)
		}),
	)
}

// readme has one process enqueue a run, and another work it.
func readme(ctx context.Context, jobs *scheduler.Scheduler) error {
	receipt, err := jobs.Enqueue(ctx, checkout.Job(Order{ID: "o-1"}))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	return tenure.Run(ctx, work, func(ctx context.Context) error {
		defer stop()
		tracking, err := checkout.Wait(ctx, receipt.JobRef)
		fmt.Println("shipped as", tracking)
		return err
	})
}

func mailReport(_ context.Context, to string) error {
	_, err := fmt.Println("a report for", to)
	return err
}

// An Order is the arguments of the workflow.
type Order struct{ ID string }

func (o Order) charge(context.Context, *workflow.Step) error {
	_, err := fmt.Println("charged for", o.ID)
	return err
}

func (o Order) refund(context.Context, *workflow.Step) error {
	_, err := fmt.Println("refunded", o.ID)
	return err
}

func (o Order) ship(context.Context, *workflow.Step) (string, error) { return "DHL-" + o.ID, nil }
