package postgres_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// fill gives a tenant, which is paused, as many jobs as it may have.
func (s *shop) fill(tenant string) scheduler.TenantRef {
	ref := s.queue.Tenant(tenant)
	require.NoError(s.t, ref.Configure(s.ctx, scheduler.TenantConfig{MaxBacklog: 1}))
	require.NoError(s.t, ref.Pause(s.ctx))
	Must(s.Jobs.Enqueue(s.ctx, note.Job("filler").With(scheduler.Options{Tenant: tenant})))(s.t)
	Until(s.t, "it is full", func() bool { return len(s.etcd.Keys("/tenants-full/"+tenant)) == 1 })
	return ref
}

func TestAFullTenantHoldsBackItsOwnRowsAndThoseThatMustFollow(t *testing.T) {
	s := newShop(t)
	done := s.work()
	stop := s.run()
	acme := s.fill("acme")
	of := func(tenant, key, text string) scheduler.Job {
		return note.Job(text).With(scheduler.Options{Tenant: tenant, Key: key})
	}

	var want []string
	var jobs []scheduler.Job
	for i := range 1500 { // more than a batch
		want = append(want, fmt.Sprint(i))
		jobs = append(jobs, of([]string{"acme", "acme", "beta"}[i%3], "shared", want[i]))
	}
	run := s.enqueue(append(jobs, of("beta", "", "beta's own"), trip.Job("").With(scheduler.Options{Tenant: "acme"}))...)
	require.Equal(t, "beta's own", Receive(t, done))

	// The next relay has only the database to go by.
	require.NoError(t, stop())
	s.signal(run, "yes")
	s.enqueue(of("gamma", "shared", "last"), of("gamma", "", "gamma's own"))
	s.run()
	require.Equal(t, "gamma's own", Receive(t, done))
	Until(t, "it says why", func() bool {
		return s.status().Held >= 1500 && strings.Contains(strings.Join(s.status().Holds, ""), `"acme"`)
	})
	require.Zero(t, s.db.Count(t, "tenure.refused"))

	// It keeps filling up again while its rows are released.
	require.NoError(t, acme.Configure(s.ctx, scheduler.TenantConfig{MaxBacklog: 300}))
	require.NoError(t, acme.Resume(s.ctx))
	got := slices.DeleteFunc(take(t, done, 1502), func(text string) bool { return text == "filler" })
	require.Equal(t, append(want, "last"), got)
	Until(t, "no row is held", func() bool { return s.db.Count(t, "tenure.outbox WHERE ticket <= 0") == 0 })
	s.settle()
	require.Equal(t, []string{"yes"}, s.inbox(run))
}

func TestAFullQueueOrTopicHoldsBackOnlyItsOwnRows(t *testing.T) {
	s := newShop(t, func(cfg *tenure.Config) {
		cfg.Webhooks.AllowNets = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	})
	failing := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(failing.Close)
	s.run()
	full := s.Jobs.Queue("full")
	require.NoError(t, full.Configure(s.ctx, scheduler.QueueConfig{MaxBacklog: 1}))
	Must(s.Jobs.Enqueue(s.ctx, note.Job("filler").With(scheduler.Options{Queue: "full"})))(t)
	Until(t, "the queue is full", func() bool { return strings.HasPrefix(s.etcd.Value("/tenure/gates/queues/full"), "full") })
	topic := s.Webhooks.Topic("t")
	require.NoError(t, topic.Configure(s.ctx, webhook.TopicConfig{MaxEvents: 1}))
	Must(s.Webhooks.Create(s.ctx, webhook.Spec{Name: "w", Topic: "t", URL: failing.URL}))(t)
	for range 2 {
		_, _ = s.Webhooks.Publish(s.ctx, webhook.Event{Topic: "t", Type: "a"})
	}
	Until(t, "the topic is full", func() bool { return strings.HasPrefix(s.etcd.Value("/tenure/gates/topics/t"), "full") })

	for _, id := range []string{"a", "b", "c"} {
		s.enqueue(note.Job(id).With(scheduler.Options{Queue: "full", ID: id}), note.Job(id))
		s.call("publish", fmt.Sprintf(`{"topic": "t", "type": "a", "id": %q}`, id))
	}
	s.settle()
	require.Equal(t, []string{"a", "b", "c"}, s.notes())
	require.Empty(t, append(s.etcd.Keys("/full/jobs/c"), s.etcd.Keys("/payloads/a")...))

	require.NoError(t, full.Configure(s.ctx, scheduler.QueueConfig{MaxBacklog: 100}))
	require.NoError(t, topic.Configure(s.ctx, webhook.TopicConfig{MaxEvents: 100}))
	Until(t, "they have come, in order", func() bool {
		var ids []string
		for _, e := range Must(seq.Collect(topic.Events(s.ctx, 0), 0))(t) {
			ids = append(ids, e.ID)
		}
		return strings.HasSuffix(strings.Join(ids, " "), " a b c") && len(s.etcd.Keys("/queues/full/jobs/")) == 4
	})
}

func TestALargeRowThatIsHeldLeavesNoBlobAtEachTry(t *testing.T) {
	dir := t.TempDir()
	s := newShop(t, func(cfg *tenure.Config) { cfg.Store.Payloads.Blobs = Must(payloads.Folder(dir))(t) })
	s.run()
	s.fill("acme")
	s.enqueue(note.Job(strings.Repeat("x", 1<<20)).With(scheduler.Options{Tenant: "acme"}))
	tries := map[string]bool{}
	Until(t, "it has been tried five times", func() bool {
		var taken string
		require.NoError(t, s.db.QueryRowContext(s.ctx, "SELECT coalesce(taken::text, '') FROM tenure.outbox").Scan(&taken))
		tries[taken] = true
		return len(tries) > 5
	})
	require.Len(t, Must(filepath.Glob(filepath.Join(dir, "*", "*", "*")))(t), 1)
}

func TestARowWhoseKeyIsLostHoldsNoOtherKeysRowsAndCanBeDeleted(t *testing.T) {
	s := newShop(t, func(cfg *tenure.Config) { cfg.Store.Payloads.MasterKey = master(t, 1) })
	for i, text := range []string{"lost", "found"} {
		s.outbox = &postgres.Outbox{MasterKey: master(t, byte(2+i))}
		s.enqueue(note.Job(text))
	}
	s.outbox = &postgres.Outbox{MasterKey: master(t, 1)}
	stop := s.run()
	s.settle()
	require.NoError(t, stop())

	s.cfg.Store.Payloads.MasterKey = Must(payloads.Keys(bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{3}, 32)))(t)
	s = openShop(t, s.client, s.db, func(cfg *tenure.Config) { *cfg = s.cfg })
	s.run()
	Until(t, "the second has gone on", func() bool { return slices.Equal(s.notes(), []string{"found"}) })
	Until(t, "the first is shown", func() bool { return strings.HasPrefix(strings.Join(s.status().Holds, ""), "row 1: ") })
	Until(t, "it has been deleted", func() bool {
		return Must(outbox.Ask(s.ctx, (*kv.DB)(s.Store), s.status(), outbox.Order{Do: outbox.DeleteHeld, First: 1}, Patience))(t) == 1
	})
}

func TestASignalThatCannotStartItsRunHoldsBackNoneForARunThatIsThere(t *testing.T) {
	s := newShop(t)
	s.run()
	Must(s.Jobs.Enqueue(s.ctx, trip.Job("").With(scheduler.Options{ID: "there", Tenant: "acme"})))(t)
	require.NoError(t, s.queue.Tenant("acme").Configure(s.ctx, scheduler.TenantConfig{MaxBacklog: 1}))
	Until(t, "the tenant is full", func() bool { return len(s.etcd.Keys("/tenants-full/acme")) == 1 })
	orStart := workflow.SendOptions{Start: new(trip.Job("").With(scheduler.Options{Tenant: "acme"}))}
	for _, id := range []string{"absent", "there"} {
		require.NoError(t, s.outbox.Signal(s.ctx, s.db, approval.To("", id, "yes", orStart)))
	}
	s.settle()
	require.Equal(t, []string{"yes"}, s.inbox("there"))
	require.NoError(t, s.queue.Tenant("acme").Configure(s.ctx, scheduler.TenantConfig{MaxBacklog: 100}))
	Until(t, "the other run has started", func() bool { _, err := s.queue.Job("absent").Get(s.ctx); return err == nil })
}
