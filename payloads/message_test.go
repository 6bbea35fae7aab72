package payloads_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestWhatARunIsToldAndTellsIsEncryptedAndErased(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	changes := etcd.Record()
	n := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(1)), Blobs: newDisk(t)})
	chat := workflow.New[string, int]("chat").With(scheduler.Options{Tenant: "acme"})
	say := workflow.NewQuestion[string, string]("say")
	require.NoError(t, workflow.Handle(n.jobs, chat, func(ctx context.Context, run *workflow.Run, _ string) (int, error) {
		asked, err := say.Receive(ctx, run, "hear", 0)
		if err != nil {
			return 0, err
		}
		workflow.SetState(ctx, run, secret)
		if err := run.Do(ctx, "think", func(ctx context.Context, step *workflow.Step) error { return workflow.Emit(ctx, step, secret) }); err != nil {
			return 0, err
		}
		if len(asked.Payload) < large {
			return 0, asked.Refuse(ctx, run, "answer", secret)
		}
		return 0, asked.Answer(ctx, run, "answer", asked.Payload)
	}))
	later := scheduler.NewResultKind[int, string]("later").With(scheduler.Options{Tenant: "acme"})
	tokens := make(chan string, 1)
	require.NoError(t, scheduler.HandleResult(n.jobs, later, func(ctx context.Context, job *scheduler.Attempt, _ int) (string, error) {
		token, err := job.FinishLater(ctx, time.Hour)
		tokens <- token
		return "", err
	}))
	n.run()

	run := n.queue.Job("chat")
	orStart := workflow.SendOptions{Start: new(chat.Job(secret))}
	content := text(large)
	require.Equal(t, content, Must(say.Ask(n.ctx, run, content, orStart))(t))
	_, err := say.Ask(n.ctx, run, secret, orStart)
	require.ErrorContains(t, err, secret)
	require.Equal(t, secret, Must(seq.Collect(scheduler.Follow[string](n.ctx, run, 1), 0))(t)[0].Value)
	require.Equal(t, secret, Must(workflow.GetState[string](n.ctx, run))(t))
	job := n.enqueue(later.Job(0), scheduler.Options{})
	require.NoError(t, scheduler.Finish(n.ctx, n.jobs, Receive(t, tokens), content))
	require.Equal(t, content, Must(later.Wait(n.ctx, job))(t))
	for _, change := range changes("/") {
		require.NotContains(t, string(change.Kv.GetValue()), secret, "%s", change.Kv.GetKey())
	}

	require.NoError(t, n.stop())
	Must(say.Send(n.ctx, run, secret, orStart))(t) // whose run has yet to start
	_, err = payloads.EraseTenant(n.ctx, n.jobs, n.hooks, "acme", payloads.EraseOptions{})
	require.NoError(t, err)
	require.Empty(t, etcd.Keys("/chat/"))
	require.Empty(t, etcd.Keys("/starts/"))
}
