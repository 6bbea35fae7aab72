package election_test

import (
	"context"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

func TestTermOutlastsTheLossOfEtcdsOwnLeader(t *testing.T) {
	t.Parallel()
	cluster := Cluster(t, 3, nil)
	open := func(node string) *store.Store {
		return Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(cluster...)}), store.Config{Node: node, LeaseTTL: 20 * time.Second, Timeout: 30 * time.Second})
	}
	st := open("a")
	totals := store.NewCollection[int](st, "totals")
	term := win(t, election.New(st, "e"))
	Must(term.Commit(Context(t), totals.Create("n", 0)))(t)
	terms := make(chan *election.Term, 1)
	b := election.New(open("b"), "e")
	Run(t, func(ctx context.Context) error { return b.Lead(ctx, hold(terms)) })

	var crashed <-chan bool
	for i := range 50 {
		if i == 10 {
			leader := cluster[slices.IndexFunc(cluster, func(m *Member) bool { return m.Server.MemberID() == m.Server.Leader() })]
			crashed = Go(func() bool { leader.Crash(); return true })
		}
		Must(totals.Modify(Context(t), "n", func(n *int) error { *n++; return nil }, term.Fence()))(t)
	}
	Receive(t, crashed)
	require.Equal(t, 50, Must(totals.Get(Context(t), "n"))(t).Value, "each commit applied once")
	require.NoError(t, term.Check(Context(t)))
	require.Empty(t, terms)
	require.NoError(t, term.Resign(Context(t)))
	require.Greater(t, Receive(t, terms).Token(), term.Token())
}

func TestStaleMemberCannotAnswerACheck(t *testing.T) {
	t.Parallel()
	cluster := Cluster(t, 3, nil)
	term := win(t, election.New(Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(cluster[0])}), store.Config{Timeout: 5 * time.Second}), "e"))
	cluster[0].Isolate(cluster)

	// At once, while the member still believes in its leader, and again later.
	require.ErrorIs(t, term.Check(Context(t)), store.ErrUnavailable)
	majority := Dial(t, clientv3.Config{Endpoints: Endpoints(cluster[1:]...)})
	Must(majority.Delete(Context(t), "/tenure/elections/", clientv3.WithPrefix()))(t)
	require.ErrorIs(t, term.Check(Context(t)), store.ErrUnavailable)

	cluster[0].Rejoin(cluster)
	Receive(t, term.Context().Done())
	require.ErrorIs(t, term.Check(Context(t)), election.ErrDeposed)
}

func TestTLSAndARoleLimitedToThePrefix(t *testing.T) {
	t.Parallel()
	cert := Must(transport.SelfCert(zap.NewNop(), t.TempDir(), []string{"127.0.0.1:0"}, 1))(t)
	member := Cluster(t, 1, func(cfg *embed.Config) {
		cfg.ListenClientUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
		cfg.ClientTLSInfo, cfg.BcryptCost = cert, 4
	})[0]
	trust := Must(transport.TLSInfo{TrustedCAFile: cert.CertFile}.ClientConfig())(t)
	client := Dial(t, Restrict(t, clientv3.Config{Endpoints: []string{"https://" + member.Endpoint()}, TLS: trust}, "/shop/"))

	_, err := store.Open(Context(t), client, store.Config{Prefix: "/other/"})
	require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)
	st := Open(t, client, store.Config{Prefix: "/shop/", LeaseTTL: 3 * time.Second})
	_, err = election.At(st, "/other").Campaign(Context(t))
	require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)
	for _, err = range election.At(st, "/other").Observe(Context(t)) {
		break
	}
	require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)

	apps := store.NewCollection[int](st, "apps")
	Must(st.Commit(Context(t), apps.Create("shop", 0)))(t)
	app := Must(apps.Get(Context(t), "shop"))(t)
	terms := make(chan *election.Term, 1)
	group := Must(election.NewGroup(st, "g", election.GroupConfig{}))(t)
	require.NoError(t, group.Add(election.Bound(app.AsOwner(), "run"), election.Duty{Lead: hold(terms)}))
	stop := Run(t, group.Run)
	term := Receive(t, terms)

	hourglass := Must(client.Grant(Context(t), 4))(t).ID
	Until(t, "the term has needed a renewal", func() bool { return Must(client.TimeToLive(Context(t), hourglass))(t).TTL < 0 })
	Must(term.Commit(Context(t), apps.Delete(app)))(t)
	Receive(t, term.Context().Done())
	require.NoError(t, stop())
	require.NoError(t, st.Close())
	require.Equal(t, int64(2), Must(client.Get(Context(t), "/shop/", clientv3.WithPrefix()))(t).Count, "only the format and the id are left")
}
