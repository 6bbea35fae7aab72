package scheduler_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func ExampleQueueRef_RetryAll() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, _ *scheduler.Attempt, email Email) error {
		return scheduler.Permanent(fmt.Errorf("send to %q: connection refused", email.To))
	}))
	for _, to := range []string{"ann", "bob", "cy"} {
		must(must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: to}))).Wait(ctx))
	}

	queue := jobs.Queue("default")
	for _, group := range must(queue.DeadLetters(ctx, scheduler.Filter{})) {
		fmt.Println(group.Count, group.Kind, group.Cause)
		retried := must(queue.RetryAll(ctx, scheduler.Filter{Kind: group.Kind, Cause: group.Cause}))
		fmt.Println(retried, "retried")
	}
	// Output:
	// 3 send-email send to "…": connection refused
	// 3 retried
}

func ExampleJobRef_Why() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	receipt := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"})))
	fmt.Println(must(receipt.Why(ctx)).Reason)
	// Output: No worker of queue "default" handles its kind, "send-email".
}

func ExampleQueueRef_Reconfigure() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	queue := jobs.Queue("mail")
	check(queue.Configure(ctx, scheduler.QueueConfig{Concurrency: 5}))

	was := must(queue.Get(ctx)).Config
	check(queue.Configure(ctx, scheduler.QueueConfig{Concurrency: 2})) // another operator
	edited := was
	edited.Rate = 10
	err := queue.Reconfigure(ctx, was, edited)
	fmt.Println(errors.Is(err, store.ErrConflict))
	// Output: true
}

func ExampleScheduler_UpdateSchedule() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	check(jobs.CreateSchedule(ctx, scheduler.Schedule{Name: "digest", Cron: "@daily", Job: sendEmail.Job(Email{To: "ann"})}))

	info := must(jobs.Queue("default").Schedule("digest").Get(ctx))
	info.Cron = "@weekly"
	fmt.Println(jobs.UpdateSchedule(ctx, info))
	info.Cron = "@monthly"
	fmt.Println(errors.Is(jobs.UpdateSchedule(ctx, info), store.ErrConflict)) // info is from before the last edit
	// Output:
	// <nil>
	// true
}

func ExampleJobRef_AsSeen() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	job := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"})))
	seen := must(job.Get(ctx))

	check(job.Cancel(ctx)) // another operator
	err := job.AsSeen(seen.Incarnation, seen.State).Delete(ctx)
	fmt.Println(errors.Is(err, store.ErrConflict))
	// Output: true
}

func ExampleJobRef_RunAgain() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, _ *scheduler.Attempt, email Email) error {
		fmt.Println("to", email.To)
		return nil
	}))
	job := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"})))
	must(job.Wait(ctx))

	fmt.Println("refused:", errors.Is(job.Retry(ctx), store.ErrConflict))
	check(job.RunAgain(ctx))
	must(job.Wait(ctx))
	// Output:
	// to ann
	// refused: true
	// to ann
}
