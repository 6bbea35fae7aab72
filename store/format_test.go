package store_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

var thisFormat, nextFormat = strconv.Itoa(kv.Format), strconv.Itoa(kv.Format + 1)

func TestFormatVersion(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	Open(t, etcd.Client(), store.Config{Prefix: "/shop"})
	require.Equal(t, thisFormat, etcd.Value("/shop/format"))
	for stored, want := range map[string]string{nextFormat: "upgrade it", "ext4": "not a format version"} {
		etcd.Put("/shop/format", stored)
		_, err := store.Open(Context(t), etcd.Client(), store.Config{Prefix: "/shop/"})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, store.ForceUpgrade(Context(t), etcd.Client(), store.Config{Prefix: "/shop/"}), want)
	}
}

func TestAnotherFormatShutsOutARunningStore(t *testing.T) {
	t.Parallel()
	for format, remedy := range map[string]string{nextFormat: "upgrade it", "2": "start this process again"} {
		etcd := Start(t)
		st := etcd.Store("a")
		c := store.NewCollection[string](st, "c")
		commit(t, st, c.Create("before", ""))
		Must(etcd.Client().Txn(Context(t)).Then(
			clientv3.OpPut("/tenure/format", format), clientv3.OpDelete("/tenure/lanes/", clientv3.WithPrefix())).Commit())(t)
		_, err := st.Commit(Context(t), c.Create("after", ""))
		require.ErrorIs(t, err, store.ErrClosed)
		require.ErrorContains(t, err, remedy)
		require.NoError(t, st.Close())
		require.Equal(t, []string{"/tenure/format", "/tenure/id", "/tenure/records/c/before"}, etcd.Keys("/tenure/"))
	}
}

// olderProcess leaves the keys that a process of format 2 has, on a lease that nobody renews.
func olderProcess(t *testing.T, etcd *Etcd, ttl time.Duration, keys ...string) clientv3.LeaseID {
	etcd.Put("/tenure/format", "2")
	lease := Must(etcd.Client().Grant(Context(t), int64(ttl.Seconds())))(t).ID
	for _, key := range keys {
		Must(etcd.Client().Put(Context(t), "/tenure/"+key, `{"node":"old-1","format":2}`, clientv3.WithLease(lease)))(t)
	}
	return lease
}

func TestALiveOlderProcessHoldsBackTheUpgradeUnlessItIsForced(t *testing.T) {
	t.Parallel()
	for named, keys := range map[string][]string{
		`node "old-1"`:           {"lanes/~a/0", "groups/tenure.queues/1", "elections/x/1"},
		"the process with lease": {"lanes/a/0"},
	} {
		etcd := Start(t)
		lease := olderProcess(t, etcd, 2*time.Second, keys...)
		Must(etcd.Client().KeepAlive(t.Context(), lease))(t)
		_, err := store.Open(Context(t), etcd.Client(), store.Config{LeaseTTL: time.Second})
		require.ErrorIs(t, err, store.ErrOldProcess)
		require.ErrorContains(t, err, named)
		require.Equal(t, "2", etcd.Value("/tenure/format"))
		require.Len(t, etcd.Keys("/tenure/"), 1+len(keys))

		history := etcd.Record()
		require.NoError(t, store.ForceUpgrade(Context(t), etcd.Client(), store.Config{}))
		require.Equal(t, []string{"/tenure/format", "/tenure/id", "/tenure/migrating"}, etcd.Keys("/tenure/"))
		require.Equal(t, thisFormat, etcd.Value("/tenure/format"))
		require.Equal(t, history("/format")[0].Kv.GetModRevision(), history("/lanes/")[0].Kv.GetModRevision())
	}
}

func TestAnUpgradeOutwaitsAnOlderProcessThatHasDied(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	olderProcess(t, etcd, 2*time.Second, "lanes/~a/0")
	opened := make([]<-chan error, 3)
	for i := range opened {
		opened[i] = Go(func() error {
			st, err := store.Open(Context(t), etcd.Client(), store.Config{LeaseTTL: Patience})
			if err != nil {
				return err
			}
			defer st.Close() //nolint:errcheck // the commit is what matters
			_, err = st.Commit(context.Background(), store.NewCollection[int](st, "c").Create(strconv.Itoa(i), 0))
			return err
		})
	}
	for _, result := range opened {
		require.NoError(t, Receive(t, result))
	}
	require.Equal(t, thisFormat, etcd.Value("/tenure/format"))
}

func TestAForcedUpgradeLeavesAStoreOfThisFormatAlone(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	commit(t, st, store.NewCollection[string](st, "c").Create("before", ""))
	lanes := etcd.Keys("/lanes/")
	require.NoError(t, store.ForceUpgrade(Context(t), etcd.Client(), store.Config{}))
	require.Equal(t, lanes, etcd.Keys("/lanes/"))
}
