package e2e_test

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

// openAndDie opens the store as a process that is killed once etcd has applied so many of its writes. Its leases stay.
// It reports whether the process got through the upgrade.
func openAndDie(t *testing.T, etcd *Etcd, writes int64) (gotThrough bool) {
	ctx, kill := context.WithCancel(Context(t))
	defer kill()
	var applied atomic.Int64
	link := func(call context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err := next(call, method, req, reply, cc, opts...)
		if txn, ok := req.(*pb.TxnRequest); ok && len(txn.GetCompare()) > 0 && applied.Add(1) == writes {
			kill()
			return ctx.Err()
		}
		return err
	}
	client := Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(link)}})
	st, err := store.Open(ctx, client, store.Config{Node: "killed"})
	if err == nil {
		_ = st.Close() // it may have been killed
	}
	return applied.Load() < writes
}

func TestAnUpgradeThatIsKilledIsFinishedByTheNextProcess(t *testing.T) {
	t.Parallel()
	for _, format := range []int{1, 2} {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			t.Parallel()
			text := string(Must(os.ReadFile(fmt.Sprintf("../../testdata/format-%d.tsv", format)))(t))
			halfWay := 0
			gotThrough := false
			for writes := int64(1); !gotThrough && !t.Failed(); writes++ {
				t.Run(fmt.Sprint("after write ", writes), func(t *testing.T) {
					finishAfter(t, text, func(etcd *Etcd) {
						gotThrough = openAndDie(t, etcd, writes)
						halfWay += len(etcd.Keys("/migrating"))
					})
				})
			}
			require.GreaterOrEqual(t, halfWay, 2, "no kill came between the upgrade's first write and its last")
		})
	}
}
