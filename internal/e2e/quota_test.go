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
