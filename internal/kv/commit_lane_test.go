package kv_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

func create(ctx context.Context, db *kv.DB, key string) <-chan error {
	return Go(func() error {
		_, err := db.Committer().Commit(ctx, kv.Write{Verb: "create", Name: key, Guards: []kv.Guard{kv.Absent(key)}, Ops: []kv.Op{{Key: key}}})
		return err
	})
}

func intercepted(t *testing.T, etcd *Etcd, option grpc.DialOption) *kv.DB {
	client := Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{option}})
	return (*kv.DB)(Open(t, client, store.Config{Timeout: 8 * Patience}))
}

func TestRefusedCommitDoesNotDecideForItsBundle(t *testing.T) {
	t.Parallel()
	for _, loseReply := range []bool{false, true} {
		t.Run(fmt.Sprint("reply lost: ", loseReply), func(t *testing.T) {
			t.Parallel()
			etcd, caught, gathered := Start(t), make(chan bool), make(chan bool)
			var bundles atomic.Int64
			db := intercepted(t, etcd, grpc.WithChainUnaryInterceptor(
				func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
					txn, _ := req.(*pb.TxnRequest)
					if strings.Contains(txn.String(), "/first") {
						caught <- true
						<-gathered
					}
					err := next(ctx, method, req, reply, cc, opts...)
					if ops := txn.GetSuccess(); len(ops) > 0 && len(ops[0].GetRequestTxn().GetSuccess()) == 3 && bundles.Add(1) == 1 && loseReply {
						return status.Error(codes.Unavailable, "the reply is lost")
					}
					return err
				}))
			etcd.Put("/taken", "")
			history, first := etcd.Record(), create(Context(t), db, "/first")
			Receive(t, caught)
			a, taken, b := create(Context(t), db, "/new/a"), create(Context(t), db, "/taken"), create(Context(t), db, "/new/b")
			Until(t, "all three wait", func() bool { return db.Committer().Waiting() == 3 })
			close(gathered)

			require.NoError(t, errors.Join(Receive(t, first), Receive(t, a), Receive(t, b)))
			require.ErrorIs(t, Receive(t, taken), kv.ErrExists)
			require.Len(t, history("/new/"), 2)
			require.Positive(t, bundles.Load())
		})
	}
}

func TestCrowdPassesASlowRequestButNotAnUnknownOne(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	db, slow := (*kv.DB)(st), tap.HoldCommits("/slow")
	crowd := func(dir string, n int) (results []<-chan error) {
		for i := range n {
			results = append(results, create(Context(t), db, fmt.Sprint(dir, i)))
		}
		return results
	}
	ctx, giveUp := context.WithCancel(Context(t))
	first := create(ctx, db, "/slow")
	Receive(t, slow.Caught)
	for _, result := range crowd("/beside/", kv.SecondLaneOps) {
		require.NoError(t, Receive(t, result))
	}

	giveUp()
	require.ErrorIs(t, Receive(t, first), kv.ErrUnknown)
	later := crowd("/later/", 10*kv.SecondLaneOps)
	Until(t, "they all wait", func() bool { return db.Committer().Waiting() == len(later) })
	require.Empty(t, etcd.Keys("/later/"))
	slow.Release()
	for _, result := range later {
		require.NoError(t, Receive(t, result))
	}
}
