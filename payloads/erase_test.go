package payloads_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

func (n *node) erase(tenant string, o payloads.EraseOptions) (payloads.Erasure, error) {
	return payloads.EraseTenant(n.ctx, n.jobs, n.hooks, tenant, o)
}

// fill gives a tenant some of everything.
func (n *node) fill(tenant, content string) {
	t := n.t
	own := scheduler.Options{Tenant: tenant}
	job := echo.Job(content).With(own)
	n.finish(job, scheduler.Options{ID: tenant + "-done"})
	n.finish(echo.Job(content+"fail"), own)
	n.enqueue(job, scheduler.Options{Queue: "later", After: time.Hour, OnCancel: &job})
	require.NoError(t, n.jobs.PutSchedule(n.ctx, scheduler.Schedule{Name: tenant, Cron: "@yearly", Job: job}))
	require.NoError(t, n.queue.Batch(tenant+"-open").Open(n.ctx, scheduler.BatchOptions{Then: &job}))
	ended := n.queue.Batch(tenant + "-ended")
	require.NoError(t, ended.Close(n.ctx, scheduler.BatchOptions{OnFailure: &job}))
	Must(ended.Wait(n.ctx))(t)
	require.NoError(t, n.hooks.Topic(tenant).Configure(n.ctx, webhook.TopicConfig{Tenant: tenant}))
	r := n.subscribe(webhook.Spec{Name: tenant, Topic: tenant})
	n.publish(tenant, "e", content)
	Receive(t, r.got)
}

func TestErasingATenantLeavesNothingOfItAndAllOfTheOthers(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		for _, isEncrypted := range []bool{false, true} {
			t.Run(fmt.Sprint("encrypted=", isEncrypted), func(t *testing.T) {
				t.Parallel()
				var cfg store.PayloadConfig
				if isEncrypted {
					cfg.MasterKey = master(t, key(1))
				}
				db := kind.New(t)
				n := newNode(t, Start(t), cfg).withArchive(db, archive.Config{}).run()
				content := text(large)
				n.fill("other", content)
				Until(t, "that is archived", func() bool { return db.Count(t, "tenure_calls") == 1 })
				count := func() (rows []int) {
					for table := range strings.FieldsSeq("jobs batches events calls blobs blob_names") {
						rows = append(rows, db.Count(t, "tenure_"+table+" WHERE "+map[bool]string{true: "name <> 'ledger'", false: "1 = 1"}[table == "blobs"]))
					}
					return rows
				}
				before := count()
				n.fill("acme", content)
				Until(t, "that is archived", func() bool { return db.Count(t, "tenure_calls") == 2 })

				done := Must(n.erase("acme", payloads.EraseOptions{}))(t)
				require.Contains(t, done.Unreached[0], "backups")
				require.GreaterOrEqual(t, done.Blobs, 9)
				require.Equal(t, payloads.Erasure{Jobs: 4, Schedules: 1, Batches: 1, Webhooks: 1, Topics: 1, Blobs: done.Blobs, KeyDestroyed: isEncrypted, Unreached: done.Unreached}, done)
				require.Equal(t, before, count())
				require.Equal(t, []string{"/tenure/queues/default/batches/acme-open"}, n.etcd.Keys("acme"))
				n.echoes(n.queue.Job("other-done"), content)
				require.True(t, string(Must(n.hooks.Topic("other").Event(n.ctx, "e"))(t).Payload) == content)
				require.Zero(t, Must(n.erase("acme", payloads.EraseOptions{}))(t).Jobs)
			})
		}
	})
}

func TestWhatWasEncryptedForAnErasedTenantCanNeverBeReadAgain(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	cfg := store.PayloadConfig{MasterKey: master(t, key(1))}
	producer := newNode(t, etcd, cfg)
	job := echo.Job(secret).With(scheduler.Options{ID: "j", Tenant: "acme", After: time.Hour})
	producer.enqueue(job, scheduler.Options{})
	copied := etcd.Value("/tenure/jobs/default/j/body")

	n := newNode(t, etcd, cfg)
	require.True(t, Must(n.erase("acme", payloads.EraseOptions{}))(t).KeyDestroyed)

	// The producer still has the old key in its memory.
	producer.enqueue(job, scheduler.Options{})
	require.Equal(t, job.Args, Must(n.queue.Job("j").Get(n.ctx))(t).Args)

	etcd.Put("/tenure/jobs/default/j/body", copied)
	for _, reader := range []*node{n, producer} {
		require.ErrorContains(t, Must(reader.queue.Job("j").Get(n.ctx))(t).Omitted, "has been erased")
	}
}

func TestAnErasureWaitsForUndosAndCanBeResumed(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.PayloadConfig{MasterKey: master(t, key(1))})
	refund := scheduler.NewKind[string]("refund")
	require.NoError(t, workflow.Handle(n.jobs, agent, func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
		run.UndoJob(ctx, "refund", refund.Job(secret))
		return approval.Receive(ctx, run, "wait", 0)
	}))
	n.run()
	for _, tenant := range []string{"acme", "hasty"} {
		n.enqueue(agent.Job(""), scheduler.Options{ID: tenant, Tenant: tenant})
		Until(t, "it waits", func() bool { return len(n.etcd.Keys(tenant+"/~steps/wait")) > 0 })
	}
	Must(n.erase("hasty", payloads.EraseOptions{SkipUndos: true}))(t)
	require.Empty(t, n.etcd.Keys("hasty"))

	done, err := n.erase("acme", payloads.EraseOptions{Patience: 200 * time.Millisecond})
	require.ErrorIs(t, err, scheduler.ErrState)
	require.ErrorContains(t, err, "may owe an undo")
	require.False(t, done.KeyDestroyed)

	refunded := make(chan string, 1)
	require.NoError(t, scheduler.Handle(n.jobs, refund, func(_ context.Context, _ *scheduler.Attempt, whom string) error {
		refunded <- whom
		return nil
	}))
	require.True(t, Must(n.erase("acme", payloads.EraseOptions{}))(t).KeyDestroyed)
	require.Equal(t, secret, Receive(t, refunded))
	require.Empty(t, n.etcd.Keys("acme"))
}

func TestADeletedEventIsGoneAndIsNotSent(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		db := kind.New(t)
		n := newNode(t, Start(t), store.PayloadConfig{}).withArchive(db, archive.Config{})
		topic := n.hooks.Topic("t")
		r := n.subscribe(webhook.Spec{Name: "w", Topic: "t", Backoff: time.Millisecond, MaxBackoff: 10 * time.Millisecond})
		r.status.Store(http.StatusInternalServerError)
		for _, id := range []string{"a", "b", "c", "d"} {
			Must(n.hooks.Publish(n.ctx, webhook.Event{Topic: "t", Type: "a", ID: id, Payload: []byte(id), Labels: webhook.Labels{"order": "1"}}))(t)
		}
		n.run()
		attempts := func() int {
			return len(Must(seq.Collect(n.hooks.Webhook("w").Log(n.ctx, webhook.LogFilter{}), 0))(t))
		}
		Until(t, "its leader has fetched them all", func() bool { return attempts() > 0 && db.Count(t, "tenure_events") == 4 })

		require.NoError(t, topic.DeleteEvent(n.ctx, "b"))
		require.ErrorIs(t, topic.DeleteEvent(n.ctx, "b"), store.ErrNotFound)
		since := attempts()
		Until(t, "its leader has seen that", func() bool { return attempts() > since+2 })
		r.status.Store(http.StatusOK)
		require.Equal(t, []string{"a", "c", "d"}, []string{Receive(t, r.got), Receive(t, r.got), Receive(t, r.got)})
		require.Empty(t, Must(seq.Collect(n.hooks.Webhook("w").GivenUp(n.ctx), 0))(t))

		require.NoError(t, topic.Configure(n.ctx, webhook.TopicConfig{Retention: time.Nanosecond, Dedup: time.Nanosecond}))
		Until(t, "they have left etcd", func() bool { return len(n.etcd.Keys("/events/t/payloads/")) == 0 })
		require.NoError(t, topic.DeleteEvent(n.ctx, "c"))
		ids := func(events []webhook.EventInfo) (all []string) {
			for _, e := range events {
				all = append(all, e.ID)
			}
			return slices.Sorted(slices.Values(all))
		}
		require.Equal(t, []string{"a", "d"}, ids(Must(seq.Collect(topic.Events(n.ctx, 0), 0))(t)))
		Until(t, "the archive has dropped both", func() bool { return db.Count(t, "tenure_events WHERE length(payload) = 1") == 2 })
		require.Equal(t, []string{"a", "d"}, ids(Must(n.hooks.FindLabelled(n.ctx, "order=1"))(t)))
	})
}

func TestAnErasedTenantsFollowUpInOthersWorkIsNamedAndHarmless(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.PayloadConfig{MasterKey: master(t, key(1))}).run()
	followUp := echo.Job(secret).With(scheduler.Options{Tenant: "acme", ID: "next", MaxAttempts: 20})
	others := echo.Job("beta's").With(scheduler.Options{Tenant: "beta", OnCancel: &followUp})
	job := n.enqueue(others, scheduler.Options{ID: "x", After: time.Hour})
	require.NoError(t, n.jobs.PutSchedule(n.ctx, scheduler.Schedule{Name: "s", Cron: "@yearly", Job: others}))

	left := strings.Join(Must(n.erase("acme", payloads.EraseOptions{}))(t).Unreached, "\n")
	require.Contains(t, left, `schedule "s" in queue "default", job "x" in queue "default"`)
	keys := n.status().DataKeys
	schedule := Must(n.queue.Schedule("s").Get(n.ctx))(t)
	require.JSONEq(t, `"beta's"`, string(schedule.Job.Args))
	require.Nil(t, schedule.Job.OnCancel)
	require.NoError(t, Must(job.Get(n.ctx))(t).Omitted)

	require.NoError(t, job.Cancel(n.ctx))
	next := Must(n.queue.Job("next").Wait(n.ctx))(t)
	require.Equal(t, scheduler.Failed, next.State)
	require.Equal(t, 1, next.Failures)
	require.Equal(t, keys, n.status().DataKeys)
}

func TestAnErasureThatCouldNotReachTheBlobsDeletesNothing(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	job := newNode(t, etcd, store.PayloadConfig{Blobs: newDisk(t)}).enqueue(echo.Job(text(large)), scheduler.Options{Tenant: "acme"})
	_, err := newNode(t, etcd, store.PayloadConfig{}).erase("acme", payloads.EraseOptions{})
	require.ErrorIs(t, err, store.ErrNoBlobs)
	Must(job.Get(t.Context()))(t)
}

func TestAnEventThatIsDeletedWhileItWaitsBehindACallIsNotSent(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.PayloadConfig{})
	got, answer := make(chan string, 10), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got <- r.Header.Get("Webhook-Id")
		select {
		case <-answer:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	Must(n.hooks.Create(n.ctx, webhook.Spec{Name: "w", Topic: "t", URL: server.URL, Timeout: Patience}))(t)
	Must(n.hooks.PublishMany(n.ctx, []webhook.Event{{Topic: "t", Type: "a", ID: "a"}, {Topic: "t", Type: "a", ID: "b"}, {Topic: "t", Type: "a", ID: "c"}}))(t)
	n.run()
	require.Equal(t, "a", Receive(t, got))
	require.NoError(t, n.hooks.Topic("t").DeleteEvent(n.ctx, "b"))

	// One watch serves all the webhooks of a process, so it has seen the delete by the time of this call.
	witness := n.subscribe(webhook.Spec{Name: "witness", Topic: "u"})
	n.publish("u", "seen", "1")
	Receive(t, witness.got)
	close(answer)
	require.Equal(t, "c", Receive(t, got))
}

func TestAWebhookNamesTheBlobThatItCannotRead(t *testing.T) {
	t.Parallel()
	disk := newDisk(t)
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: disk})
	n.subscribe(webhook.Spec{Name: "w", Topic: "t"})
	n.publish("t", "e", text(large))
	blob := disk.files()[0]
	require.NoError(t, os.Remove(blob))
	n.run()
	hook := n.hooks.Webhook("w")
	Until(t, "it is given up", func() bool { return Must(hook.Status(n.ctx))(t).Failing != "" })
	require.Regexp(t, "cannot read event 1: .*"+filepath.Base(blob), Must(hook.Status(n.ctx))(t).Failing)
	require.Equal(t, webhook.Unreadable, Must(seq.Collect(hook.GivenUp(n.ctx), 0))(t)[0].Reason)
}
