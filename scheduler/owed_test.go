package scheduler_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func failForGood(context.Context, *scheduler.Attempt, int) error {
	return scheduler.Permanent(errors.New("no"))
}

func (n *node) deadLetter(o options) { n.outcome(n.enqueue(0, o), scheduler.Failed) }

func TestDeadLettersOutlastCancelledJobsTimeAndALackOfSpace(t *testing.T) {
	etcd, n, clock := single(t)
	ctx := Context(t)
	n.handle(failForGood)
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{KeepCancelledBytes: 25_000}))
	n.deadLetter(options{})
	n.deadLetter(options{})
	for range 10 {
		require.NoError(t, Must(n.Enqueue(ctx, scheduler.NewKind[string]("large").Job(strings.Repeat("x", 10_000))))(t).Cancel(ctx))
	}
	Until(t, "the oldest cancelled jobs are gone", func() bool { return n.count(scheduler.Cancelled) == 2 })

	etcd.Put("/tenure/allowance", "1")
	clock.Advance(10 * 365 * 24 * time.Hour)
	Until(t, "all cancelled jobs are gone", func() bool { return n.count(scheduler.Cancelled) == 0 })
	n.barrier()
	require.Equal(t, 2, n.count(scheduler.Failed))

	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{KeepFailed: scheduler.Retention{Count: 1}}))
	Until(t, "a retention that someone has set applies", func() bool { return n.count(scheduler.Failed) == 1 })
}

func TestAtTheirCapDeadLettersRefuseOnlyTheirSource(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	n.handle(failForGood)
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{MaxDeadLetters: 20}))
	n.deadLetter(options{Tenant: "quiet"})
	for range 19 {
		n.deadLetter(options{Tenant: "noisy"})
	}
	try := func(kind, tenant string) error {
		_, err := n.Enqueue(ctx, scheduler.Job{Kind: kind}.With(options{Tenant: tenant, After: time.Hour}))
		return err
	}
	Until(t, "the source is refused", func() bool { return try("work", "noisy") != nil })
	err := try("work", "noisy")
	require.ErrorIs(t, err, scheduler.ErrDeadLettersFull)
	require.ErrorIs(t, err, scheduler.ErrQueueFull)
	require.ErrorContains(t, err, "tenure jobs dead-letters")
	require.NoError(t, try("work", "quiet"))
	require.NoError(t, try("other", "noisy"))
	require.Equal(t, 20, n.count(scheduler.Failed))

	Must(n.Purge(ctx, scheduler.Filter{States: []scheduler.State{scheduler.Failed}, Tenant: "noisy"}))(t)
	Until(t, "it is let in again", func() bool { return try("work", "noisy") == nil })
}

func TestNoJobVanishesAsTheDuplicateOfOtherWork(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	first := work.Job(1).With(options{ID: "42", Tenant: "acme"})
	Must(n.Enqueue(ctx, first))(t)
	require.Equal(t, store.Duplicate, Must(n.Enqueue(ctx, first))(t).Outcome)
	for _, other := range []scheduler.Job{first.With(options{Tenant: "globex"}), scheduler.Job{Kind: "mail"}.With(first.Options)} {
		_, err := n.Enqueue(ctx, other)
		require.ErrorIs(t, err, scheduler.ErrIDTaken)
		_, err = n.EnqueueMany(ctx, []scheduler.Job{other})
		require.ErrorIs(t, err, scheduler.ErrIDTaken)
		_, err = n.st.Commit(ctx, n.EnqueueWrite(other))
		require.ErrorIs(t, err, scheduler.ErrIDTaken)
	}
	_, err := n.Replace(ctx, first.With(options{Tenant: "globex"}))
	require.ErrorIs(t, err, scheduler.ErrIDTaken)

	n.submit(1, options{UniqueKey: "sync", Tenant: "acme"}, store.Stored)
	n.submit(1, options{UniqueKey: "sync", Tenant: "globex"}, store.Stored)
	n.submit(1, options{UniqueKey: "sync", Tenant: "globex"}, store.Duplicate)
}

func TestATickBringsARetryForwardUnlessTheHandlerChoseTheWait(t *testing.T) {
	_, n, clock := single(t)
	calls := n.puppet(false)
	n.put(scheduler.Schedule{Cron: "* * * * *", Job: work.Job(0).With(options{Backoff: time.Hour})})
	clock.Advance(time.Minute)
	first := Receive(t, calls)
	first.result <- errors.New("down")
	job := n.Job(first.ID())
	n.released(job)

	clock.Advance(time.Minute)
	second := Receive(t, calls)
	require.Equal(t, first.ID(), second.ID())
	second.result <- scheduler.RetryAfter(time.Hour, errors.New("throttled"))
	n.released(job)

	clock.Advance(time.Minute)
	n.caughtUp(clock)
	n.barrier()
	require.Empty(t, calls)
	require.Equal(t, scheduler.Scheduled, n.get(job).State)
}

func TestConfigureUndoesNothingThatAnOperatorHasSet(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	config := func() scheduler.QueueConfig { return Must(n.QueueRef.Get(ctx))(t).Config }
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{Concurrency: 5, MaxBacklog: 10}))
	edited := config()
	edited.KeepSucceeded.Age = 90 * 24 * time.Hour
	edited.Rate = 3
	require.NoError(t, n.Reconfigure(ctx, config(), edited))

	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{Concurrency: 6}))
	require.Equal(t, scheduler.QueueConfig{Concurrency: 6, Rate: 3, KeepSucceeded: edited.KeepSucceeded}, config())
}

func TestADebounceWithAKeyLimitIsRefused(t *testing.T) {
	_, n, _ := single(t)
	_, err := n.Enqueue(Context(t), work.Job(0).With(options{Key: "k", KeyLimit: 5, Debounce: time.Second}))
	require.ErrorContains(t, err, "KeyLimit")
}

func TestABulkActRefusesAnEmptyFilter(t *testing.T) {
	_, n, _ := single(t)
	job := n.enqueue(0, options{})
	_, err := n.Purge(Context(t), scheduler.Filter{})
	require.ErrorIs(t, err, store.ErrInvalid)
	_, err = n.CancelAll(Context(t), scheduler.Filter{})
	require.ErrorIs(t, err, store.ErrInvalid)
	require.Equal(t, scheduler.Ready, n.get(job).State)
}

func TestAnActCanNameWhatWasSeen(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	job := n.enqueue(0, options{ID: "j"})
	seen := n.get(job)
	n.handle(succeed)
	n.outcome(job, scheduler.Succeeded)
	require.ErrorIs(t, job.Retry(ctx), store.ErrConflict)
	require.ErrorIs(t, job.AsSeen(seen.Incarnation, seen.State).Delete(ctx), store.ErrConflict)
	require.NoError(t, job.AsSeen(seen.Incarnation, scheduler.Succeeded).RunAgain(ctx))
	n.outcome(job, scheduler.Succeeded)

	require.NoError(t, job.Delete(ctx))
	n.enqueue(0, options{ID: "j", After: time.Hour})
	old := job.AsSeen(seen.Incarnation, "")
	for _, act := range []func(context.Context) error{old.Cancel, old.Retry, old.Delete} {
		require.ErrorContains(t, act(ctx), "made anew")
	}
	require.Equal(t, scheduler.Scheduled, n.get(job).State)
}
