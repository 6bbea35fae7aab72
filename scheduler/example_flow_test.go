package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
)

func ExampleTenantRef() {
	ctx, _, jobs, stop := run(scheduler.Config{Capacity: 1})
	defer stop()

	queue := jobs.Queue("")
	check(queue.Tenant("acme").Configure(ctx, scheduler.TenantConfig{Concurrency: 5, MaxBacklog: 10_000}))
	for range 100 {
		must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "all"}).With(scheduler.Options{Tenant: "acme"})))
	}
	must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{Tenant: "bakery"})))
	for _, tenant := range must(queue.Tenants(ctx)) {
		fmt.Println(tenant.Info.Name, "has", tenant.Ready)
	}

	started := make(chan string, 101)
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, _ Email) error {
		started <- job.Tenant()
		return nil
	}))
	firstTwo := []string{<-started, <-started}
	fmt.Println("the bakery is among the first two:", slices.Contains(firstTwo, "bakery"))
	// Output:
	// acme has 100
	// bakery has 1
	// the bakery is among the first two: true
}

func ExampleConfig_totalCapacity() {
	ctx, _, jobs, stop := run(scheduler.Config{TotalCapacity: 1}) // one job at a time, whatever its queue
	defer stop()

	sent := 0 // so this needs no lock
	check(scheduler.Handle(jobs, sendEmail, func(context.Context, *scheduler.Attempt, Email) error {
		sent++
		return nil
	}))
	eu := must(jobs.Enqueue(ctx, sendEmail.Job(Email{}).With(scheduler.Options{Queue: "eu"})))
	us := must(jobs.Enqueue(ctx, sendEmail.Job(Email{}).With(scheduler.Options{Queue: "us"})))
	fmt.Println(must(eu.Wait(ctx)).State, must(us.Wait(ctx)).State)
	// Output: succeeded succeeded
}

func ExampleOptions_expiry() {
	clock := schedulertest.NewClock(time.Now())
	ctx, _, jobs, stop := run(scheduler.Config{Clock: clock})
	defer stop()

	code := sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{ExpiresAfter: 10 * time.Minute})
	receipt := must(jobs.Enqueue(ctx, code))
	clock.Advance(10 * time.Minute) // and no worker has taken it
	fmt.Println(must(receipt.Wait(ctx)).State)
	// Output: expired
}

func ExampleOptions_debounce() {
	clock := schedulertest.NewClock(time.Now())
	ctx, _, jobs, stop := run(scheduler.Config{Clock: clock})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, printEmail))

	digest := scheduler.Options{Debounce: 30 * time.Second, DebounceMax: 5 * time.Minute, DebounceKey: "thread-7"}
	first := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(digest)))
	second := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann, bob"}).With(digest)))
	fmt.Println(first.Outcome, second.Outcome, first.ID == second.ID)
	clock.Advance(30 * time.Second)
	must(second.Wait(ctx))
	// Output:
	// stored replaced true
	// to ann, bob
}

func ExampleOptions_unique() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	reminder := sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{UniqueKey: "remind-ann"})
	first := must(jobs.Enqueue(ctx, reminder))
	second := must(jobs.Enqueue(ctx, reminder))
	fmt.Println(second.Outcome, second.ID == first.ID)

	check(scheduler.Handle(jobs, sendEmail, func(context.Context, *scheduler.Attempt, Email) error { return nil }))
	must(first.Wait(ctx))
	fmt.Println(must(jobs.Enqueue(ctx, reminder)).Outcome)
	// Output:
	// duplicate true
	// stored
}

func ExampleHandleChunks() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	cfg := scheduler.ChunkConfig{Size: 3, Wait: time.Minute}
	check(scheduler.HandleChunks(jobs, sendEmail, cfg, func(_ context.Context, emails []*scheduler.ChunkJob[Email]) error {
		fmt.Println("one call for", len(emails))
		for _, email := range emails {
			if email.Args.To == "" {
				email.Fail(scheduler.Permanent(errors.New("no address")))
			}
		}
		return nil // for all the others
	}))
	emails := []scheduler.Job{sendEmail.Job(Email{To: "ann"}), sendEmail.Job(Email{}), sendEmail.Job(Email{To: "bob"})}
	for _, receipt := range must(jobs.EnqueueMany(ctx, emails)) {
		fmt.Println(must(receipt.Wait(ctx)).State)
	}
	// Output:
	// one call for 3
	// succeeded
	// failed
	// succeeded
}
