package kv_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

func fill(t *testing.T, db *kv.DB, keys int) {
	var writes []kv.Write
	for i := range keys {
		writes = append(writes, kv.Write{Verb: "put", Ops: []kv.Op{{Key: fmt.Sprintf("/tenure/k/%05d", i), Value: []byte("v")}}})
	}
	Must(db.Committer().CommitEach(Context(t), writes))(t)
}

func TestListingsOutlastCompactions(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	db, span := (*kv.DB)(etcd.Store("a")), kv.Prefix("/tenure/k/")
	fill(t, db, 3000)

	var keys []string
	for page, err := range db.Reader().Pages(Context(t), span) {
		require.NoError(t, err)
		for _, e := range page.Entries {
			keys = append(keys, e.Key)
		}
		etcd.Compact()
	}
	require.Equal(t, etcd.Keys("/k/"), keys)

	listed := 0
	feed := db.Feeds().Feed(span, func(u kv.Update) {
		if u.Reset {
			listed = 0
		}
		listed += len(u.Entries)
		if u.Revision == 0 {
			etcd.Compact()
		}
	})
	defer feed.Start()()
	require.NoError(t, feed.Wait(Context(t), 0))
	require.Equal(t, 3000, listed)
}

// A copy is what a mirror has been told.
type copied struct {
	*kv.Feed
	values sync.Map
}

func mirror(t *testing.T, db *kv.DB, prefix string) *copied {
	c := &copied{}
	c.Feed = db.Feeds().Mirror(kv.Prefix(prefix), func(changes []kv.Entry, _ int64) {
		for _, e := range changes {
			c.values.Store(e.Key, string(e.Value))
		}
	})
	t.Cleanup(c.Start())
	require.NoError(t, c.Wait(Context(t), 0))
	return c
}

func (c *copied) get(key string) any {
	value, _ := c.values.Load(key)
	return value
}

func TestQuietSpanIsConfirmedBehindAGRPCProxy(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	db := (*kv.DB)(Open(t, Dial(t, clientv3.Config{Endpoints: []string{etcd.GRPCProxy()}}), store.Config{}))
	etcd.Put("/tenure/k/a", "1")
	c := mirror(t, db, "/tenure/k/")
	for _, change := range []func(){func() {}, func() { etcd.Put("/tenure/k/b", "1") }, func() { etcd.Delete("/tenure/k/a") }} {
		change()
		require.NoError(t, c.Wait(Context(t), etcd.Put("/elsewhere", "")))
	}
	require.Equal(t, []any{"", "1"}, []any{c.get("/tenure/k/a"), c.get("/tenure/k/b")})
}

func TestSpanThatHasChangedIsNotTakenForQuiet(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Etcd){
		"put":    func(etcd *Etcd) { etcd.Put("/tenure/k/a", "2") },
		"delete": func(etcd *Etcd) { etcd.Delete("/tenure/k/a") },
	} {
		t.Run(name, func(t *testing.T) {
			etcd := Start(t)
			st, tap := etcd.Tapped("a")
			etcd.Put("/tenure/k/a", "1")
			c := mirror(t, (*kv.DB)(st), "/tenure/k/")
			held := tap.HoldChanges("/tenure/k/a")
			defer held.Release()
			change(etcd)
			ctx, cancel := context.WithTimeout(Context(t), time.Second)
			defer cancel()
			require.ErrorIs(t, c.Wait(ctx, etcd.Put("/elsewhere", "")), context.DeadlineExceeded)
		})
	}
}

func TestWatchesShareALoginAndASlowOneDelaysNoOther(t *testing.T) {
	t.Parallel()
	member := Cluster(t, 1, func(cfg *embed.Config) { cfg.BcryptCost = 4 })[0]
	cfg := Restrict(t, clientv3.Config{Endpoints: Endpoints(member)}, "/tenure/")
	var streams atomic.Int64
	cfg.DialOptions = []grpc.DialOption{grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			if !strings.Contains(method, "Lease") {
				streams.Add(1)
			}
			return next(ctx, desc, cc, method, opts...)
		})}
	client := Dial(t, cfg)
	db := (*kv.DB)(Open(t, client, store.Config{Timeout: 8 * Patience}))
	put := func(key, value string) int64 { return Must(client.Put(Context(t), key, value))(t).Header.GetRevision() }
	fill(t, db, 200)

	var mirrors []*copied
	for range 20 {
		mirrors = append(mirrors, mirror(t, db, "/tenure/k/"))
	}
	require.ErrorContains(t, db.Feeds().Feed(kv.Prefix("/other/"), func(kv.Update) {}).Run(Context(t)), "permission denied")

	var seen []string
	stuck := make(chan struct{})
	slow := db.Feeds().Feed(kv.Prefix("/tenure/slow"), func(u kv.Update) {
		for _, e := range u.Entries {
			<-stuck
			seen = append(seen, string(e.Value))
		}
	})
	defer slow.Start()()
	require.NoError(t, slow.Wait(Context(t), 0))
	var want []string
	for i := range 400 {
		want = append(want, fmt.Sprint(i))
		put("/tenure/slow", want[i])
	}
	put("/tenure/k/last", "here")
	now := put("/tenure/elsewhere", "")
	for c := range slices.Values(mirrors) {
		require.NoError(t, c.Wait(Context(t), now))
		require.Equal(t, "here", c.get("/tenure/k/last"))
	}

	close(stuck)
	require.NoError(t, slow.Wait(Context(t), now))
	require.Equal(t, want, seen)
	require.EqualValues(t, 1, streams.Load())
}

func TestManyWatchesShareAStream(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	var streams atomic.Int64
	client := Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			if strings.HasSuffix(method, "/Watch") {
				streams.Add(1)
			}
			return next(ctx, desc, cc, method, opts...)
		}),
	}})
	db := (*kv.DB)(Open(t, client, store.Config{}))
	var mirrors []*copied
	for i := range 100 {
		mirrors = append(mirrors, mirror(t, db, fmt.Sprint("/k/", i, "/")))
	}
	for i, m := range mirrors {
		key := fmt.Sprint("/k/", i, "/x")
		etcd.Put(key, "v")
		require.NoError(t, m.CatchUp(Context(t)))
		require.Equal(t, "v", m.get(key))
	}
	require.EqualValues(t, 65, streams.Load())
}
