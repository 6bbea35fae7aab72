package scheduler_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func TestAWaitGetsTheOutcomeOfAJobThatIsDeletedAtOnce(t *testing.T) {
	for name, compacted := range map[string]bool{"from history": false, "unless that is compacted": true} {
		t.Run(name, func(t *testing.T) {
			etcd, n, _ := single(t)
			ctx := Context(t)
			st, tap := etcd.Tapped("waiter")
			waiter := Must(scheduler.New(st, scheduler.Config{}))(t)
			require.NoError(t, n.Queue("").Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Count: 1}}))
			echo := scheduler.NewKind[int]("echo")
			job := Must(n.Enqueue(ctx, echo.Job(7)))(t)

			news := tap.HoldChanges("/jobs/")
			var info scheduler.JobInfo
			waited := Go(func() (err error) {
				info, err = waiter.Queue("").Job(job.ID).Wait(ctx)
				return err
			})
			Until(t, "the wait has begun", func() bool { return tap.Watches() > 0 })
			require.NoError(t, scheduler.Handle(n.Scheduler, echo, func(_ context.Context, job *scheduler.Attempt, i int) error {
				return scheduler.SetResult(job, i)
			}))
			Must(job.Wait(ctx))(t)
			Must(Must(n.Enqueue(ctx, echo.Job(8)))(t).Wait(ctx))(t)
			Until(t, "the job is deleted", func() bool { return len(etcd.Keys(job.ID)) == 0 })
			if compacted {
				etcd.Compact()
			}
			news.Release()

			err := Receive(t, waited)
			if compacted && err != nil {
				require.ErrorIs(t, err, store.ErrNotFound)
				return
			}
			require.NoError(t, err)
			require.JSONEq(t, "7", string(info.Result))
		})
	}
}
