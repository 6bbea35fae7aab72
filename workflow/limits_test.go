package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestParallelStepsCannotPassTheLimitsTogether(t *testing.T) {
	for limit, c := range map[string]struct{ steps, bytes int }{"10000 steps": {steps: 15_000}, "16 MiB": {steps: 400, bytes: 60_000}} {
		t.Run(limit, func(t *testing.T) {
			n := single(t)
			result := strings.Repeat("x", c.bytes)
			var asked sync.WaitGroup
			asked.Add(c.steps)
			var first atomic.Bool
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				r.Undo(ctx, "undo", n.logged("undo", nil))
				if first.Swap(true) {
					return 0, errBad
				}
				branches := make([]func(context.Context) error, c.steps)
				for i := range branches {
					branches[i] = func(ctx context.Context) error {
						done := sync.OnceFunc(asked.Done)
						defer done()
						_, err := workflow.Do(ctx, r, fmt.Sprint(i), func(context.Context, step) (string, error) {
							done()
							asked.Wait() // so that none is recorded before all have begun
							return result, nil
						})
						return err
					}
				}
				return 0, workflow.All(ctx, r, branches...)
			})
			info := n.outcome(n.start(options{}), scheduler.Failed)
			require.Contains(t, lastError(info), limit)
			require.LessOrEqual(t, len(info.Steps), steps.MaxSteps)
			stored := 0
			for _, s := range info.Steps {
				stored += len(s.Result)
			}
			require.LessOrEqual(t, stored, steps.MaxBytes)
			n.requireRan("undo")
		})
	}
}

// sendUntilRefused sends signals, so many to a commit, and returns how many were stored.
func (n *node) sendUntilRefused(job scheduler.JobRef, together int) (sent int) {
	for sent <= schema.MaxSignals {
		writes := make([]store.Write, together)
		for i := range writes {
			writes[i] = nudge.SendWrite(job, "")
		}
		if _, err := n.st.Commit(n.ctx, writes...); err != nil {
			require.ErrorIs(n.t, err, store.ErrTooLarge)
			break
		}
		sent += together
	}
	return sent
}

func TestEverySignalOfACommitCounts(t *testing.T) {
	n := single(t)
	job := n.start(options{})
	require.Equal(t, 990, n.sendUntilRefused(job, 45))
	require.Equal(t, 10, n.sendUntilRefused(job, 1))
	require.Len(t, Must(workflow.Get(n.ctx, job))(t).Signals, schema.MaxSignals)
}

func TestSignalsThatAreKeptAcrossAContinueStillCount(t *testing.T) {
	n := single(t)
	job := n.start(options{})
	require.NoError(t, poke.Send(n.ctx, job, 0))
	require.Equal(t, 960, n.sendUntilRefused(job, 40))
	n.deploy(func(ctx context.Context, r run, round int) (int, error) {
		if err := n.do(ctx, r, fmt.Sprint("wait ", round)); err != nil {
			return 0, err
		}
		return 0, flow.Continue(r, round+1)
	})
	n.parked(job, "wait 1")
	require.Equal(t, 40, n.sendUntilRefused(job, 1))
}

func TestRetentionBySizeCountsUnreadSignals(t *testing.T) {
	for name, finish := range map[string]func(*node, scheduler.JobRef, func()) error{
		"before its last attempt": func(n *node, job scheduler.JobRef, send func()) error {
			send()
			return poke.Send(n.ctx, job, 0)
		},
		"after its last attempt": func(n *node, job scheduler.JobRef, send func()) error {
			n.parked(job, "wait")
			paused := n.Queue("").Pause(n.ctx)
			send()
			return errors.Join(paused, workflow.ForceCancel(n.ctx, job), n.Queue("").Resume(n.ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			require.NoError(t, n.Queue("").Configure(n.ctx, scheduler.QueueConfig{KeepSucceededBytes: 1 << 20, KeepFailedBytes: 1 << 20}))
			n.deploySteps("wait")
			for range 5 {
				job := n.start(options{})
				require.NoError(t, finish(n, job, func() {
					for range 7 {
						require.NoError(t, nudge.Send(n.ctx, job, strings.Repeat("x", 60_000)))
					}
				}))
			}
			Until(t, "two runs are left", func() bool { return len(n.etcd.Keys("/queues/default/jobs/")) == 2 })
			require.Len(t, n.etcd.Keys("/~inbox/"), 14)
		})
	}
}
