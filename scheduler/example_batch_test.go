package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tenure/tenure/scheduler"
)

func ExampleBatchRef() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, _ *scheduler.Attempt, email Email) error {
		if email.To == "nobody" {
			return scheduler.Permanent(errors.New("no such mailbox"))
		}
		return nil
	}))

	summary := scheduler.NewKind[string]("summary")
	check(scheduler.Handle(jobs, summary, func(ctx context.Context, job *scheduler.Attempt, _ string) error {
		batch, _ := job.EndedBatch()
		fmt.Println(batch.Succeeded, "of", batch.Total, "were sent")
		for member, err := range jobs.Queue(batch.Queue).Batch(batch.Name).Unsuccessful(ctx) {
			if err != nil {
				return err
			}
			fmt.Println(string(member.Args), member.Errors[0].Text)
		}
		return nil
	}))

	var members []scheduler.Job
	for _, to := range []string{"ann", "bob", "nobody"} {
		members = append(members, sendEmail.Job(Email{To: to}).With(scheduler.Options{Batch: "june"}))
	}
	if _, err := jobs.EnqueueMany(ctx, members); err != nil {
		log.Panic(err)
	}
	then := summary.Job("june").With(scheduler.Options{ID: "june-summary"})
	if err := jobs.Queue("").Batch("june").Close(ctx, scheduler.BatchOptions{Then: &then}); err != nil {
		log.Panic(err)
	}

	must(jobs.Queue("").Batch("june").Wait(ctx))
	must(jobs.Queue("").Job(then.ID).Wait(ctx))
	// Output:
	// 2 of 3 were sent
	// {"To":"nobody"} no such mailbox
}
