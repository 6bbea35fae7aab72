package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// fill leaves a store in the middle of all kinds of work, and returns its dump.
func fill(t *testing.T) string {
	etcd := Start(t)
	s := newShop(t, etcd, taken)
	s.fillRecords(t)
	s.fillSchedules(t, etcd)
	s.fillJobs(t)
	s.fillFlowControl(t)
	s.fillBatches(t)
	s.fillRuns(t)
	s.fillSales(t)
	s.fillCapped(t)
	s.fillNotes(t, etcd)
	s.fillPartners(t)
	s.fillWebhooks(t)
	return dump(t, etcd)
}

func (s *shop) fillRecords(t *testing.T) {
	ctx := Context(t)
	Must(s.st.Commit(ctx, s.orders.Create(oddName, "new"), s.orders.Create("o-2", "refunded", "archive")))(t)
	Must(s.orders.Modify(ctx, oddName, func(state *string) error { *state = "paid"; return nil }))(t)
	order := Must(s.orders.Get(ctx, oddName))(t)
	Must(s.st.Commit(ctx, s.progress.Set(order, "packed"), store.Owned[int](order.AsOwner(), "lines").Create("socks", 3),
		s.orders.Delete(Must(s.orders.Get(ctx, "o-2"))(t))))(t)
	Must(election.Bound(order.AsOwner(), "packer").Campaign(ctx))(t)
}

func (s *shop) fillJobs(t *testing.T) {
	ctx, started := Context(t), make(chan struct{})
	require.NoError(t, errors.Join(
		s.jobs.Queue("").Configure(ctx, mailConfig),
		s.jobs.Queue("held").Pause(ctx),
		s.jobs.DeclareSchedules(ctx, "shop", nightly, hourly),
		s.jobs.Queue("").Schedule(hourly.Name).Pause(ctx),
		scheduler.Handle(s.jobs, mail, func(ctx context.Context, job *scheduler.Attempt, to string) error {
			switch to {
			case "failed":
				return scheduler.Permanent(errors.New("no such address"))
			case "retrying":
				return scheduler.RetryAfter(48*time.Hour, errors.New("greylisted"))
			case "running":
				err := scheduler.SaveProgress(ctx, job, 7)
				close(started)
				<-ctx.Done()
				return err
			}
			return scheduler.SetResult(job, "sent")
		})))
	Run(t, s.jobs.Run)
	s.clock.Advance(15 * time.Hour) // past the first nightly tick
	enqueue := func(kind scheduler.Kind[string], id string, o scheduler.Options) scheduler.Receipt {
		o.ID = id
		return Must(s.jobs.Enqueue(ctx, kind.Job(id).With(o)))(t)
	}
	Must(enqueue(mail, "succeeded", scheduler.Options{}).Wait(ctx))(t)
	Must(enqueue(mail, "failed", scheduler.Options{OnFailure: new(letter.Job("follow-up"))}).Wait(ctx))(t)
	require.NoError(t, enqueue(letter, "cancelled", scheduler.Options{}).Cancel(ctx))
	enqueue(mail, "scheduled", scheduledOptions)
	enqueue(mail, "held", scheduler.Options{Queue: "held"})
	enqueue(letter, "ready", scheduler.Options{})
	Must(s.jobs.Enqueue(ctx, letter.Job(strings.Repeat("long ", 60))))(t)
	enqueue(mail, "running", scheduler.Options{Key: "ann"})
	enqueue(mail, "behind", scheduler.Options{Key: "ann"})
	retrying := enqueue(mail, "retrying", scheduler.Options{})
	Receive(t, started)
	Until(t, "an attempt has failed, and the tick's job is done", func() bool {
		return Must(retrying.Get(ctx))(t).Failures == 1 &&
			Must(s.jobs.Queue("").Schedule(nightly.Name).Get(ctx))(t).Status.LastOutcome == scheduler.Succeeded
	})
}

func (s *shop) fillWebhooks(t *testing.T) {
	ctx := Context(t)
	s.answer = func(r *http.Request) int {
		switch number := r.Header.Get("Tenure-Event-Number"); {
		case r.URL.Path == "/gone":
			return http.StatusGone
		case number == "2":
			return http.StatusInternalServerError
		}
		return http.StatusNoContent
	}
	publish := func(topic string, first, last int) {
		for n := first; n <= last; n++ {
			Must(s.hooks.Publish(ctx, event(topic, n)))(t)
		}
	}
	require.NoError(t, s.hooks.Topic("orders").Configure(ctx, webhook.TopicConfig{Retention: century}))
	require.NoError(t, s.hooks.Topic("trimmed").Configure(ctx, webhook.TopicConfig{Retention: century, MaxEvents: 10, Dedup: century}))
	Must(s.hooks.Create(ctx, crm))(t)
	Must(s.hooks.Webhook(crm.Name).Rotate(ctx, newSecret, century))(t)
	Must(s.hooks.Create(ctx, webhook.Spec{
		Name: "impatient", Topic: "orders", URL: "http://shop.example/impatient", Secret: oldSecret, MaxAttempts: 1, AlertTopic: "alerts",
	}))(t)
	Must(s.hooks.Create(ctx, webhook.Spec{Name: "gone", Topic: "orders", URL: "http://shop.example/gone", Secret: oldSecret}))(t)

	stop := Run(t, s.hooks.Run)
	publish("orders", 1, 4)
	publish("trimmed", 1, 10)
	status := func(name string) webhook.Status { return Must(s.hooks.Webhook(name).Status(ctx))(t) }
	Until(t, "each webhook has met its fate, and a topic is trimmed", func() bool {
		return !status(crm.Name).FailingSince.IsZero() && status("impatient").Cursor == 4 && status("gone").Info.Disabled != "" &&
			Must(s.hooks.Topic("trimmed").Get(ctx))(t).First > 1
	})
	require.NoError(t, stop())

	Must(Must(webhook.New(s.st, webhook.Config{}))(t).Create(ctx, webhook.Spec{ // without keys
		Name: "paused", Topic: "orders", URL: "http://shop.example/paused", Secret: oldSecret, Start: webhook.Position{Number: 4},
	}))(t)
	require.NoError(t, s.hooks.Webhook("paused").Pause(ctx))
	require.NoError(t, s.hooks.Webhook("paused").Replay(ctx, 1, 2))
	publish("orders", 5, 6) // these have no number yet
}

func event(topic string, n int) webhook.Event {
	return webhook.Event{Topic: topic, Type: "order.paid", ID: fmt.Sprint("e-", n), Payload: fmt.Appendf(nil, "order %d", n), ContentType: "text/plain"}
}
