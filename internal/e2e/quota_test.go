package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

func TestEmbeddedEtcdKeepsWithinItsQuota(t *testing.T) {
	t.Parallel()
	const quota, size = 32 << 20, 400 << 10
	etcd, ctx := StartWith(t, embedded.Config{QuotaBytes: quota}), Context(t)
	n := newNode(t, etcd, store.Config{})
	large := scheduler.NewKind[string]("large")
	require.NoError(t, scheduler.Handle(n.jobs, large, func(_ context.Context, job *scheduler.Attempt, _ string) error {
		job.OnSuccess(n.hooks.PublishWrite(webhook.Event{Topic: "t", Type: "a", Payload: make([]byte, size)}))
		return nil
	}))
	n.run(t)

	// It also gets a server going that has reached its quota already.
	for n.st.CheckSpace(ctx) == nil {
		_, _ = etcd.Client().Put(ctx, "/history", strings.Repeat("x", 1<<20))
	}
	Run(t, func(ctx context.Context) error { return etcd.KeepWithinQuota(ctx, n.st, 0) })
	Until(t, "it has room", func() bool { return n.st.CheckSpace(ctx) == nil })

	const jobs = 2 * quota / size
	for i := range jobs {
		job := Must(n.jobs.Enqueue(ctx, large.Job(strings.Repeat("x", size/16)).With(scheduler.Options{ID: fmt.Sprint(i)})))(t)
		if i%10 == 0 {
			Must(job.Wait(ctx))(t)
		}
	}
	Until(t, "each has published its event", func() bool { return Must(n.hooks.Topic("t").Get(ctx))(t).Last == jobs })
}

// fullEtcd returns a node that does not run, on an etcd that enqueue has filled.
func fullEtcd(t *testing.T, enqueue func(n *node, large scheduler.Job) error) *node {
	t.Parallel()
	n := nodeOn(t, StartWith(t, embedded.Config{QuotaBytes: 16 << 20}).Store("a"))
	large := scheduler.NewKind[string]("large").Job(strings.Repeat("x", 200_000))
	for n.st.CheckSpace(Context(t)) == nil {
		if err := enqueue(n, large); err != nil {
			require.ErrorIs(t, err, store.ErrNoSpace)
		}
	}
	return n
}

func TestABatchThatFillsEtcdCanBePurgedOrDeleted(t *testing.T) {
	for name, remove := range map[string]func(context.Context, scheduler.QueueRef) error{
		"purge": func(ctx context.Context, q scheduler.QueueRef) error {
			_, err := q.Purge(ctx, scheduler.Filter{Kind: "large"})
			return err
		},
		"the batch": func(ctx context.Context, q scheduler.QueueRef) error {
			require.NoError(t, q.Batch("b").Delete(ctx))
			_, err := q.Purge(ctx, scheduler.Filter{Batch: "b"})
			return err
		},
		"the queue": func(ctx context.Context, q scheduler.QueueRef) error { return q.Delete(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			n := fullEtcd(t, func(n *node, large scheduler.Job) error {
				_, err := n.jobs.Enqueue(Context(t), large.With(scheduler.Options{Batch: "b"}))
				return err
			})
			queue := n.jobs.Queue("")
			require.NoError(t, remove(Context(t), queue))
			require.Zero(t, Must(queue.Counts(Context(t)))(t).States[scheduler.Ready])
			_, err := queue.Batch("b").Get(Context(t))
			require.ErrorIs(t, err, store.ErrNotFound)
		})
	}
}

func TestARunLearnsThatItsChildWasPurgedFromAFullEtcd(t *testing.T) {
	t.Parallel()
	etcd, ctx := StartWith(t, embedded.Config{QuotaBytes: 16 << 20}), Context(t)
	n := newNode(t, etcd, store.Config{})
	parent := workflow.New[int, int]("parent")
	require.NoError(t, workflow.Handle(n.jobs, parent, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		return workflow.Call[int](ctx, run, "child", pay.Job(0))
	}))
	n.run(t)
	run := Must(n.jobs.Enqueue(ctx, parent.Job(0)))(t)
	Until(t, "it waits", func() bool { return Must(run.Get(ctx))(t).State == scheduler.Waiting })
	for n.st.CheckSpace(ctx) == nil {
		_, _ = etcd.Client().Put(ctx, "/history", strings.Repeat("x", 1<<20))
	}

	require.Equal(t, 1, Must(n.jobs.Queue("").Purge(ctx, scheduler.Filter{Kind: pay.Name()}))(t))
	etcd.Reclaim()
	info := Must(run.Wait(ctx))(t)
	require.Contains(t, info.Errors[0].Text, "it was deleted")
}
