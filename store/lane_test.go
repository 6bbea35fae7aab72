package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

// faulty returns a store whose lane is open, and the proxy that it talks through.
func faulty(t *testing.T) (*Etcd, *store.Store, *store.Collection[int], *proxy.Proxy) {
	etcd := Start(t)
	link := Proxy(t, etcd.Endpoint())
	client := Dial(t, clientv3.Config{Endpoints: []string{link.Addr()}, DialOptions: []grpc.DialOption{grpc.WithStaticStreamWindowSize(1 << 20)}})
	st := Open(t, client, store.Config{Timeout: 2 * Patience})
	t.Cleanup(link.Mend)
	c := store.NewCollection[int](st, "c")
	commit(t, st, c.Create("taken", 0))
	return etcd, st, c, link
}

func commitAsync(ctx context.Context, st *store.Store, writes ...store.Write) <-chan error {
	return Go(func() error { _, err := st.Commit(ctx, writes...); return err })
}

func TestLostReplyIsSettled(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*Etcd){
		"plainly":                  func(*Etcd) {},
		"with the record deleted":  func(etcd *Etcd) { etcd.Delete("/tenure/records/c/x") },
		"with the lane's key gone": func(etcd *Etcd) { etcd.RevokeLeaseOf(etcd.Keys("/lanes/")[0]) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd, st, c, link := faulty(t)
			history := etcd.Record()
			link.Hold(proxy.Replies)
			done := Go(func() int64 { revision, _ := st.Commit(Context(t), c.Create("x", 0)); return revision })
			Until(t, "the commit has landed", func() bool { return len(etcd.Keys("/c/x")) == 1 })
			meanwhile(etcd)
			link.Hangup()

			require.Equal(t, history("/c/x")[0].GetKv().GetModRevision(), Receive(t, done))
			commit(t, st, c.Create("next", 0))
			for _, event := range history("/c/x")[1:] {
				require.Equal(t, clientv3.EventTypeDelete, event.GetType())
			}
		})
	}
}

func TestLostReplyOfARefusalIsSettled(t *testing.T) {
	t.Parallel()
	etcd, st, c, link := faulty(t)
	lane := etcd.Keys("/lanes/")[0]
	before := etcd.Value(lane)
	link.Hold(proxy.Replies)
	done := commitAsync(Context(t), st, c.Create("x", 0), c.Create("taken", 0))
	Until(t, "etcd has judged the commit", func() bool { return etcd.Value(lane) != before })
	etcd.Delete("/tenure/records/c/taken")
	link.Hangup()
	require.EqualError(t, Receive(t, done), `create c "taken": already exists`)
}

func TestLostReplyWithoutHistoryIsUnknown(t *testing.T) {
	t.Parallel()
	etcd, st, c, link := faulty(t)
	link.Hold(proxy.Replies)
	done := commitAsync(Context(t), st, c.Create("x", 0))
	Until(t, "the commit has landed", func() bool { return len(etcd.Keys("/c/x")) == 1 })
	etcd.Compact()
	link.Hangup()
	require.ErrorIs(t, Receive(t, done), store.ErrUnknown)
	commit(t, st, c.Create("next", 0))
}

func TestLateCreateDoesNotBringBackADeletedRecord(t *testing.T) {
	t.Parallel()
	etcd, st, c, link := faulty(t)
	history := etcd.Record()

	// The request is stuck in the network, and its caller gives up.
	held := link.HoldRequestWith("/c/x")
	ctx, giveUp := context.WithCancel(Context(t))
	done := commitAsync(ctx, st, c.Create("x", 1))
	Receive(t, held)
	giveUp()
	require.ErrorIs(t, Receive(t, done), store.ErrUnknown)
	link.Hangup()

	// On a new connection, the record is created and deleted.
	commit(t, st, c.Create("x", 2))
	commit(t, st, c.Delete(get(t, c, "x")))

	// Only now does the first request arrive.
	link.Mend()
	Until(t, "the old connection has drained", func() bool { return link.Open() == 1 })
	require.Len(t, history("/c/x"), 2)
	require.Empty(t, etcd.Keys("/c/x"))
}

func TestCommitThatLandsAfterItsCallerGaveUpHasOneEffect(t *testing.T) {
	t.Parallel()
	_, st, c, link := faulty(t)
	held := link.HoldRequestWith("/c/x")
	ctx, giveUp := context.WithCancel(Context(t))
	first := commitAsync(ctx, st, c.Create("x", 1))
	Receive(t, held)
	queued := commitAsync(ctx, st, c.Create("y", 1))
	giveUp()
	require.ErrorIs(t, Receive(t, first), store.ErrUnknown)
	require.ErrorContains(t, Receive(t, queued), "not applied")

	again := commitAsync(Context(t), st, c.Create("x", 2))
	link.Mend()
	require.ErrorIs(t, Receive(t, again), store.ErrExists)
	require.Equal(t, 1, get(t, c, "x").Value)
	require.Equal(t, []string{"taken", "x"}, names(t, c, ""))
}

// The client sends a request twice, unasked, when a gateway times out on it.
func TestHiddenResendHasOneEffect(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	var twice atomic.Bool
	resend := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if twice.Load() {
			_ = invoke(ctx, method, req, reply, cc, opts...)
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	st := Open(t, Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(resend)}}), store.Config{})
	c := store.NewCollection[int](st, "c")
	commit(t, st, c.Create("first", 0))
	twice.Store(true)
	require.Equal(t, commit(t, st, c.Create("x", 0)), get(t, c, "x").Revision)
}

func TestConcurrentCommitsShareRequestsAndKeepTheirOwnResults(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]uint{"stock limits": 128, "a lowered limit": 16} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			member := Cluster(t, 1, func(cfg *embed.Config) { cfg.MaxTxnOps = limit })[0]
			st := Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(member)}), store.Config{Timeout: Patience})
			c := store.NewCollection[string](st, "c")
			var callers sync.WaitGroup
			var revisions sync.Map
			var won atomic.Int64
			for i := range 1000 {
				callers.Go(func() {
					size := 1
					if i%100 == 0 {
						size = 600 << 10
					}
					revision, err := st.Commit(Context(t), c.Create(fmt.Sprint(i/2), strings.Repeat("v", size)))
					if !errors.Is(err, store.ErrExists) && assert.NoError(t, err) {
						won.Add(1)
						revisions.Store(revision, true)
					}
				})
			}
			callers.Wait()
			require.Equal(t, int64(500), won.Load())
			requests := 0
			revisions.Range(func(_, _ any) bool { requests++; return true })
			require.Less(t, requests, 250)
		})
	}
}

func TestFullEtcd(t *testing.T) {
	t.Parallel()
	etcd := StartWith(t, embedded.Config{QuotaBytes: 4 << 20})
	st := etcd.Store("a")
	c := store.NewCollection[string](st, "c")
	var stored []string
	for i := 0; ; i++ {
		name := fmt.Sprintf("%04d", i)
		if _, err := st.Commit(Context(t), c.Create(name, strings.Repeat("v", 100<<10))); err != nil {
			require.ErrorIs(t, err, store.ErrNoSpace)
			break
		}
		stored = append(stored, name)
	}
	require.Equal(t, stored, names(t, c, ""), "exactly the acknowledged commits applied")

	cleaner := etcd.Store("b")
	for r, err := range c.List(Context(t), "") {
		require.NoError(t, err)
		commit(t, cleaner, c.Delete(r))
	}
	etcd.Reclaim()
	commit(t, st, c.Create("again", ""))
}

func TestCallsGetPastAFrozenEndpoint(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a, b := Proxy(t, etcd.Endpoint()), Proxy(t, etcd.Endpoint())
	st := Open(t, Dial(t, clientv3.Config{Endpoints: []string{a.Addr(), b.Addr()}}), store.Config{Timeout: 8 * time.Second})
	c := store.NewCollection[int](st, "c")
	commit(t, st, c.Create("first", 0))
	a.Freeze()
	defer a.Mend()
	commit(t, st, c.Create("x", 7))
	require.Equal(t, 7, get(t, c, "x").Value)
	require.Equal(t, 7, get(t, c, "x").Value)
}
