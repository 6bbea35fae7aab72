package e2e_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
)

// Two embedded servers have the same cluster id, as any two that were started alike do.
func TestWriteForAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	here, there := Start(t), Start(t)
	n, ctx := newNode(t, here, store.Config{}), Context(t)
	foreign, neighbour := there.Store("b"), Open(t, here.Client(), store.Config{Prefix: "/other/"})
	term := Must(election.New(n.st, "e").Try(ctx))(t)
	for _, w := range []store.Write{
		n.jobs.EnqueueWrite(pay.Job(1)), n.hooks.PublishWrite(webhook.Event{Topic: "t", Type: "a"}), n.ledger.Create("x", ""), term.Fence(),
	} {
		_, err := foreign.Commit(ctx, w)
		require.ErrorIs(t, err, store.ErrInvalid, w)
		require.ErrorContains(t, err, "another etcd cluster")
		Must(neighbour.Commit(ctx, w))(t)
	}
	require.NoError(t, term.Context().Err(), "the other cluster's answer does not depose it")
	require.Equal(t, []string{"/tenure/format", "/tenure/id"}, withoutLanes(there.Keys("/tenure/")))
}

func withoutLanes(all []string) (keys []string) {
	for _, key := range all {
		if !strings.Contains(key, "/lanes/") {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestExpiredContextIsNotBlamedOnEtcd(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.Config{})
	ctx, cancel := context.WithTimeout(Context(t), -time.Second)
	defer cancel()
	for name, call := range map[string]func() error{
		"check":    func() error { return n.st.Check(ctx) },
		"get":      func() error { _, err := n.ledger.Get(ctx, "x"); return err },
		"commit":   func() error { _, err := n.st.Commit(ctx, n.ledger.Create("x", "")); return err },
		"try":      func() error { _, err := election.New(n.st, "e").Try(ctx); return err },
		"campaign": func() error { _, err := election.New(n.st, "e").Campaign(ctx); return err },
		"mirror":   func() error { return n.ledger.Mirror(nil).Wait(ctx, 0) },
		"wait":     func() error { _, err := n.jobs.Queue("").Job("x").Wait(ctx); return err },
	} {
		err := call()
		require.ErrorIs(t, err, context.DeadlineExceeded, name)
		require.NotErrorIs(t, err, store.ErrUnavailable, name)
	}
}

func TestFullEtcdIsReportedOnce(t *testing.T) {
	t.Parallel()
	etcd, reader := StartWith(t, embedded.Config{QuotaBytes: 4 << 20}), metric.NewManualReader()
	core, log := observer.New(zap.InfoLevel)
	n := newNode(t, etcd, store.Config{Logger: zap.New(core), MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))}).run(t)
	require.NoError(t, n.jobs.PutSchedule(Context(t), scheduler.Schedule{Name: "s", Cron: "@every 1s", Job: pay.Job(0)}))
	require.NoError(t, n.st.CheckSpace(Context(t)))
	for n.st.CheckSpace(Context(t)) == nil {
		_, _ = etcd.Client().Put(Context(t), "/ballast", strings.Repeat("x", 200<<10))
	}
	require.ErrorIs(t, n.st.CheckSpace(Context(t)), store.ErrNoSpace)
	Until(t, "the metric says so", func() bool { return collect(t, reader)["tenure.etcd.full "] == 1 })

	etcd.Reclaim()
	Until(t, "it has room again", func() bool { return log.FilterMessage("etcd has room again").Len() == 1 })
	require.Zero(t, collect(t, reader)["tenure.etcd.full "])
	errs := log.FilterLevelExact(zap.ErrorLevel).All()
	require.Len(t, errs, 1)
	require.Contains(t, fmt.Sprint(errs[0].ContextMap()), "tenure recover-space")
}

func TestEverythingWorksBehindAGRPCProxy(t *testing.T) {
	t.Parallel()
	etcd, crm := Start(t), newReceiver(t)
	st := Open(t, Dial(t, clientv3.Config{Endpoints: []string{etcd.GRPCProxy()}}), store.Config{})
	n := nodeOn(t, st).pay(t, func(context.Context) error { return nil })
	Run(t, n.jobs.Run)
	Run(t, n.hooks.Run)
	hook := crm.subscribe(t, n)
	n.enqueue(t, 50)
	Until(t, "all is delivered", func() bool { return Must(hook.Status(Context(t)))(t).Cursor == 50 })
}

type explosive string

func (explosive) MarshalJSON() ([]byte, error) { panic("in MarshalJSON") }
func (*explosive) UnmarshalJSON([]byte) error  { panic("in UnmarshalJSON") }

func TestPanicInAValuesMethodIsAnError(t *testing.T) {
	t.Parallel()
	n, ctx := newNode(t, Start(t), store.Config{}), Context(t)
	bombs := store.NewCollection[explosive](n.st, "ledger")
	for _, w := range []store.Write{
		bombs.Create("x", ""), n.jobs.EnqueueWrite(scheduler.NewKind[explosive]("k").Job("")), n.hooks.PublishWrite(webhook.NewType[explosive]("a").Event("t", "")),
	} {
		_, err := n.st.Commit(ctx, w)
		require.ErrorIs(t, err, store.ErrInvalid)
		require.ErrorContains(t, err, "in MarshalJSON")
	}

	changes := make(chan store.Change[explosive], 2)
	Run(t, bombs.Mirror(func(c store.Change[explosive]) {
		changes <- c
		panic("in onChange")
	}).Run)
	for _, name := range []string{"a", "b"} {
		Must(n.st.Commit(ctx, n.ledger.Create(name, "")))(t)
		require.ErrorIs(t, Receive(t, changes).Err, store.ErrCorrupt)
	}
}

// bump does to a stopped server's folder what "etcdutl snapshot restore --bump-revision
// --mark-compacted" does to its revisions.
func bump(t *testing.T, dir string) {
	be := backend.NewDefaultBackend(zap.NewNop(), dir+"/member/snap/db")
	kv := mvcc.NewStore(zap.NewNop(), be, &lease.FakeLessor{}, mvcc.StoreConfig{})
	revision := kv.Rev() + 1_000_000
	require.NoError(t, kv.Close())
	tx := be.BatchTx()
	tx.LockOutsideApply()
	mvcc.UnsafeSetScheduledCompact(tx, revision)
	mvcc.UnsafeSetFinishedCompact(tx, revision)
	tx.Unlock()
	require.NoError(t, be.Close())
}

// The snapshot has the node's leases and keys, and its revisions go on rising, so the node
// notices only that history was compacted.
func TestRestoreWithARevisionBumpStrandsNothing(t *testing.T) {
	t.Parallel()
	dir, backup, crm := t.TempDir(), t.TempDir(), newReceiver(t)
	etcd := StartWith(t, embedded.Config{Dir: dir})
	started, finish := make(chan struct{}, 10), make(chan struct{})
	n := newNode(t, etcd, store.Config{}).pay(t, func(context.Context) error {
		started <- struct{}{}
		<-finish
		return nil
	}).run(t)
	hook := crm.subscribe(t, n)
	restart := func(on string, meanwhile func()) {
		n.link.Cut()
		require.NoError(t, etcd.Close())
		meanwhile()
		etcd = StartWith(t, embedded.Config{Dir: on})
		n.link.Retarget(etcd.Endpoint())
		n.link.Mend()
	}
	delivered := func(events int64) {
		Until(t, "all is delivered", func() bool { return Must(hook.Status(Context(t)))(t).Cursor == events })
	}
	keyed := pay.Job(0).With(scheduler.Options{Key: "account"})
	jobs := Must(n.jobs.EnqueueMany(Context(t), []scheduler.Job{keyed, keyed}))(t)
	Receive(t, started)
	Until(t, "the note is gone, and the webhook led", func() bool {
		return len(etcd.Keys("/workers/")) == 1 && Must(hook.Status(Context(t)))(t).Fresh
	})
	restart(dir, func() { require.NoError(t, os.CopyFS(backup, os.DirFS(dir))) })
	close(finish)
	n.enqueue(t, 3)
	delivered(5)

	restart(backup, func() { bump(t, backup) })
	for _, job := range jobs {
		info := Must(job.Wait(Context(t)))(t)
		require.Equal(t, scheduler.Succeeded, info.State)
		require.Zero(t, info.Lost)
	}
	last := n.enqueue(t, 1)[0]
	delivered(3)
	crm.mu.Lock()
	defer crm.mu.Unlock()
	require.Equal(t, last.ID, crm.payloads[3], "an event that reuses a number is sent")
}
