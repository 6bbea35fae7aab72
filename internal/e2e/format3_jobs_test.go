package e2e_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
)

// The jobs that only dumps of format 3 and later have.
var (
	cappedJob    = scheduler.NewKind[string]("capped").With(scheduler.Options{Queue: "capped"})
	cappedConfig = scheduler.QueueConfig{MaxDeadLetters: 1, MaxDeadLetterBytes: 1 << 20, KeepCancelled: forever, Concurrency: 3}
)

func (s *shop) fillCapped(t *testing.T) {
	ctx, queue := Context(t), s.jobs.Queue("capped")
	require.NoError(t, errors.Join(
		queue.Configure(ctx, cappedConfig),
		scheduler.Handle(s.jobs, cappedJob, func(context.Context, *scheduler.Attempt, string) error { return errors.New("no") })))
	job := cappedJob.Job("").With(scheduler.Options{Backoff: time.Hour})
	require.NoError(t, s.jobs.PutSchedule(ctx, scheduler.Schedule{Name: "failing", Cron: "@yearly", Job: job}))
	backingOff := Must(queue.Schedule("failing").Trigger(ctx))(t)
	Until(t, "it backs off", func() bool { return Must(backingOff.Get(ctx))(t).Failures == 1 })
	Must(s.enqueue(t, cappedJob.Job(""), scheduler.Options{ID: "dead", MaxAttempts: 1, Tenant: "acme"}).Wait(ctx))(t)
	Until(t, "the tenant is refused", func() bool {
		_, err := s.jobs.Enqueue(ctx, cappedJob.Job("").With(scheduler.Options{Tenant: "acme", After: century}))
		return errors.Is(err, scheduler.ErrDeadLettersFull)
	})
	require.NoError(t, queue.Pause(ctx))
}

func (s *shop) finishCapped(t *testing.T) {
	ctx, queue := Context(t), s.jobs.Queue("capped")
	job := cappedJob.Job("").With(scheduler.Options{Tenant: "acme"})
	_, err := s.jobs.Enqueue(ctx, job)
	require.ErrorIs(t, err, scheduler.ErrDeadLettersFull)
	require.NoError(t, queue.Configure(ctx, scheduler.QueueConfig{}))
	want := cappedConfig
	want.Concurrency = 0
	require.Equal(t, want, Must(queue.Get(ctx))(t).Config, "what was declared is known")

	stop := Run(t, s.jobs.Run)
	require.NoError(t, queue.Job("dead").Delete(ctx))
	Until(t, "the tenant is let in", func() bool { _, err := s.jobs.Enqueue(ctx, job); return err == nil })
	require.NoError(t, stop())
}
