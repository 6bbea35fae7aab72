package compactor_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

// plain is an etcd that compacts nothing by itself.
func plain(t *testing.T) *clientv3.Client {
	t.Parallel()
	return Dial(t, clientv3.Config{Endpoints: Endpoints(Cluster(t, 1, nil)...)})
}

func run(t *testing.T, st *store.Store, cfg compactor.Config) (stop func() error) {
	return Run(t, Must(compactor.New(st, cfg))(t).Run)
}

// untilGone writes values of some size until the first of them has left the history.
func untilGone(t *testing.T, client *clientv3.Client, size int) {
	t.Helper()
	first := Must(client.Put(Context(t), "k", "first"))(t).Header.GetRevision()
	Until(t, "it is compacted", func() bool {
		Must(client.Put(Context(t), "k", strings.Repeat("v", size)))(t)
		_, err := client.Get(Context(t), "k", clientv3.WithRev(first))
		return errors.Is(err, rpctypes.ErrCompacted)
	})
}

func TestOneLeadsAndTheNextTakesOver(t *testing.T) {
	client := plain(t)
	a, b := Open(t, client, store.Config{Node: "a"}), Open(t, client, store.Config{Node: "b"})
	stop := run(t, a, compactor.Config{Keep: time.Second})
	untilGone(t, client, 1)
	run(t, b, compactor.Config{Keep: time.Second})
	Until(t, "b waits behind a", func() bool {
		seat := Must(election.New(a, "tenure.compactor").Seat(Context(t)))(t)
		return seat.Leader == "a" && seat.Waiting == 1
	})
	require.NoError(t, stop())
	untilGone(t, client, 1)
}

func TestHistoryThatIsLargeGoesBeforeItsTime(t *testing.T) {
	client := plain(t)
	run(t, Open(t, client, store.Config{}), compactor.Config{Keep: time.Hour, MaxBytes: 1 << 20})
	untilGone(t, client, 16<<10)
}

func TestRunFailsIfItsRoleMayNotCompact(t *testing.T) {
	root := plain(t)
	client := Dial(t, Restrict(t, clientv3.Config{Endpoints: root.Endpoints()}, "/tenure/"))
	c := Must(compactor.New(Open(t, client, store.Config{}), compactor.Config{Keep: time.Second}))(t)
	require.ErrorIs(t, Receive(t, Go(func() error { return c.Run(context.Background()) })), rpctypes.ErrPermissionDenied)
}

func TestBadConfigIsNamed(t *testing.T) {
	_, err := compactor.New(nil, compactor.Config{Keep: -1, MaxBytes: -1})
	for _, part := range []string{"store is nil", "Keep", "MaxBytes"} {
		require.ErrorContains(t, err, part)
	}
}
