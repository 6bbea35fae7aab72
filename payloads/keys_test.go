package payloads_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tenure/tenure/archive"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestOnceAStoreIsEncryptedItTakesNothingInTheClear(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	old := newNode(t, etcd, store.PayloadConfig{})
	before := old.enqueue(echo.Job("before"), scheduler.Options{After: time.Hour})
	run := old.enqueue(agent.Job(""), scheduler.Options{})

	first := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(1)), AllowClear: true})
	encrypted := first.enqueue(scheduler.Job{Kind: echo.Name()}, scheduler.Options{})
	old.run().echoes(old.enqueue(echo.Job("meanwhile"), scheduler.Options{}), "meanwhile")
	Until(t, "it waits", func() bool {
		return slices.Equal(old.unreadable(), []scheduler.UnreadableJobs{{Kind: "echo", Lacks: "the payload key", Count: 1}})
	})

	unaware := newNode(t, etcd, store.PayloadConfig{})
	n := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(1))})
	_, enqueue := old.jobs.Enqueue(old.ctx, echo.Job(secret))
	_, replace := old.jobs.Replace(old.ctx, echo.Job(secret).With(scheduler.Options{ID: before.ID}))
	_, publish := old.hooks.Publish(old.ctx, webhook.Event{Topic: "t", Type: "a", Payload: []byte(secret)})
	schedule := unaware.jobs.PutSchedule(old.ctx, scheduler.Schedule{Name: "s", Cron: "@daily", Job: echo.Job(secret)})
	batch := old.queue.Batch("b").Close(old.ctx, scheduler.BatchOptions{Then: new(echo.Job(secret))})
	for _, err := range []error{enqueue, replace, publish, schedule, batch, approval.Send(old.ctx, run, secret)} {
		require.ErrorIs(t, err, store.ErrNoKey)
		require.ErrorContains(t, err, "--payload-key-file")
	}

	require.NoError(t, before.Retry(old.ctx))
	old.echoes(before, "before")
	n.run().echoes(encrypted, "")
	require.EqualValues(t, 1, n.ran.Load())
	_, err := echo.Wait(old.ctx, old.queue.Job(encrypted.ID))
	require.ErrorIs(t, err, store.ErrNoKey, "a result that cannot be read is not taken for none")
}

func TestTheMasterKeyRotatesWithoutRewritingContent(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	opens := func(keys ...[]byte) error {
		st, err := store.Open(Context(t), etcd.Client(), store.Config{Logger: zap.NewNop(), Payloads: store.PayloadConfig{MasterKey: master(t, keys...)}})
		if err != nil {
			return err
		}
		return st.Close()
	}
	old := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(1))})
	job := old.enqueue(echo.Job(secret), scheduler.Options{Tenant: "acme"})
	require.ErrorIs(t, opens(key(2)), store.ErrNoKey)

	both := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(2), key(1))})
	written := etcd.Record()
	require.Equal(t, 2, Must(payloads.Rewrap(both.ctx, both.st))(t))
	require.Empty(t, written("/jobs/"))
	require.ErrorIs(t, opens(key(1)), store.ErrNoKey)
	newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(2))}).run().echoes(job, secret)

	require.NoError(t, payloads.DestroyKeys(both.ctx, both.st))
	require.NoError(t, opens(key(3)))
}

// A kms is a master key that can go down.
type kms struct {
	store.MasterKey
	down    atomic.Bool
	unwraps atomic.Int64
}

func (k *kms) Unwrap(ctx context.Context, wrapped []byte, owner string) ([]byte, error) {
	if k.down.Load() {
		return nil, errDown
	}
	k.unwraps.Add(1)
	return k.MasterKey.Unwrap(ctx, wrapped, owner)
}

func TestAMasterKeyThatIsDownCostsNoAttempt(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	producer := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(1))})
	jobs := Must(producer.jobs.EnqueueMany(producer.ctx, slices.Repeat([]scheduler.Job{echo.Job(secret).With(scheduler.Options{Tenant: "acme"})}, 30)))(t)
	remote := &kms{MasterKey: master(t, key(1))}
	n := newNode(t, etcd, store.PayloadConfig{MasterKey: remote})
	remote.down.Store(true)
	n.run()
	Until(t, "they wait", func() bool { return len(n.unreadable()) > 0 })
	remote.down.Store(false)
	for _, job := range jobs {
		n.echoes(job.JobRef, secret)
	}
	require.EqualValues(t, 3, remote.unwraps.Load(), "at the start, to probe, and for the tenant")
}

func TestCiphertextIsBoundToItsTenant(t *testing.T) {
	t.Parallel()
	n := newNode(t, Start(t), store.PayloadConfig{MasterKey: master(t, key(1))})
	for _, tenant := range []string{"acme", "other"} {
		n.enqueue(echo.Job(tenant+secret), scheduler.Options{ID: tenant, Tenant: tenant, After: time.Hour})
	}
	theirs := n.etcd.Value("/tenure/jobs/default/acme/body")
	own := n.etcd.Value("/tenure/jobs/default/other/body")
	data := strings.LastIndex(own, ".")
	for _, body := range []string{theirs, own[:data] + theirs[data:]} {
		n.etcd.Put("/tenure/jobs/default/other/body", body)
		info := Must(n.queue.Job("other").Get(n.ctx))(t)
		require.ErrorIs(t, info.Omitted, store.ErrCorrupt)
		require.Nil(t, info.Args)
	}
}

func TestDigestsOfArgumentsAreKeyed(t *testing.T) {
	t.Parallel()
	claimIn := func(n *node) []string {
		job := echo.Job(secret).With(scheduler.Options{UniqueArgs: true})
		require.Equal(t, store.Stored, Must(n.jobs.Enqueue(n.ctx, job))(t).Outcome)
		require.Equal(t, store.Duplicate, Must(n.jobs.Enqueue(n.ctx, job))(t).Outcome)
		return n.etcd.Keys("/claims/")
	}
	plain := claimIn(newNode(t, Start(t), store.PayloadConfig{}))
	require.NotEqual(t, plain, claimIn(newNode(t, Start(t), store.PayloadConfig{MasterKey: master(t, key(1))})))
}

func TestEncryptedDeadLettersAreGroupedByTheirCause(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		etcd := Start(t)
		db := kind.New(t)
		old := newNode(t, etcd, store.PayloadConfig{}).run()
		old.finish(echo.Job(secret+"fail"), scheduler.Options{})
		require.NoError(t, old.stop())

		n := newNode(t, etcd, store.PayloadConfig{MasterKey: master(t, key(1))}).withArchive(db, archive.Config{}).run()
		for _, tenant := range []string{"acme", "other"} {
			n.finish(echo.Job(secret+"fail"), scheduler.Options{Tenant: tenant})
		}
		n.finish(echo.Job("to fail"), scheduler.Options{})
		Until(t, "they are archived", func() bool { return db.Count(t, "tenure_jobs") == 4 })
		require.Equal(t, 1, db.Count(t, "tenure_jobs WHERE cause LIKE '%parcel%'"))

		for _, skipArchive := range []bool{true, false} {
			groups := Must(n.queue.DeadLetters(n.ctx, scheduler.Filter{SkipArchive: skipArchive}))(t)
			require.Len(t, groups, 2)
			require.Equal(t, "no parcel for "+secret, groups[0].Cause)
			require.Equal(t, 3, groups[0].Count)
			again := Must(n.queue.DeadLetters(n.ctx, scheduler.Filter{SkipArchive: skipArchive, Cause: groups[0].Cause}))(t)
			require.Equal(t, groups[:1], again)
		}
		unread := Must(old.queue.DeadLetters(n.ctx, scheduler.Filter{SkipArchive: true}))(t)[0]
		require.Equal(t, 2, Must(old.queue.RetryAll(n.ctx, scheduler.Filter{SkipArchive: true, Cause: unread.Cause}))(t), "a digest selects its jobs too")
	})
}
