package main

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/scheduler"
)

// An Email is the arguments of a job.
type Email struct{ To string }

var sendEmail = scheduler.NewKind[Email]("send-email")

func welcome(ctx context.Context, jobs *scheduler.Scheduler) error {
	// In each process that works these jobs:
	err := scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, email Email) error {
		fmt.Println("attempt", job.Number(), "to", email.To)
		return scheduler.SetResult(job, "delivered")
	})
	if err != nil {
		return err
	}

	// In any process:
	receipt, err := jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{MaxAttempts: 5}))
	if err != nil {
		return err
	}
	done, err := receipt.Wait(ctx) // only if you need the outcome
	if err != nil {
		return err
	}
	fmt.Println(done.State, string(done.Result))
	return nil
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
