package scheduler_test

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func ExampleAttempt_Slog() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	etcd := must(embedded.Start(ctx, embedded.Config{}))
	defer etcd.Close()
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))

	st, err := store.Open(ctx, etcd.Client(), store.Config{Node: "web-1", Slog: logger})
	check(err)
	defer func() { _ = st.Close() }()
	jobs := must(scheduler.New(st, scheduler.Config{}))
	check(scheduler.Handle(jobs, sendEmail, func(_ context.Context, job *scheduler.Attempt, email Email) error {
		job.Slog().Warn("the mailbox is nearly full", "to", email.To)
		stop()
		return nil
	}))
	must(jobs.Enqueue(ctx, sendEmail.Job(Email{To: "ann"}).With(scheduler.Options{ID: "m-1"})))
	check(jobs.Run(ctx))
	// Output: level=WARN msg="the mailbox is nearly full" node=web-1 queue=default kind=send-email job=m-1 attempt=1 to=ann
}
