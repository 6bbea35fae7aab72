package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

func mirrored(m *store.Mirror[int]) map[string]int {
	values := map[string]int{}
	for _, r := range m.List() {
		values[r.Name] = r.Value
	}
	return values
}

func TestMirrorListsAgainAfterCompaction(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("writer")
	c := store.NewCollection[int](st, "c")
	reader, link := etcd.Faulty(store.Config{})
	changes := make(chan store.Change[int], 10)
	m := store.NewCollection[int](reader, "c").Mirror(func(change store.Change[int]) { changes <- change })
	Run(t, m.Run)
	require.NoError(t, m.Wait(Context(t), commit(t, st, c.Create("kept", 1), c.Create("dropped", 2))))
	Receive(t, changes)
	Receive(t, changes)

	link.Cut()
	revision := commit(t, st, c.Create("added", 3), c.Delete(get(t, c, "dropped")))
	etcd.Compact()
	link.Mend()

	require.NoError(t, m.Wait(Context(t), revision))
	require.Equal(t, map[string]int{"kept": 1, "added": 3}, mirrored(m))
	added, ok := m.Get("added")
	require.True(t, ok)
	require.Equal(t, 3, added.Value)
	_, ok = m.Get("dropped")
	require.False(t, ok)
	require.Equal(t, "added", Receive(t, changes).Record.Name)
	require.True(t, Receive(t, changes).Deleted)
	require.Empty(t, changes)
}

func TestMirrorResumesWithoutMissingAChange(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("writer")
	c := store.NewCollection[int](st, "c")
	reader, link := etcd.Faulty(store.Config{})
	var seen []int
	m := store.NewCollection[int](reader, "c").Mirror(func(change store.Change[int]) { seen = append(seen, change.Record.Value) })
	Run(t, m.Run)
	require.NoError(t, m.Wait(Context(t), commit(t, st, c.Create("n", 0))))

	link.Cut()
	var revision int64
	for range 3 {
		revision = Must(c.Modify(Context(t), "n", func(n *int) error { *n++; return nil }))(t)
	}
	link.Mend()
	require.NoError(t, m.Wait(Context(t), revision))
	require.Equal(t, []int{0, 1, 2, 3}, seen)
}

func TestMirrorWaitsForARevisionThatDidNotTouchIt(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	m := store.NewCollection[int](etcd.Store("a"), "c").Mirror(nil)
	stop := Run(t, m.Run)
	require.NoError(t, m.Wait(Context(t), 0))
	revision := etcd.Put("/elsewhere", "")
	require.NoError(t, m.Wait(Context(t), revision))

	require.NoError(t, stop())
	require.ErrorIs(t, m.Wait(Context(t), revision+1), store.ErrClosed)
}

func TestMirrorReportsACorruptRecordAndGoesOn(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	c := store.NewCollection[int](st, "c")
	commit(t, st, c.Create("bad", 1))
	var last error
	m := c.Mirror(func(change store.Change[int]) {
		if change.Err != nil {
			last = change.Err
		}
	})
	Run(t, m.Run)
	require.NoError(t, m.Wait(Context(t), 0))
	etcd.Put("/tenure/records/c/bad", `{"value":"one"}`)
	require.NoError(t, m.Wait(Context(t), commit(t, st, c.Create("good", 2))))
	require.ErrorIs(t, last, store.ErrCorrupt)
	require.Equal(t, map[string]int{"good": 2}, mirrored(m))
}

func TestMirrorLeavesAMemberThatIsCutOff(t *testing.T) {
	t.Parallel()
	cluster := Cluster(t, 3, nil)
	client := Dial(t, clientv3.Config{Endpoints: Endpoints(cluster[0])})
	link := Proxy(t, cluster[1].Endpoint())
	link.Cut()
	client.SetEndpoints(cluster[0].Endpoint(), link.Addr())
	changes := make(chan store.Change[int], 1)
	m := store.NewCollection[int](Open(t, client, store.Config{}), "c").Mirror(func(change store.Change[int]) { changes <- change })
	Run(t, m.Run)
	require.NoError(t, m.Wait(Context(t), 0)) // it watches member 0, the only one in reach

	link.Mend()
	cluster[0].Isolate(cluster)
	st := Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(cluster[1:]...)}), store.Config{Timeout: 20 * time.Second})
	commit(t, st, store.NewCollection[int](st, "c").Create("x", 1))
	require.Equal(t, "x", Receive(t, changes).Record.Name)
}
