package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/scheduler"
)

func shareFairly(ctx context.Context, jobs *scheduler.Scheduler) error {
	// Settings are optional. These are for every tenant, and then for one.
	queue := jobs.Queue(scheduler.DefaultQueue)
	everyone := scheduler.TenantConfig{Concurrency: 10, MaxBacklog: 10_000}
	if err := queue.Configure(ctx, scheduler.QueueConfig{TenantDefaults: everyone}); err != nil {
		return err
	}
	if err := queue.Tenant("acme").Configure(ctx, scheduler.TenantConfig{Weight: 3}); err != nil {
		return err
	}

	_, err := jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{Tenant: "bakery"}))
	if errors.Is(err, scheduler.ErrTenantFull) {
		return fmt.Errorf("the bakery must slow down: %w", err) // other tenants can still enqueue
	}
	return err
}

func insertInChunks(ctx context.Context, jobs *scheduler.Scheduler) error {
	cfg := scheduler.ChunkConfig{Size: 50, Wait: 100 * time.Millisecond}
	err := scheduler.HandleChunks(jobs, sendEmail.Kind, cfg, func(_ context.Context, emails []*scheduler.ChunkJob[Email]) error {
		for _, email := range emails {
			if email.Args.To == "" {
				email.Fail(scheduler.Permanent(errors.New("no address")))
			}
		}
		fmt.Println("one call for", len(emails))
		return nil // the outcome of all the others
	})
	if err != nil {
		return err
	}
	receipts, err := jobs.EnqueueMany(ctx, []scheduler.Job{sendEmail.Job(Email{}), sendEmail.Job(Email{To: "ann"})})
	if err != nil {
		return err
	}
	_, err = receipts[1].Wait(ctx)
	return err
}
