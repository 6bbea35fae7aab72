package main

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/scheduler"
)

// An Email is the arguments of a job.
type Email struct{ To string }

var sendEmail = scheduler.NewResultKind[Email, string]("send-email")

func welcome(ctx context.Context, jobs *scheduler.Scheduler) error {
	// In each process that works these jobs:
	err := scheduler.HandleResult(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, email Email) (string, error) {
		fmt.Println("attempt", job.Number(), "to", email.To)
		return "delivered", nil
	})
	if err != nil {
		return err
	}

	// In any process:
	receipt, err := jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{MaxAttempts: 5}))
	if err != nil {
		return err
	}
	result, err := sendEmail.Wait(ctx, receipt.JobRef) // only if you need the outcome
	fmt.Println(result)
	return err
}

func retryDeadLetters(ctx context.Context, jobs *scheduler.Scheduler) error {
	queue := jobs.Queue(scheduler.DefaultQueue)
	groups, err := queue.DeadLetters(ctx, scheduler.Filter{})
	if err != nil {
		return err
	}
	for _, group := range groups {
		retried, err := queue.RetryAll(ctx, scheduler.Filter{Kind: group.Kind, Cause: group.Cause})
		if err != nil {
			return err
		}
		fmt.Println("retried", retried, "that had failed with", group.Cause)
	}
	return nil
}
