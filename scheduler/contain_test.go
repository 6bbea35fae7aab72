package scheduler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func TestNilPointerAsAnErrorFailsOneAttempt(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(false)
	var none *fs.PathError
	plain := n.enqueue(0, options{MaxAttempts: 1})
	Receive(t, calls).result <- none
	require.Contains(t, n.outcome(plain, scheduler.Failed).Errors[0].Text, "nil *fs.PathError")

	wrapped := n.enqueue(0, options{})
	Receive(t, calls).result <- scheduler.Permanent(none)
	require.Equal(t, 1, n.outcome(wrapped, scheduler.Failed).Failures)
}

func TestFollowUpThatCannotBeEnqueuedHarmsNothing(t *testing.T) {
	etcd, n, clock := single(t)
	calls := n.puppet(false)
	bystander := n.enqueue(0, options{})
	running := Receive(t, calls)

	own := work.Job(9).With(options{ID: "order-1"})
	_, err := n.Enqueue(Context(t), own.With(options{OnFailure: &own}))
	require.ErrorIs(t, err, store.ErrInvalid)
	require.ErrorContains(t, err, "OnFailure: its ID is that of the job")

	// Format 1 can hold such a job.
	stored := `{"kind":"work","state":"pending","enqueued":1,"max_lost":1,"body":{"max_attempts":1,"on_failure":{"kind":"work","queue":"default","id":"%s"}}}`
	etcd.Put("/tenure/queues/default/jobs/order-1", fmt.Sprintf(stored, "order-1"))
	Receive(t, calls).result <- errors.New("declined")
	errs := n.outcome(n.Job("order-1"), scheduler.Failed).Errors
	require.Equal(t, "declined", errs[0].Text)
	require.Contains(t, errs[1].Text, `its OnFailure job was not enqueued in queue "default"`)

	lost := strings.Replace(fmt.Sprintf(stored, "order-2"), `"pending"`, `"running","worker":"gone"`, 1)
	etcd.Put("/tenure/queues/default/jobs/order-2", lost)
	require.Len(t, n.outcome(n.Job("order-2"), scheduler.Failed).Errors, 2)

	taken := n.enqueue(0, options{MaxAttempts: 1, OnFailure: &own})
	Receive(t, calls).result <- errors.New("declined")
	require.Contains(t, n.outcome(taken, scheduler.Failed).Errors[1].Text, `"order-1": already exists`)

	clock.Advance(time.Hour)
	require.NoError(t, running.ctx.Err())
	running.result <- nil
	require.Zero(t, n.outcome(bystander, scheduler.Succeeded).Lost)
}

func TestCancelEnqueuesOnCancelOnceAndNeverOnFailure(t *testing.T) {
	_, n, _ := single(t)
	calls, ctx := n.puppet(false), Context(t)
	elsewhere := scheduler.NewKind[string]("tidy").With(options{Queue: "after"})
	both := options{OnFailure: new(elsewhere.Job("failed")), OnCancel: new(elsewhere.Job("cancelled"))}
	followUps := func() (args []string) {
		for job, err := range n.Queue("after").Jobs(ctx, scheduler.Filter{}) {
			require.NoError(t, err)
			args = append(args, string(job.Args))
		}
		return args
	}

	require.NoError(t, n.enqueue(0, options{After: time.Hour, OnFailure: both.OnFailure}).Cancel(ctx))
	require.Empty(t, followUps())

	job := n.enqueue(0, both)
	Receive(t, calls)
	require.NoError(t, job.Cancel(ctx))
	require.Equal(t, "tidy", n.released(job).OnCancel.Kind)
	require.NoError(t, job.Cancel(ctx))
	require.Equal(t, []string{`"cancelled"`}, followUps())

	n.enqueue(0, both)
	Receive(t, calls)
	require.NoError(t, n.Delete(ctx))
	require.Len(t, followUps(), 1, "deleting a queue is no cancel")
}

func TestDeepJSONIsRefused(t *testing.T) {
	_, n, _ := single(t)
	nested := func(depth int) json.RawMessage {
		return json.RawMessage(strings.Repeat("[", depth) + `"]\"[["` + strings.Repeat("]", depth))
	}
	require.NoError(t, scheduler.Job{Kind: "k", Args: nested(1000)}.Validate())
	for _, job := range []scheduler.Job{
		{Kind: "k", Args: nested(1001)}, {Kind: "k", Args: nested(20_000)}, {Kind: "k", Options: options{OnCancel: &scheduler.Job{Kind: "k", Args: nested(9998)}}},
	} {
		_, err := n.Enqueue(Context(t), job)
		require.ErrorIs(t, err, store.ErrTooLarge)
		require.ErrorContains(t, err, "deep, and the limit is 1000")
	}
	n.enqueue(0, options{})
	require.ErrorIs(t, scheduler.SetResult(Receive(t, n.puppet(false)).Attempt, nested(1001)), store.ErrTooLarge)
}

const workerEtcd = "TENURE_TEST_WORKER_ETCD"

// exitingWorker is a process whose jobs take a moment, but for the one that kills it.
func exitingWorker(endpoint string) {
	ctx := context.Background()
	st := must(store.Open(ctx, must(store.Dial(clientv3.Config{Endpoints: []string{endpoint}})), store.Config{LeaseTTL: 2 * Patience}))
	jobs := must(scheduler.New(st, scheduler.Config{}))
	check(scheduler.Handle(jobs, work, func(_ context.Context, _ *scheduler.Attempt, fatal int) error {
		if fatal == 1 {
			os.Exit(3)
		}
		time.Sleep(100 * time.Millisecond)
		return nil
	}))
	check(jobs.Run(ctx))
}

func TestJobThatExitsIsTheOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	for name, culprit := range map[string]options{
		"same queue":    {MaxLost: 2},
		"another queue": {MaxLost: 2, Queue: "other"},
		"more to lose":  {MaxLost: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd, ctx := Start(t), Context(t)
			n := idle(t, etcd.Store("test"), scheduler.Config{})
			var innocent []scheduler.JobRef
			for range 10 {
				innocent = append(innocent, n.enqueue(0, options{MaxLost: 2}))
			}
			fatal := n.enqueue(1, culprit)
			own := Must(etcd.Client().Leases(ctx))(t).Leases
			Run(t, func(ctx context.Context) error {
				for ctx.Err() == nil {
					worker := exec.CommandContext(ctx, os.Args[0])
					worker.Env = append(os.Environ(), workerEtcd+"="+etcd.Endpoint())
					if out, _ := worker.CombinedOutput(); ctx.Err() == nil && worker.ProcessState.ExitCode() != 3 {
						return fmt.Errorf("the worker failed: %s", out)
					}
					leases, err := etcd.Client().Leases(ctx) // instead of waiting for them to expire
					for i := 0; err == nil && i < len(leases.Leases); i++ {
						if leases.Leases[i] != own[0] {
							_, _ = etcd.Client().Revoke(ctx, leases.Leases[i].ID)
						}
					}
				}
				return nil
			})
			require.Equal(t, culprit.MaxLost, n.outcome(fatal, scheduler.Failed).Lost)
			for _, job := range innocent {
				n.outcome(job, scheduler.Succeeded)
			}
		})
	}
}

func TestSuspectThatWaitsForItsTurnIsNotChargedForADeath(t *testing.T) {
	etcd, n, clock := single(t)
	st, tap := etcd.Tapped("b")
	const suspect = `{"kind":"work","state":"pending","enqueued":1,"started":1,"lost":1,"max_lost":2,"body":{"args":%d}}`
	require.NoError(t, n.Resume(Context(t)))
	require.NoError(t, n.Queue("other").Resume(Context(t)))
	calls := start(t, st, scheduler.Config{Clock: clock}).puppet(true)
	etcd.Put("/tenure/queues/other/jobs/first", fmt.Sprintf(suspect, 1))
	first := Receive(t, calls)

	etcd.Put("/tenure/queues/default/jobs/second", fmt.Sprintf(suspect, 2))
	Until(t, "it has made way", func() bool { return n.get(n.Job("second")).State == scheduler.Scheduled })
	require.Empty(t, calls)

	assigned := tap.HoldChanges(`"id":"second"`)
	clock.Advance(time.Minute)
	Receive(t, assigned.Caught)
	etcd.RevokeLeaseOf(etcd.Keys("/default/workers/")[0])
	assigned.Release()
	first.result <- nil
	Until(t, "it runs", func() bool { clock.Advance(time.Minute); return len(calls) > 0 })
	Receive(t, calls).result <- nil
	require.Equal(t, 1, n.outcome(n.Job("second"), scheduler.Succeeded).Lost)
}

func TestRetentionByBytes(t *testing.T) {
	etcd, n, clock := single(t)
	ctx, large := Context(t), scheduler.NewKind[string]("large")
	require.NoError(t, scheduler.Handle(n.Scheduler, large, func(_ context.Context, job *scheduler.Attempt, args string) error {
		if args == "fail" {
			return scheduler.Permanent(errors.New(strings.Repeat("e", 5000)))
		}
		return scheduler.SetResult(job, args)
	}))
	require.NoError(t, n.Configure(ctx, scheduler.QueueConfig{KeepSucceededBytes: 50_000}))
	run := func(id, args string, want scheduler.State) scheduler.JobRef {
		job := Must(n.Enqueue(ctx, large.Job(args).With(options{ID: id})))(t).JobRef
		n.outcome(job, want)
		return job
	}
	payload := strings.Repeat("x", 10_000)
	failed, named, first := run("", "fail", scheduler.Failed), run("named", payload, scheduler.Succeeded), run("", payload, scheduler.Succeeded)
	run("", payload, scheduler.Succeeded)
	run("", payload, scheduler.Succeeded)
	Until(t, "two are left whole", func() bool { return len(etcd.Keys("/result")) == 2 })
	_, err := first.Get(ctx)
	require.ErrorIs(t, err, store.ErrNotFound)
	require.NotEmpty(t, n.get(failed).Errors, "successes do not push out dead letters")

	stub := n.get(named)
	require.True(t, stub.Trimmed)
	require.Empty(t, stub.Args)
	require.Equal(t, store.Duplicate, Must(n.Enqueue(ctx, large.Job("").With(options{ID: "named"})))(t).Outcome)
	require.ErrorIs(t, named.Retry(ctx), scheduler.ErrState)

	etcd.Put("/tenure/allowance", "1")
	Until(t, "only the id and the dead letter are left", func() bool { return len(n.list(scheduler.Filter{})) == 2 && len(etcd.Keys("/result")) == 0 })
	require.NotEmpty(t, n.get(failed).Errors)
	require.NoError(t, failed.Delete(ctx))

	// A short visit by a clock that is ahead does not free the id, and time does.
	require.NoError(t, n.stop())
	visitor := start(t, etcd.Store("visitor"), scheduler.Config{Clock: schedulertest.NewClock(noon.Add(2 * time.Hour))})
	require.NoError(t, scheduler.Handle(visitor.Scheduler, work, succeed))
	visitor.enqueue(0, options{})
	Until(t, "it has run a job, and swept it", func() bool { return len(n.list(scheduler.Filter{Kind: "work"})) == 0 })
	require.NoError(t, visitor.stop())
	require.True(t, n.get(named).Trimmed)
	n.run()
	Until(t, "the id is free", func() bool { clock.Advance(time.Minute); return len(n.list(scheduler.Filter{})) == 0 })
}
