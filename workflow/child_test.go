package workflow_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

func (n *node) handlePlain() {
	require.NoError(n.t, scheduler.Handle(n.Scheduler, plain, func(_ context.Context, job *scheduler.Attempt, i int) error {
		if i < 0 {
			return scheduler.Permanent(errBad)
		}
		return scheduler.SetResult(job, i+len(job.Tenant()))
	}))
}

func TestARunCallsJobsRunsAndBatchesEvenWhenItsTenantIsFull(t *testing.T) {
	n := single(t)
	n.handlePlain()
	require.NoError(t, workflow.Handle(n.Scheduler, child, func(ctx context.Context, r run, i int) (int, error) {
		return workflow.Call[int](ctx, r, "grandchild", plain.Job(i).With(options{Queue: "other"}))
	}))
	require.NoError(t, n.Queue("").Tenant("acme").Configure(n.ctx, scheduler.TenantConfig{MaxBacklog: 1}))
	job := n.start(options{Tenant: "acme"})
	Until(t, "the tenant is full", func() bool { return Must(n.Queue("").Tenant("acme").Get(n.ctx))(t).Full })
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		got, err := workflow.Call[int](ctx, r, "child", child.Job(1000))
		if err != nil {
			return 0, err
		}
		_, err = workflow.Call[int](ctx, r, "fails", plain.Job(-1))
		if failure, ok := errors.AsType[*workflow.StepError](err); !ok || failure.Text != "bad" {
			return 0, err
		}
		if _, err := workflow.CallBatch(ctx, r, "empty", nil); err != nil {
			return 0, err
		}
		var jobs []scheduler.Job
		for i := range 100 {
			jobs = append(jobs, plain.Job(i-1))
		}
		batch, err := workflow.CallBatch(ctx, r, "batch", jobs)
		if batch.Failed != 1 || err == nil {
			return 0, errors.Join(err, errBad)
		}
		return got + batch.Succeeded, nil
	})
	require.Equal(t, 1000+len("acme")+99, Must(flow.Wait(n.ctx, job))(t))
}

func (n *node) handleChild() {
	require.NoError(n.t, workflow.Handle(n.Scheduler, child, func(ctx context.Context, r run, _ int) (int, error) {
		return 0, n.do(ctx, r, "undo child", "wait")
	}))
}

// family starts a run that waits for a child run, a job and a batch, none of which would ever end.
func family(t *testing.T) (n *node, parent, childRun scheduler.JobRef) {
	n = single(t)
	n.handleChild()
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		call := func(job scheduler.Job) func(context.Context) error {
			return func(ctx context.Context) error { _, err := workflow.Call[int](ctx, r, job.Kind, job); return err }
		}
		r.Undo(ctx, "undo parent", n.logged("undo parent", nil))
		return 0, workflow.All(ctx, r, call(child.Job(0)), call(plain.Job(0)), func(ctx context.Context) error {
			_, err := workflow.CallBatch(ctx, r, "batch", []scheduler.Job{plain.Job(1).With(options{Queue: "other"})})
			return err
		})
	})
	parent = n.start(options{})
	childRun = n.Queue("").Job(n.parked(parent, "child").Child)
	n.parked(childRun, "wait")
	return n, parent, childRun
}

func TestACancelReachesTheChildrenBeforeTheParentIsUndone(t *testing.T) {
	n, parent, _ := family(t)
	workflow.Unhandle(n.Scheduler, child)
	require.NoError(t, parent.Cancel(n.ctx))
	Until(t, "the parent waits or has ended", func() bool {
		info := Must(workflow.Get(n.ctx, parent))(t)
		return info.State.Final() || info.State == scheduler.Waiting
	})
	n.requireRan()
	n.handleChild()
	n.outcome(parent, scheduler.Cancelled)
	n.requireRan("undo child", "undo parent")
	require.Equal(t, 3, Must(n.Queue("").Counts(n.ctx))(t).States[scheduler.Cancelled])
	require.Equal(t, 1, Must(n.Queue("other").Counts(n.ctx))(t).States[scheduler.Cancelled])
}

func TestAForcedCancelUndoesNothing(t *testing.T) {
	n, parent, childRun := family(t)
	require.NoError(t, workflow.ForceCancel(n.ctx, parent))
	require.Equal(t, scheduler.Cancelled, Must(childRun.Get(n.ctx))(t).State)
	info := n.outcome(parent, scheduler.Cancelled)
	require.Equal(t, scheduler.BatchCancelled, Must(n.Queue("other").Batch(stepOf(info, "batch").Child).Wait(n.ctx))(t).State)
	n.requireRan()
}

func TestAParentLearnsThatItsChildrenWereDeleted(t *testing.T) {
	n, parent, childRun := family(t)
	require.NoError(t, childRun.ForceDelete(n.ctx))
	Must(n.Queue("").Purge(n.ctx, scheduler.Filter{Kind: plain.Name()}))(t)
	require.NoError(t, n.Queue("other").Delete(n.ctx))
	require.Equal(t, 3, strings.Count(lastError(n.outcome(parent, scheduler.Failed)), "it was deleted"))
}

func TestAChildWhoseIDIsTakenFailsItsStep(t *testing.T) {
	n := single(t)
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) {
		taken := plain.Job(0).With(options{ID: r.ID()})
		_, badJob := workflow.Call[int](ctx, r, "job", taken)
		_, badBatch := workflow.CallBatch(ctx, r, "batch", append(slices.Repeat([]scheduler.Job{plain.Job(0)}, 40), taken))
		return 0, errors.Join(badJob, badBatch)
	})
	info := n.outcome(n.start(options{}), scheduler.Failed)
	require.Equal(t, 2, strings.Count(lastError(info), scheduler.ErrIDTaken.Error()))
	require.Equal(t, scheduler.BatchCancelled, Must(n.Queue("").Batch(stepOf(info, "batch").Child).Wait(n.ctx))(t).State)
}
