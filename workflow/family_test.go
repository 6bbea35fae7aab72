package workflow_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// handleSlowly has the handler of an ordinary job with the argument 1 outlast its context, until land is called.
func (n *node) handleSlowly() (began <-chan struct{}, land func()) {
	begin, release := make(chan struct{}), make(chan struct{})
	land = sync.OnceFunc(func() { close(release) })
	n.t.Cleanup(land)
	require.NoError(n.t, scheduler.Handle(n.Scheduler, plain, func(ctx context.Context, _ *scheduler.Attempt, i int) error {
		if i != 1 {
			return nil
		}
		close(begin)
		<-release
		return n.logged("charge", nil)(ctx, nil)
	}))
	return begin, land
}

// barrier returns once the queue's leader and worker have dealt with all that came before.
func (n *node) barrier() {
	for range 3 {
		Must(Must(n.Enqueue(n.ctx, plain.Job(0).With(options{Key: "barrier"})))(n.t).Wait(n.ctx))(n.t)
	}
}

func TestAnUndoWaitsForTheHandlerOfACancelledChild(t *testing.T) {
	slow := plain.Job(1).With(options{ID: "slow"})
	for name, call := range map[string]func(context.Context, run) error{
		"Call": func(ctx context.Context, r run) error {
			_, err := workflow.Call[int](ctx, r, "call", slow)
			return err
		},
		"CallBatch": func(ctx context.Context, r run) error {
			_, err := workflow.CallBatch(ctx, r, "call", []scheduler.Job{slow})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			began, land := n.handleSlowly()
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				r.Undo(ctx, "refund", n.logged("refund", nil))
				return 0, call(ctx, r)
			})
			job := n.start(options{})
			Receive(t, began)
			require.NoError(t, job.Cancel(n.ctx))
			n.outcome(n.Queue("").Job("slow"), scheduler.Cancelled)
			n.barrier()
			n.parked(job, "call")
			land()
			n.outcome(job, scheduler.Cancelled)
			n.requireRan("charge", "refund")
		})
	}
}

func TestAParentLearnsOfACancelledChildWhoseWorkerDies(t *testing.T) {
	n := single(t)
	began, _ := n.handleSlowly()
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return workflow.Call[int](ctx, r, "call", plain.Job(1).With(options{ID: "slow", Queue: "other"}))
	})
	job := n.start(options{})
	Receive(t, began)
	require.NoError(t, n.Queue("other").Job("slow").Cancel(n.ctx))
	n.etcd.Delete("/tenure/queues/other/workers/")
	require.Contains(t, lastError(n.outcome(job, scheduler.Failed)), "its outcome is cancelled")
}

func TestABatchThatCannotBeFilledIsAwaitedAndCanBeFilledByARetry(t *testing.T) {
	n := single(t)
	taken := Must(n.Enqueue(n.ctx, plain.Job(0).With(options{ID: "taken"})))(t)
	var unfinished atomic.Int64
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		jobs := slices.Repeat([]scheduler.Job{plain.Job(0)}, 600)
		jobs[599] = plain.Job(0).With(options{ID: "taken"})
		batch, err := workflow.CallBatch(ctx, r, "batch", jobs)
		if _, failed := errors.AsType[*workflow.StepError](err); failed {
			counts, _ := n.Queue("").Counts(ctx)
			unfinished.Add(int64(counts.States[scheduler.Ready] - 1)) // but for the one that has the id
		}
		return batch.Succeeded, err
	})
	job := n.start(options{})
	require.Contains(t, lastError(n.outcome(job, scheduler.Failed)), store.ErrExists.Error())
	require.Zero(t, unfinished.Load())

	require.NoError(t, taken.Delete(n.ctx))
	n.handlePlain()
	require.NoError(t, job.Retry(n.ctx))
	require.Equal(t, 600, Must(flow.Wait(n.ctx, job))(t))
}

func TestARunThatOwesAnUndoIsDeletedOnlyByForce(t *testing.T) {
	n, parent, childRun := family(t)
	require.ErrorIs(t, parent.Delete(n.ctx), scheduler.ErrState)
	deleted, err := n.Queue("").Purge(n.ctx, scheduler.Filter{States: []scheduler.State{scheduler.Waiting}})
	require.Zero(t, deleted)
	require.ErrorContains(t, err, "2 of the jobs had to be left out")
	require.ErrorIs(t, err, scheduler.ErrState)

	batch := n.Queue("other").Batch(n.parked(parent, "batch").Child)
	require.NoError(t, parent.ForceDelete(n.ctx))
	n.outcome(childRun, scheduler.Cancelled)
	require.Equal(t, scheduler.BatchCancelled, Must(batch.Wait(n.ctx))(t).State)
	require.Equal(t, map[scheduler.State]int{scheduler.Cancelled: 1}, Must(n.Queue("").Counts(n.ctx))(t).States)
	n.requireRan("undo child")
}

func TestTheDeleteOfARunDoesNotWakeItByCancellingItsChildren(t *testing.T) {
	for name, remove := range map[string]func(*node, scheduler.JobRef) error{
		"Delete": func(n *node, job scheduler.JobRef) error { return job.AsSeen(0, scheduler.Waiting).Delete(n.ctx) },
		"Purge": func(n *node, _ scheduler.JobRef) error {
			_, err := n.Queue("").Purge(n.ctx, scheduler.Filter{States: []scheduler.State{scheduler.Waiting}})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			var wentOn atomic.Bool
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				var calls []func(context.Context) error
				for i := range 30 {
					calls = append(calls, func(ctx context.Context) error {
						_, err := workflow.CallBatch(ctx, r, strconv.Itoa(i), []scheduler.Job{plain.Job(1).With(options{Queue: "other"})})
						if _, failed := errors.AsType[*workflow.StepError](err); failed || err == nil {
							wentOn.Store(true)
						}
						return err
					})
				}
				return 0, workflow.All(ctx, r, calls...)
			})
			job := n.start(options{})
			n.parked(job, "29")

			require.NoError(t, remove(n, job))
			require.Empty(t, Must(n.Queue("").Counts(n.ctx))(t).States)
			Until(t, "the children are cancelled", func() bool {
				return Must(n.Queue("other").Counts(n.ctx))(t).States[scheduler.Cancelled] == 30
			})
			require.False(t, wentOn.Load())
		})
	}
}

func TestARunWhoseUndoHasFailedOutlastsRetentionAndADelete(t *testing.T) {
	s := newShop(t)
	s.set("ship", errBad)
	s.set("refund", errBad)
	owing := s.sell("!refund", "ship")
	s.outcome(owing, scheduler.Failed)
	s.set("refund", nil)
	settled := s.start(options{})
	s.outcome(settled, scheduler.Failed)

	require.NoError(t, s.Queue("").Configure(s.ctx, scheduler.QueueConfig{KeepFailed: scheduler.Retention{Age: time.Second}}))
	s.clock.Advance(time.Minute)
	Until(t, "retention has deleted the other run", func() bool {
		_, err := settled.Get(s.ctx)
		return errors.Is(err, store.ErrNotFound)
	})
	require.ErrorContains(t, owing.Delete(s.ctx), "retry it, which finishes its undos")
	require.Equal(t, 1, Must(s.Queue("").ForcePurge(s.ctx, scheduler.Filter{States: []scheduler.State{scheduler.Failed}}))(t))
}

func TestARunGoesWithItsUnstartedChild(t *testing.T) {
	for name, remove := range map[string]func(*node) error{
		"purge": func(n *node) error {
			deleted, err := n.Queue("").Purge(n.ctx, scheduler.Filter{States: []scheduler.State{scheduler.Waiting, scheduler.Ready}})
			require.Equal(t, 2, deleted)
			return err
		},
		"delete the run":   func(n *node) error { return n.Queue("").Job("parent").Delete(n.ctx) },
		"delete the queue": func(n *node) error { return n.Queue("").Delete(n.ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			n := single(t)
			n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
				return workflow.Call[int](ctx, r, "call", plain.Job(0).With(options{ID: "a child"}))
			})
			n.parked(n.start(options{ID: "parent"}), "call")
			require.NoError(t, remove(n))
			require.Empty(t, n.etcd.Keys("jobs/"))
			Must(n.Enqueue(n.ctx, plain.Job(0)))(t)
		})
	}
}

func TestARunThatHasStartedKeepsItsKeyFromOlderRuns(t *testing.T) {
	for _, how := range []string{"retried", "due"} {
		t.Run(how, func(t *testing.T) {
			n := single(t)
			n.handlePlain()
			n.deploySteps("begin", "wait")
			older := n.start(options{Key: "acct", After: time.Hour})
			if how == "retried" {
				require.NoError(t, older.Cancel(n.ctx))
			}
			holder := n.start(options{Key: "acct"})
			n.parked(holder, "wait")
			require.NoError(t, older.Retry(n.ctx))
			n.barrier()
			require.Equal(t, holder.ID, Must(older.Why(n.ctx))(t).Behind)
			n.requireRan("begin")

			require.NoError(t, poke.Send(n.ctx, holder, 0))
			n.outcome(holder, scheduler.Succeeded)
			n.parked(older, "wait")
		})
	}
}

func TestAChildCannotWaitForAKeyThatARunAboveItHolds(t *testing.T) {
	n := single(t)
	n.handlePlain()
	keyed := plain.Job(0).With(options{Key: "acct"})
	require.NoError(t, workflow.Handle(n.Scheduler, child, func(ctx context.Context, r run, _ int) (int, error) {
		return workflow.Call[int](ctx, r, "grandchild", keyed)
	}))
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		if _, err := workflow.Call[int](ctx, r, "elsewhere", keyed.With(options{Queue: "other"})); err != nil {
			return 0, err
		}
		_, badJob := workflow.Call[int](ctx, r, "job", keyed)
		_, badBatch := workflow.CallBatch(ctx, r, "batch", []scheduler.Job{keyed})
		_, badGrandchild := workflow.Call[int](ctx, r, "child", child.Job(0))
		return 0, errors.Join(badJob, badBatch, badGrandchild)
	})
	require.Equal(t, 3, strings.Count(lastError(n.outcome(n.start(options{Key: "acct"}), scheduler.Failed)), "could never start"))
}

func TestAForcedCancelLeavesAStrangerWithTheChildsIDAlone(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		return workflow.Call[int](ctx, r, "call", plain.Job(0).With(options{ID: "named", Queue: "other"}))
	})
	parent := n.start(options{})
	n.parked(parent, "call")
	named := n.Queue("other").Job("named")
	require.NoError(t, errors.Join(n.Queue("").Pause(n.ctx), named.Cancel(n.ctx), named.Delete(n.ctx)))
	Must(n.Enqueue(n.ctx, plain.Job(0).With(options{ID: "named", Queue: "other"})))(t)
	require.NoError(t, errors.Join(workflow.ForceCancel(n.ctx, parent), parent.Delete(n.ctx)))
	require.Equal(t, scheduler.Ready, Must(named.Get(n.ctx))(t).State)
}
