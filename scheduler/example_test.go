package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

type Email struct{ To string }

var sendEmail = scheduler.NewKind[Email]("send-email")

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// run starts a scheduler on a throwaway etcd.
func run(cfg scheduler.Config) (ctx context.Context, st *store.Store, jobs *scheduler.Scheduler, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	etcd := must(embedded.Start(ctx, embedded.Config{}))
	st = must(store.Open(ctx, etcd.Client(), store.Config{}))
	jobs = must(scheduler.New(st, cfg))
	var running sync.WaitGroup
	running.Go(func() { check(jobs.Run(ctx)) })
	return ctx, st, jobs, func() {
		cancel()
		running.Wait()
		check(errors.Join(st.Close(), etcd.Close()))
	}
}

func printEmail(_ context.Context, _ *scheduler.Attempt, email Email) error {
	fmt.Println("to", email.To)
	return nil
}

func ExampleHandle() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, email Email) error {
		fmt.Println("attempt", job.Number(), "to", email.To)
		return scheduler.SetResult(job, "delivered")
	}))
	receipt := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"})))
	done := must(receipt.Wait(ctx))
	fmt.Println(done.State, string(done.Result))
	// Output:
	// attempt 1 to ann
	// succeeded "delivered"
}

func ExampleMiddleware() {
	ctx, _, jobs, stop := run(scheduler.Config{Middleware: []scheduler.Middleware{
		func(ctx context.Context, job *scheduler.Attempt, next func(context.Context) error) error {
			defer fmt.Println("after", job.Kind())
			return next(ctx)
		},
	}})
	defer stop()

	check(scheduler.Handle(jobs, sendEmail, printEmail))
	must(must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}))).Wait(ctx))
	// Output:
	// to ann
	// after send-email
}

func ExampleScheduler_Enqueue_later() {
	clock := schedulertest.NewClock(time.Now())
	ctx, _, jobs, stop := run(scheduler.Config{Clock: clock})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, printEmail))

	reminder := sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{After: time.Hour})
	receipt := must(jobs.Enqueue(ctx, reminder))
	fmt.Println(must(receipt.Get(ctx)).State)
	clock.Advance(2 * time.Hour)
	must(receipt.Wait(ctx))
	// Output:
	// scheduled
	// to ann
}

func ExampleScheduler_EnqueueMany() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	var welcomes []scheduler.Job
	for _, to := range []string{"ann", "bob", "ann"} {
		welcomes = append(welcomes, sendEmail.Job(Email{To: to}).With(scheduler.Options{ID: "welcome-" + to}))
	}
	for _, receipt := range must(jobs.EnqueueMany(ctx, welcomes)) {
		fmt.Println(receipt.ID, receipt.Outcome)
	}
	// Output:
	// welcome-ann stored
	// welcome-bob stored
	// welcome-ann duplicate
}

func ExampleScheduler_Replace() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	// Each change puts the digest off again, so only one is sent.
	digest := sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{ID: "digest-ann", After: time.Hour})
	for range 2 {
		fmt.Println(must(jobs.Replace(ctx, digest)).Outcome)
	}
	// Output:
	// stored
	// replaced
}

func ExampleScheduler_EnqueueWrite() {
	ctx, st, jobs, stop := run(scheduler.Config{})
	defer stop()

	users := store.NewCollection[string](st, "users")
	for range 2 {
		_, err := st.Commit(ctx, users.Create("ann", "Ann"), jobs.EnqueueWrite(sendEmail.Job(Email{To: "ann"})))
		fmt.Println(err)
	}
	fmt.Println(must(jobs.Queue("default").Counts(ctx)).States)
	// Output:
	// <nil>
	// create users "ann": already exists
	// map[ready:1]
}

func ExampleOptions_priority() {
	ctx, _, jobs, stop := run(scheduler.Config{Capacity: 1})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, printEmail))

	receipts := must(jobs.EnqueueMany(ctx, []scheduler.Job{
		sendEmail.Job(Email{To: "everyone"}),
		sendEmail.Job(Email{To: "on-call"}).With(scheduler.Options{Priority: 10}),
	}))
	must(receipts[0].Wait(ctx))
	// Output:
	// to on-call
	// to everyone
}

func ExampleOptions_key() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, printEmail))

	// Jobs that share a key run one at a time, in order, across all processes.
	thread := sendEmail.With(scheduler.Options{Key: "thread-7"})
	receipts := must(jobs.EnqueueMany(ctx, []scheduler.Job{thread.Job(Email{"ann"}), thread.Job(Email{"bob"}), thread.Job(Email{"cy"})}))
	must(receipts[2].Wait(ctx))
	// Output:
	// to ann
	// to bob
	// to cy
}

func ExampleOptions_retries() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	impatient := sendEmail.With(scheduler.Options{Timeout: time.Millisecond, MaxAttempts: 2, Backoff: time.Millisecond})
	check(scheduler.Handle(jobs, impatient, func(ctx context.Context, _ *scheduler.Attempt, _ Email) error {
		<-ctx.Done()
		return context.Cause(ctx)
	}))
	dead := must(must(jobs.Enqueue(ctx, impatient.Job(Email{To: "ann"}))).Wait(ctx))
	for _, e := range dead.Errors {
		fmt.Println(e.Attempt, e.Text)
	}
	fmt.Println(dead.State)
	// Output:
	// 1 the attempt timed out
	// 2 the attempt timed out
	// failed
}

func ExampleOptions_onFailure() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	charge := scheduler.NewKind[int]("charge")
	check(scheduler.Handle(jobs, sendEmail, printEmail))
	check(scheduler.Handle(jobs, charge, func(context.Context, *scheduler.Attempt, int) error {
		return scheduler.Permanent(errors.New("the card was declined"))
	}))

	apology := sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{ID: "apology"})
	must(must(jobs.Enqueue(ctx, charge.Job(100).With(scheduler.Options{OnFailure: &apology}))).Wait(ctx))
	must(jobs.Queue("default").Job("apology").Wait(ctx))
	// Output: to ann
}

func ExampleRetryAfter() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	answers := make(chan error, 3)
	answers <- scheduler.Snooze(time.Millisecond)
	answers <- scheduler.RetryAfter(time.Millisecond, errors.New("throttled"))
	answers <- scheduler.Permanent(errors.New("no such mailbox"))
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, _ Email) error {
		err := <-answers
		fmt.Println("attempt", job.Number(), err)
		return err
	}))
	fmt.Println(must(must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}))).Wait(ctx)).State)
	// Output:
	// attempt 1 snoozed for 1ms
	// attempt 1 throttled
	// attempt 2 no such mailbox
	// failed
}

func ExampleAttempt_OnSuccess() {
	ctx, st, jobs, stop := run(scheduler.Config{})
	defer stop()

	sent := store.NewCollection[int](st, "sent")
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, email Email) error {
		job.OnSuccess(sent.Create(email.To, job.Number()))
		if job.Number() == 1 {
			return scheduler.RetryAfter(0, errors.New("try again")) // so the record is not written
		}
		return nil
	}))
	must(must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}))).Wait(ctx))
	fmt.Println("written by attempt", must(sent.Get(ctx, "ann")).Value)
	// Output: written by attempt 2
}

func ExampleSaveProgress() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	export := scheduler.NewKind[int]("export")
	check(scheduler.Handle(jobs, export, func(ctx context.Context, job *scheduler.Attempt, pages int) error {
		for page := must(scheduler.Progress[int](job)) + 1; page <= pages; page++ {
			if page == 3 && job.Number() == 1 {
				return scheduler.RetryAfter(0, errors.New("the connection broke"))
			}
			fmt.Println("attempt", job.Number(), "page", page)
			if err := scheduler.SaveProgress(ctx, job, page); err != nil {
				return err
			}
		}
		return nil
	}))
	must(must(jobs.Enqueue(ctx, export.Job(3))).Wait(ctx))
	// Output:
	// attempt 1 page 1
	// attempt 1 page 2
	// attempt 2 page 3
}

func ExampleJobRef_Cancel() {
	ctx, st, jobs, stop := run(scheduler.Config{})
	defer stop()

	started, sent := make(chan struct{}), store.NewCollection[bool](st, "sent")
	check(scheduler.Handle(jobs, sendEmail, func(ctx context.Context, job *scheduler.Attempt, email Email) error {
		close(started)
		<-ctx.Done()
		_, err := job.Commit(context.WithoutCancel(ctx), sent.Create(email.To, true))
		fmt.Println(context.Cause(ctx), "- fenced:", errors.Is(err, store.ErrFenced))
		return err
	}))
	receipt := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"})))
	<-started
	check(receipt.Cancel(ctx))
	// Output: the job was cancelled - fenced: true
}

func ExampleQueueRef_Jobs() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	for _, to := range []string{"ann", "bob", "cy"} {
		check(must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: to}).With(scheduler.Options{ID: to}))).Cancel(ctx))
	}

	q, cancelled := jobs.Queue("default"), scheduler.Filter{States: []scheduler.State{scheduler.Cancelled}}
	check(q.Job("bob").Retry(ctx))
	for job, err := range q.Jobs(ctx, cancelled) {
		check(err)
		fmt.Println(job.ID, job.State)
	}
	fmt.Println(must(q.Purge(ctx, cancelled)), "purged; waiting for a worker:", must(q.Counts(ctx)).Unserved)
	// Output:
	// ann cancelled
	// cy cancelled
	// 2 purged; waiting for a worker: map[send-email:1]
}

func ExampleQueueRef_Configure() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	check(jobs.Queue("mail").Configure(ctx, scheduler.QueueConfig{
		Concurrency: 5, Rate: 10, MaxBacklog: 50_000,
		KeepSucceeded: scheduler.Retention{Age: time.Hour, Count: 1000},
	}))
	fmt.Println(must(jobs.Queue("mail").Get(ctx)).Config.Concurrency)
	// Output: 5
}

func ExampleQueueRef_Pause() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	check(scheduler.Handle(jobs, sendEmail, printEmail))

	q := jobs.Queue("default")
	check(q.Pause(ctx))
	receipt := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"})))
	fmt.Println(must(receipt.Get(ctx)).State)
	check(q.Resume(ctx))
	must(receipt.Wait(ctx))
	check(q.Delete(ctx))
	fmt.Println(len(must(jobs.Queues(ctx))), "queues")
	// Output:
	// ready
	// to ann
	// 0 queues
}

func ExampleScheduler_PutSchedule() {
	clock := schedulertest.NewClock(time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC))
	ctx, _, jobs, stop := run(scheduler.Config{Clock: clock})
	defer stop()
	ticks := make(chan time.Time, 2)
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, _ Email) error {
		ticks <- job.ScheduledAt()
		return nil
	}))

	check(jobs.PutSchedule(ctx, scheduler.Schedule{
		Name: "report", Cron: "0 6 * * MON-FRI", Zone: "Europe/Berlin", Job: sendEmail.Job(Email{To: "board"}),
		Missed: scheduler.MissedAll, Overlap: scheduler.OverlapQueue,
	}))
	clock.Advance(48 * time.Hour)
	fmt.Println(<-ticks)
	fmt.Println(<-ticks)
	fmt.Println("next:", must(jobs.Queue("default").Schedule("report").Get(ctx)).Status.Next)
	// Output:
	// 2027-01-05 05:00:00 +0000 UTC
	// 2027-01-06 05:00:00 +0000 UTC
	// next: 2027-01-07 05:00:00 +0000 UTC
}

func ExampleSchedule_Preview() {
	lastFriday := scheduler.Schedule{Cron: "0 17 * * 5L", Zone: "America/New_York"}
	for _, tick := range must(lastFriday.Preview(time.Date(2027, 2, 1, 0, 0, 0, 0, time.UTC), 2)) {
		fmt.Println(tick)
	}
	// Output:
	// 2027-02-26 22:00:00 +0000 UTC
	// 2027-03-26 21:00:00 +0000 UTC
}

func ExampleScheduler_DeclareSchedules() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	daily := scheduler.Schedule{Name: "daily", Cron: "@daily", Job: sendEmail.Job(Email{To: "team"})}
	weekly := scheduler.Schedule{Name: "weekly", Cron: "@weekly", Job: sendEmail.Job(Email{To: "board"})}

	check(jobs.DeclareSchedules(ctx, "mailer", daily, weekly))
	check(jobs.DeclareSchedules(ctx, "mailer", weekly)) // a later version of the service
	for info, err := range jobs.Queue("default").Schedules(ctx) {
		check(err)
		fmt.Println(info.Name)
	}
	// Output: weekly
}

func ExampleScheduleRef_Backfill() {
	now := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	ctx, _, jobs, stop := run(scheduler.Config{Clock: schedulertest.NewClock(now)})
	defer stop()
	check(jobs.PutSchedule(ctx, scheduler.Schedule{Name: "daily", Cron: "@daily", Job: sendEmail.Job(Email{To: "team"})}))

	daily := jobs.Queue("default").Schedule("daily")
	check(daily.Pause(ctx))
	receipts := append(must(daily.Backfill(ctx, now.AddDate(0, 0, -2), now)), must(daily.Trigger(ctx)))
	for _, receipt := range receipts {
		fmt.Println(must(receipt.Get(ctx)).ScheduledAt)
	}
	// Output:
	// 2027-01-03 00:00:00 +0000 UTC
	// 2027-01-04 00:00:00 +0000 UTC
	// 2027-01-04 12:00:00 +0000 UTC
}

func ExampleOptions_onCancel() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	check(scheduler.Handle(jobs, sendEmail, printEmail))
	apology := sendEmail.Job(Email{To: "support"}).With(scheduler.Options{ID: "apology"})
	reminder := must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{After: time.Hour, OnCancel: &apology})))
	check(reminder.Cancel(ctx))
	must(jobs.Queue("").Job("apology").Wait(ctx))
	// Output: to support
}

func ExampleScheduler_Statuses() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	check(jobs.Queue("mail").Configure(ctx, scheduler.QueueConfig{KeepSucceededBytes: 16 << 20}))
	must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{Queue: "mail"})))
	for _, queue := range must(jobs.Statuses(ctx)) {
		fmt.Println(queue.Info.Name, "has nobody to handle", queue.Counts.Unserved)
	}
	// Output: mail has nobody to handle map[send-email:1]
}

func ExampleHandleResult() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()

	half := scheduler.NewResultKind[int, int]("half").With(scheduler.Options{Queue: "sums"})
	check(scheduler.HandleResult(jobs, half, func(_ context.Context, _ *scheduler.Attempt, n int) (int, error) {
		if n%2 == 1 {
			return 0, scheduler.Permanent(errors.New("it is odd"))
		}
		return n / 2, nil
	}))
	fmt.Println(half.Wait(ctx, must(jobs.Enqueue(ctx, half.Job(42))).JobRef))

	_, err := half.Wait(ctx, must(jobs.Enqueue(ctx, half.Job(7))).JobRef)
	if failed, ok := errors.AsType[*scheduler.JobError](err); ok {
		fmt.Println(failed.State, failed.Errors[0].Text)
	}
	// Output:
	// 21 <nil>
	// failed it is odd
}
