package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestASignalIsReceivedOnceWheneverItComes(t *testing.T) {
	n := single(t)
	running := make(chan struct{})
	n.deploy(func(ctx context.Context, r run, _ int) (digits int, _ error) {
		for i := range 3 {
			digit, err := poke.Receive(ctx, r, fmt.Sprint("wait", i), 0)
			if err != nil {
				return 0, err
			}
			digits = 10*digits + digit
			if i == 0 {
				<-running
			}
		}
		return digits, nil
	})
	job := n.start(options{After: time.Hour})
	require.NoError(t, poke.Send(n.ctx, job, 1)) // before the run starts
	require.Equal(t, scheduler.Scheduled, Must(job.Get(n.ctx))(t).State)
	n.clock.Advance(time.Hour)
	running <- struct{}{}
	close(running)

	// This one comes after the run has looked, and before it has parked.
	n.parked(job, "wait1")
	parking := n.tap.HoldCommits(`"parked":true`)
	require.NoError(t, poke.Send(n.ctx, job, 2))
	Receive(t, parking.Caught)
	require.NoError(t, poke.Send(n.ctx, n.outside(job), 3))
	parking.Release()

	require.Equal(t, 123, Must(flow.Wait(n.ctx, job))(t))
	require.ErrorIs(t, poke.Send(n.ctx, job, 4), scheduler.ErrState)
	require.ErrorIs(t, poke.Send(n.ctx, n.Queue("").Job("nobody"), 4), store.ErrNotFound)
	require.ErrorIs(t, poke.Send(n.ctx, scheduler.JobRef{}, 4), store.ErrInvalid)
	Until(t, "no wake key is left", func() bool { return len(n.etcd.Keys("/wakes/")) == 0 })
}

func TestASignalThatRacesItsTimeout(t *testing.T) {
	for _, first := range []string{"signal", "timeout"} {
		t.Run(first+" lands first", func(t *testing.T) {
			n := single(t)
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				got, err := poke.Receive(ctx, r, "wait", time.Hour)
				if errors.Is(err, workflow.ErrTimeout) {
					got, err = poke.Receive(ctx, r, "late", 0)
					got = -got
				}
				return got, err
			})
			job := n.start(options{})
			n.parked(job, "wait")
			timeout := n.tap.HoldCommits(`"timed_out"`)
			n.clock.Advance(time.Hour)
			Receive(t, timeout.Caught)
			want := 5
			if first == "timeout" {
				timeout.Release()
				n.parked(job, "late")
				want = -5
			}
			require.NoError(t, poke.Send(n.ctx, n.outside(job), 5))
			timeout.Release()
			require.Equal(t, want, Must(flow.Wait(n.ctx, job))(t))
		})
	}
}

func TestSelectTakesTheFirstThatDecodesAndLeavesTheRest(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		var text string
		got, err := workflow.Select(ctx, r, "either", 0, poke.Into(nil), nudge.Into(&text))
		return len(got + text), err
	})
	job := n.start(options{})
	require.NoError(t, workflow.NewSignal[string]("poke").Send(n.ctx, job, "no number"))
	Until(t, "the step says why it waits", func() bool { return strings.Contains(n.parked(job, "either").Error, "does not decode") })
	Must(n.st.Commit(n.ctx, nudge.SendWrite(job, "hi"), poke.SendWrite(job, 1)))(t)
	require.Equal(t, len("nudgehi"), Must(flow.Wait(n.ctx, job))(t))
	require.Len(t, n.outcome(job, scheduler.Succeeded).Signals, 2)
}

func TestSignalsPastTheLimitsAreRefused(t *testing.T) {
	n := single(t)
	job := n.start(options{})
	require.ErrorIs(t, nudge.Send(n.ctx, job, strings.Repeat("x", 64<<10)), store.ErrTooLarge)
	var senders errgroup.Group
	for range 10 {
		senders.Go(func() (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = poke.Send(n.ctx, job, i)
			}
			return err
		})
	}
	require.NoError(t, senders.Wait())
	err := poke.Send(n.ctx, job, 0)
	require.ErrorIs(t, err, store.ErrTooLarge)
	require.ErrorContains(t, err, "once it has caught up")
}

func TestAWaitingRunHoldsNoSlot(t *testing.T) {
	n := single(t)
	require.NoError(t, n.Queue("").Configure(n.ctx, scheduler.QueueConfig{Concurrency: 1}))
	n.deploySteps("wait")
	for range 3 {
		job := n.start(options{})
		n.parked(job, "wait")
		info := Must(job.Get(n.ctx))(t)
		require.Empty(t, info.Worker)
		require.Zero(t, info.DueAt)
	}
}
