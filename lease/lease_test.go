package lease_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/server/v3/embed"

	"google.golang.org/grpc"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/lease"
)

func TestMain(m *testing.M) { Main(m) }

func keeper(t *testing.T, ttl time.Duration, endpoints ...string) *lease.Keeper {
	k := Must(lease.NewKeeper(Dial(t, clientv3.Config{Endpoints: endpoints}), lease.Config{TTL: ttl}))(t)
	t.Cleanup(func() { _ = k.Close() })
	return k
}

// attach puts a key on the lease, and returns a channel that reports its deletion.
func attach(t *testing.T, etcd *Etcd, id clientv3.LeaseID, key string) clientv3.WatchChan {
	put := Must(etcd.Client().Put(Context(t), key, "", clientv3.WithLease(id)))(t)
	return etcd.Client().Watch(t.Context(), key, clientv3.WithRev(put.Header.GetRevision()+1))
}

// outlast returns once etcd has expired a lease of ttl that nobody renews.
func outlast(t *testing.T, etcd *Etcd, ttl time.Duration) {
	Receive(t, attach(t, etcd, Must(etcd.Client().Grant(Context(t), int64(ttl.Seconds())))(t).ID, "hourglass"))
}

func TestContextEndsBeforeEtcdExpiresTheLease(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*proxy.Proxy){
		"frozen": (*proxy.Proxy).Freeze,
		"cut":    (*proxy.Proxy).Cut,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := Start(t)
			p := Proxy(t, etcd.Endpoint())
			l := Must(keeper(t, 3*time.Second, p.Addr()).Grant(Context(t)))(t)
			gone := attach(t, etcd, l.ID(), "key")
			fault(p)
			Receive(t, gone)
			require.ErrorIs(t, context.Cause(l.Context()), lease.ErrLost)
			p.Mend()
		})
	}
}

func TestDeadlineCountsFromWhenTheRenewalWasSent(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	p := Proxy(t, etcd.Endpoint())
	l := Must(keeper(t, 6*time.Second, p.Addr()).Grant(Context(t)))(t)
	gone := attach(t, etcd, l.ID(), "key")

	// One renewal reaches etcd, and its reply comes late. No later one gets there.
	Receive(t, p.Hold(proxy.Replies))
	p.Hold(proxy.Requests)
	outlast(t, etcd, 2*time.Second)
	p.Release(proxy.Replies)

	Receive(t, gone)
	require.ErrorIs(t, context.Cause(l.Context()), lease.ErrLost)
	p.Mend()
}

func TestRenewalSurvivesOneFrozenEndpoint(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a, b := Proxy(t, etcd.Endpoint()), Proxy(t, etcd.Endpoint())
	l := Must(keeper(t, 4*time.Second, a.Addr(), b.Addr()).Grant(Context(t)))(t)
	outlast(t, etcd, 2*time.Second)
	for _, p := range []*proxy.Proxy{a, b} { // one of them carries the stream
		p.Freeze()
		outlast(t, etcd, 4*time.Second)
		p.Mend()
		require.NoError(t, l.Context().Err())
	}
	require.Positive(t, Must(etcd.Client().TimeToLive(Context(t), l.ID()))(t).TTL)
}

func TestRevocationFromOutsideIsNoticed(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	l := Must(keeper(t, 3*time.Second, etcd.Endpoint()).Grant(Context(t)))(t)
	Must(etcd.Client().Revoke(Context(t), l.ID()))(t)
	Receive(t, l.Context().Done())
	require.ErrorIs(t, context.Cause(l.Context()), lease.ErrLost)
	require.ErrorContains(t, context.Cause(l.Context()), "no longer has it")
}

func TestLostLeaseIsRevokedBeforeANewOneIsGranted(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	p := Proxy(t, etcd.Endpoint())
	k := keeper(t, 2*time.Second, p.Addr())
	old := Must(k.Grant(Context(t)))(t)
	attach(t, etcd, old.ID(), "old")
	Must(etcd.Client().KeepAlive(t.Context(), old.ID()))(t) // as a restart of etcd extends it

	p.Cut()
	Receive(t, old.Context().Done())
	require.Len(t, etcd.Keys("old"), 1)
	p.Mend()

	require.NotEqual(t, old.ID(), Must(k.Grant(Context(t)))(t).ID())
	require.Empty(t, etcd.Keys("old"))
}

func TestLeaseOutlivesTheContextOfItsGrant(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	ctx, cancel := context.WithCancel(Context(t))
	l := Must(keeper(t, time.Minute, etcd.Endpoint()).Grant(ctx))(t)
	attach(t, etcd, l.ID(), "key")
	cancel()
	require.NoError(t, l.Context().Err())

	require.NoError(t, l.Revoke())
	require.NoError(t, l.Revoke())
	require.ErrorIs(t, context.Cause(l.Context()), lease.ErrRevoked)
	require.Empty(t, etcd.Keys("key"))
}

func TestTTLIsTheOneGranted(t *testing.T) {
	t.Parallel()
	member := Cluster(t, 1, func(cfg *embed.Config) { cfg.TickMs, cfg.ElectionMs = 100, 1000 })[0]
	require.Equal(t, 2*time.Second, Must(keeper(t, time.Millisecond, member.Endpoint()).Grant(Context(t)))(t).TTL())
	require.Equal(t, 10*time.Second, Must(keeper(t, 0, member.Endpoint()).Grant(Context(t)))(t).TTL())
}

func TestSharedLeasesHoldABoundedNumberOfKeys(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	k := keeper(t, time.Minute, etcd.Endpoint())
	holders := map[clientv3.LeaseID]int{}
	for range 200 {
		l, _, err := k.Share(Context(t))
		require.NoError(t, err)
		holders[l.ID()]++
		require.LessOrEqual(t, holders[l.ID()], 64)
	}
	require.Len(t, holders, 4)

	require.NoError(t, k.Close())
	require.Empty(t, Must(etcd.Client().Leases(Context(t)))(t).Leases)
	_, err := k.Grant(Context(t))
	require.ErrorIs(t, err, lease.ErrClosed)
}

func TestLeaseThatNobodySharesIsGivenUp(t *testing.T) {
	t.Parallel()
	l, release, err := keeper(t, 3*time.Second, Start(t).Endpoint()).Share(Context(t))
	require.NoError(t, err)
	release()
	Receive(t, l.Context().Done())
	require.ErrorIs(t, context.Cause(l.Context()), lease.ErrRevoked)
}

func TestSessionIsOnTheSameLease(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	l := Must(keeper(t, time.Minute, etcd.Endpoint()).Grant(Context(t)))(t)
	session := Must(l.Session())(t)
	require.Equal(t, l.ID(), session.Lease())
	require.NoError(t, concurrency.NewMutex(session, "/lock").Lock(Context(t)))

	require.NoError(t, l.Revoke())
	Receive(t, session.Done())
	require.Empty(t, etcd.Keys("/lock"))
	_, err := l.Session()
	require.ErrorIs(t, err, lease.ErrRevoked)
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	_, err := lease.NewKeeper(nil, lease.Config{})
	require.ErrorContains(t, err, "client is nil")
	_, err = lease.NewKeeper(Start(t).Client(), lease.Config{TTL: -time.Second})
	require.ErrorContains(t, err, "TTL is -1s")
}

// A grant first revokes the leases that were lost. If that takes all its time, etcd is to blame, and not the
// caller: a loop that was told otherwise would stop for good in the middle of an outage.
func TestGrantThatRunsOutOfTimeBetweenItsCallsBlamesEtcd(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	revoking, answer := make(chan struct{}, 10), make(chan struct{})
	slowRevokes := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := next(context.WithoutCancel(ctx), method, req, reply, cc, opts...)
		if strings.HasSuffix(method, "LeaseRevoke") {
			revoking <- struct{}{}
			<-answer
		}
		return err
	}
	client := Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(slowRevokes)}})
	k := Must(lease.NewKeeper(client, lease.Config{}))(t)
	t.Cleanup(func() { _ = k.Close() })
	Must(k.Grant(Context(t)))(t)
	k.Abandon("the test")

	failed := Go(func() error { _, err := k.Grant(Context(t)); return err })
	Receive(t, revoking)
	outlast(t, etcd, 6*time.Second) // a grant has five
	close(answer)
	require.ErrorIs(t, Receive(t, failed), lease.ErrUnavailable)
}
