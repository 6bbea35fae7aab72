package payloads_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

var (
	approval = workflow.NewSignal[string]("approval")
	agent    = workflow.New[string, string]("agent")
	chatty   = scheduler.NewKind[string]("chatty").With(scheduler.Options{MaxAttempts: 2, Backoff: time.Millisecond})
)

// passThroughEveryDoor stores content of the given size in each way that there is, and reads it back.
func passThroughEveryDoor(n *node, size int) {
	t := n.t
	content := text(size)
	acme := scheduler.Options{Tenant: "acme"}
	followed := make(chan bool, 10)
	follow := scheduler.NewKind[string]("follow")
	require.NoError(t, scheduler.Handle(n.jobs, follow, func(_ context.Context, _ *scheduler.Attempt, what string) error {
		followed <- what == content
		return nil
	}))

	n.echoes(n.enqueue(echo.Job(content), scheduler.Options{Tenant: "acme", UniqueArgs: true}), content)

	n.finish(echo.Job(content+"fail"), scheduler.Options{Tenant: "acme", OnFailure: new(follow.Job(content).With(acme))})
	require.True(t, Receive(t, followed), "a follow-up")

	n.enqueue(echo.Job("member"), scheduler.Options{Batch: "b"})
	for range 2 {
		require.NoError(t, n.queue.Batch("b").Close(n.ctx, scheduler.BatchOptions{Then: new(follow.Job(content))}))
	}
	require.True(t, Receive(t, followed), "that of a batch")

	schedule := scheduler.Schedule{Name: "s", Cron: "@every 1s", MaxTicks: 1, Job: follow.Job(content).With(acme)}
	for range 2 {
		require.NoError(t, n.jobs.PutSchedule(n.ctx, schedule))
	}
	require.True(t, Receive(t, followed), "a tick")
	stored := Must(n.queue.Schedule("s").Get(n.ctx))(t)
	require.EqualValues(t, 1, stored.Generation, "putting the same again changes nothing")
	require.True(t, bytes.Equal(schedule.Job.Args, stored.Job.Args))

	n.enqueue(echo.Job("old"), scheduler.Options{ID: "replaced", After: time.Hour})
	n.echoes(Must(n.jobs.Replace(n.ctx, echo.Job(content).With(scheduler.Options{ID: "replaced"})))(t).JobRef, content)

	passThroughAHandler(n, follow.Job(content))
	require.True(t, Receive(t, followed), "a staged job")
	passThroughARun(n, content, follow.Job(content))
	require.True(t, Receive(t, followed), "an undo")
	passThroughAWebhook(n, content)
}

func passThroughAHandler(n *node, staged scheduler.Job) {
	t := n.t
	kind := chatty.With(scheduler.Options{OnCancel: new(echo.Job(secret))})
	require.NoError(t, scheduler.Handle(n.jobs, kind, func(ctx context.Context, job *scheduler.Attempt, _ string) error {
		job.Slog().Info("packing", "for", secret)
		job.Logger().Info(secret)
		if job.Number() == 1 {
			return errors.Join(scheduler.SaveProgress(ctx, job, secret), errors.New("no parcel for "+secret))
		}
		assert.Equal(t, secret, Must(scheduler.Progress[string](job))(t))
		job.OnSuccess(n.jobs.EnqueueWrite(staged))
		return nil
	}))
	info := n.finish(scheduler.Job{Kind: chatty.Name()}, scheduler.Options{Tenant: "acme"})
	require.Equal(t, scheduler.Succeeded, info.State)
	require.Equal(t, "no parcel for "+secret, info.Errors[0].Text)
	require.JSONEq(t, `"`+secret+`"`, string(info.Progress))
	log := Must(n.queue.Job(info.ID).Log(n.ctx))(t)
	require.Len(t, log, 4)
	require.Contains(t, log[3].Text, secret)
	Until(t, "the kind's defaults are stored", func() bool { return Must(n.jobs.Defaults(n.ctx, chatty.Name()))(t).OnCancel != nil })
}

func passThroughARun(n *node, content string, undo scheduler.Job) {
	t := n.t
	type known struct{ Name string }
	require.NoError(t, workflow.Handle(n.jobs, agent, func(ctx context.Context, run *workflow.Run, args string) (string, error) {
		if strings.HasPrefix(args, "first") {
			return "", agent.Continue(run, content)
		}
		if strings.HasPrefix(args, "undo") {
			run.UndoJob(ctx, "refund", undo)
			_, err := workflow.Call[string](ctx, run, "fail", echo.Job(secret+"fail"))
			return "", err
		}
		step, err := workflow.Do(ctx, run, "tool", func(_ context.Context, step *workflow.Step) (string, error) {
			step.Slog().Info(secret)
			if step.Attempt() == 1 {
				return "", errors.New("no tool for " + secret)
			}
			return args, nil
		}, workflow.StepOptions{Backoff: time.Millisecond})
		if err != nil {
			return "", err
		}
		if _, err := workflow.NewSignal[known]("fields").Receive(ctx, run, "fields", 0); err != nil {
			return "", err
		}
		signal, err := approval.Receive(ctx, run, "wait", 0)
		if err != nil {
			return "", err
		}
		if _, err := workflow.CallBatch(ctx, run, "batch", []scheduler.Job{echo.Job(signal)}); err != nil {
			return "", err
		}
		assert.True(t, step == signal)
		return workflow.Call[string](ctx, run, "child", echo.Job(signal).With(scheduler.Options{Tenant: "other"}))
	}))
	run := n.queue.Job("run")
	Must(n.st.Commit(n.ctx, approval.SendWrite(run, content), n.jobs.EnqueueWrite(agent.Job("first"+secret).With(scheduler.Options{ID: "run", Tenant: "acme"}))))(t)
	require.NoError(t, workflow.NewSignal[map[string]int]("fields").Send(n.ctx, run, map[string]int{secret: 1}))
	require.True(t, Must(agent.Wait(n.ctx, run))(t) == content)
	step := Must(workflow.GetStep(n.ctx, run, "tool"))(t)
	require.True(t, string(step.Result) == `"`+content+`"`)
	require.Equal(t, "no tool for "+secret, step.Error)

	_, err := agent.Wait(n.ctx, n.enqueue(agent.Job("undo"), scheduler.Options{Tenant: "acme"}))
	require.ErrorContains(t, err, `step "fail": no parcel for `+secret)
}

func passThroughAWebhook(n *node, content string) {
	t := n.t
	require.NoError(t, n.hooks.Topic("t").Configure(n.ctx, webhook.TopicConfig{Tenant: "acme"}))
	r := n.subscribe(webhook.Spec{Name: "w", Topic: "t", MaxAttempts: 1, AlertTopic: "alerts"})
	r.status.Store(http.StatusInternalServerError)
	n.publish("t", "e", content)
	hook := n.hooks.Webhook("w")
	Until(t, "it is given up", func() bool { return len(Must(seq.Collect(hook.GivenUp(n.ctx), 0))(t)) > 0 })
	require.Contains(t, Must(seq.Collect(hook.GivenUp(n.ctx), 0))(t)[0].Error, secret)
	require.Contains(t, Must(seq.Collect(hook.Log(n.ctx, webhook.LogFilter{}), 0))(t)[0].Excerpt, secret)
	require.Contains(t, Must(hook.Status(n.ctx))(t).Failing, secret)

	r.status.Store(http.StatusOK)
	require.NoError(t, hook.Resend(n.ctx, "e"))
	require.True(t, Receive(t, r.got) == content, "an event")
	require.True(t, string(Must(n.hooks.Topic("t").Event(n.ctx, "e"))(t).Payload) == content)
}

func TestLargePayloadsPassThroughEveryDoorAndStayOutOfEtcd(t *testing.T) {
	test := func(t *testing.T, n *node) {
		written := n.etcd.Record()
		passThroughEveryDoor(n.run(), large)
		for _, change := range written("") {
			require.Less(t, len(change.Kv.Value), 2<<10, "%s", change.Kv.Key)
		}
	}
	t.Run("folder", func(t *testing.T) {
		t.Parallel()
		test(t, newNode(t, Start(t), store.PayloadConfig{Blobs: newDisk(t)}))
	})
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		test(t, newNode(t, Start(t), store.PayloadConfig{}).withArchive(kind.New(t), archive.Config{}))
	})
}

func TestNoContentIsStoredOrLoggedInTheClear(t *testing.T) {
	for _, size := range []int{40, large} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			etcd := Start(t)
			written := etcd.Record()
			blobs := newDisk(t)
			n := newNode(t, etcd, store.PayloadConfig{Blobs: blobs, MasterKey: master(t, key(1))}).run()
			passThroughEveryDoor(n, size)
			require.NoError(t, n.stop())

			lower := strings.ToLower(secret)
			for _, change := range written("") {
				require.NotContains(t, strings.ToLower(change.Kv.String()), lower)
			}
			for _, line := range n.logs.All() {
				require.NotContains(t, fmt.Sprint(line.Message, line.ContextMap()), secret)
			}
			require.Equal(t, size == large, len(blobs.files()) > 0)
			for _, file := range blobs.files() {
				data := Must(os.ReadFile(file))(t)
				require.False(t, bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")), "it is only compressed")
			}
		})
	}
}

func TestTheLargestPayloadIsTakenAndALargerOneRefused(t *testing.T) {
	t.Parallel()
	blobs := newDisk(t)
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: blobs}).run()
	r := n.subscribe(webhook.Spec{Name: "w", Topic: "t"})
	largest := strings.Repeat("a", 16<<20)
	n.publish("t", "", largest)
	require.True(t, Receive(t, r.got) == largest)
	require.Less(t, Must(os.Stat(blobs.files()[0]))(t).Size(), int64(16<<10), "it is compressed")

	_, err := n.hooks.Publish(n.ctx, webhook.Event{Topic: "t", Type: "a", Payload: []byte(largest + "a")})
	require.ErrorIs(t, err, store.ErrTooLarge)
	_, err = n.jobs.Enqueue(n.ctx, scheduler.Job{Kind: "k", Args: []byte(`"` + largest[1:] + `"`)})
	require.ErrorIs(t, err, store.ErrTooLarge)
	require.Len(t, blobs.files(), 1)
}

func TestWithNoPlaceTheLimitsOfEtcdHoldAndSayHowToLiftThem(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.PayloadConfig{MasterKey: master(t, key(1))}).run()
	refused := func(err error) {
		t.Helper()
		require.ErrorIs(t, err, store.ErrTooLarge)
		require.ErrorContains(t, err, "--blobs")
	}
	receipts, err := n.jobs.EnqueueMany(n.ctx, []scheduler.Job{echo.Job("small"), echo.Job(text(large))})
	refused(err)
	require.Equal(t, store.NotStored, receipts[0].Outcome, "all are checked first")
	_, err = n.hooks.Publish(n.ctx, webhook.Event{Topic: "t", Type: "a", Payload: []byte(text(large))})
	refused(err)
	refused(approval.Send(n.ctx, n.enqueue(agent.Job(""), scheduler.Options{}), text(100<<10)))
	require.Contains(t, n.finish(echo.Job(text(100<<10)), scheduler.Options{}).Errors[0].Text, "--blobs")

	// Encryption takes nothing off those limits.
	most := echo.Job(text(512<<10 - 2))
	n.enqueue(most, scheduler.Options{OnCancel: &most, After: time.Hour})
}

func TestContentThatLooksLikeATokenStaysWhatItIs(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: newDisk(t)}).run()
	n.enqueue(echo.Job(text(large)), scheduler.Options{ID: "theirs", After: time.Hour})
	var stored struct{ Args string }
	require.NoError(t, json.Unmarshal([]byte(n.etcd.Value("/tenure/jobs/default/theirs/body")), &stored))

	n.echoes(n.enqueue(echo.Job(stored.Args), scheduler.Options{}), stored.Args)
	r := n.subscribe(webhook.Spec{Name: "w", Topic: "t"})
	for _, payload := range []string{stored.Args, "tenure:payload:deleted;"} {
		n.publish("t", "", payload)
		require.Equal(t, payload, Receive(t, r.got))
	}
}

func TestAReplayFetchesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	const steps = 8
	etcd := Start(t)
	blobs := newDisk(t)
	start := func() *node {
		n := newNode(t, etcd, store.PayloadConfig{Blobs: blobs})
		require.NoError(t, workflow.Handle(n.jobs, agent, func(ctx context.Context, run *workflow.Run, how string) (string, error) {
			var last workflow.Lazy[string]
			for i := range steps {
				var err error
				last, err = workflow.DoLazy(ctx, run, fmt.Sprint("tool ", i), func(context.Context, *workflow.Step) (string, error) { return text(100 << 10), nil })
				if err == nil && how == "eager" {
					_, err = last.Get()
				}
				if err := cmp.Or(err, run.Sleep(ctx, fmt.Sprint("wait ", i), 5*time.Millisecond)); err != nil {
					return "", err
				}
			}
			if _, err := approval.Receive(ctx, run, "end", 0); err != nil {
				return "", err
			}
			result, err := last.Get()
			return fmt.Sprint(len(result)), err
		}))
		return n.run()
	}
	for how, afterADeploy := range map[string]int64{"eager": steps, "lazy": 1} {
		n := start()
		run := n.enqueue(agent.Job(how), scheduler.Options{})
		Until(t, "it waits for its signal", func() bool { return len(etcd.Keys(run.ID+"/~steps/end")) > 0 })
		require.NoError(t, n.stop())
		require.Zero(t, blobs.gets.Load(), "its own worker has them")

		n = start()
		require.NoError(t, approval.Send(n.ctx, run, ""))
		require.Equal(t, "102400", Must(agent.Wait(n.ctx, run))(t))
		require.NoError(t, n.stop())
		require.Equal(t, afterADeploy, blobs.gets.Swap(0), how)
	}
}
