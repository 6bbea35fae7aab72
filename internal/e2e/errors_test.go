package e2e_test

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

func second[T any](_ T, err error) error { return err }

func TestEveryPackageRefusesBadInputWithErrInvalid(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	n := newNode(t, etcd, store.Config{})
	Must(n.st.Commit(ctx, n.ledger.Create("a", "")))(t)
	group, seat := Must(election.NewGroup(n.st, "g", election.GroupConfig{}))(t), election.New(n.st, "e")
	both := election.Duty{
		Lead:    func(context.Context, *election.Term) error { return nil },
		Prepare: func(context.Context) (election.LeadFunc, func(), error) { return nil, nil, nil },
	}
	hook := func(url string) webhook.Spec { return webhook.Spec{Name: "w", Topic: "t", URL: url} }
	for _, c := range []struct {
		cause string
		err   error
	}{
		{"TTL", second(lease.NewKeeper(etcd.Client(), lease.Config{TTL: -1}))},
		{"Timeout", second(store.Open(ctx, etcd.Client(), store.Config{Timeout: -1}))},
		{"too large", second(n.ledger.Get(ctx, strings.Repeat("x", 257)))},
		{"tenure.", second(n.st.Commit(ctx, store.NewCollection[int](n.st, "tenure.queues").Create("default", 0)))},
		{"NaN", second(n.st.Commit(ctx, store.NewStatuses[float64](n.ledger).Set(Must(n.ledger.Get(ctx, "a"))(t), math.NaN())))},
		{"not read", second(n.st.Commit(ctx, n.ledger.Update(store.Record[string]{Name: "a"})))},
		{"empty", second(election.New(n.st, "").Try(ctx))},
		{"callback is nil", group.Add(seat, election.Duty{})},
		{"Prepare", group.Add(seat, both)},
		{"Keep", second(compactor.New(n.st, compactor.Config{Keep: -1}))},
		{"Capacity", second(scheduler.New(n.st, scheduler.Config{Capacity: -1}))},
		{"Kind", scheduler.Job{}.Validate()},
		{"NaN", second(n.jobs.Enqueue(ctx, scheduler.NewKind[float64]("k").Job(math.NaN())))},
		{"61", n.jobs.PutSchedule(ctx, scheduler.Schedule{Name: "s", Cron: "61 * * * *", Job: pay.Job(0)})},
		{"Rate", n.jobs.Queue("").Configure(ctx, scheduler.QueueConfig{Rate: -1})},
		{"NaN", second(n.hooks.Publish(ctx, webhook.NewType[float64]("x").Event("t", math.NaN())))},
		{"URL", second(n.hooks.Create(ctx, hook("ftp://receiver.test")))},
		{"user info", hook("https://ann:%ff@receiver.test/").Validate()},
		{"not public", n.hooks.Validate(hook("http://10.0.0.1/"))},
		{"link-local", n.hooks.Validate(hook("http://[fe80::1]/"))},
		{"not public", Must(webhook.New(n.st, webhook.Config{}))(t).Validate(hook("http://LOCALHOST/"))},
		{"MaxBody", second(receive.New(receive.Config{MaxBody: -1}))},
		{"nil", second(admin.New(nil, admin.Config{}))},
	} {
		require.ErrorIs(t, c.err, store.ErrInvalid, c.cause)
		require.ErrorContains(t, c.err, c.cause)
	}
	for _, url := range []string{"http://localhost/", "http://127.0.0.1/", "https://receiver.test/"} {
		require.NoError(t, n.hooks.Validate(hook(url)))
	}
	require.NotErrorIs(t, second(n.ledger.Get(ctx, "b")), store.ErrInvalid)
}

func TestErrStuckIsOneError(t *testing.T) {
	require.ErrorIs(t, scheduler.ErrStuck, election.ErrStuck)
	require.ErrorIs(t, receive.ErrStuck, election.ErrStuck)
}
