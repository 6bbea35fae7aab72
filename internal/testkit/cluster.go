package testkit

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/testkit/proxy"
)

// A Member is one server of a cluster.
type Member struct {
	*embed.Etcd
	front *proxy.Proxy // through which its peers reach it
	stop  sync.Once
}

// Endpoint is the member's address for clients.
func (m *Member) Endpoint() string { return m.Clients[0].Addr().String() }

// Crash stops the member without handing over etcd's leadership.
func (m *Member) Crash() {
	m.stop.Do(func() {
		// A stopped server's peer handler can block for ever on its closed database.
		m.front.Cut()
		m.Server.HardStop()
		m.Close()
	})
}

// Isolate cuts the member off from its peers, but not from its clients.
func (m *Member) Isolate(cluster []*Member) {
	for _, peer := range cluster {
		if peer != m {
			m.Server.CutPeer(peer.Server.MemberID())
			peer.Server.CutPeer(m.Server.MemberID())
		}
	}
}

// Rejoin undoes Isolate.
func (m *Member) Rejoin(cluster []*Member) {
	for _, peer := range cluster {
		if peer != m {
			m.Server.MendPeer(peer.Server.MemberID())
			peer.Server.MendPeer(m.Server.MemberID())
		}
	}
}

// Cluster starts an etcd of n members. tune, if not nil, adjusts each.
func Cluster(t testing.TB, n int, tune func(*embed.Config)) []*Member {
	t.Helper()
	// Peers must know each other's addresses before they listen. A proxy in front
	// of each gives it one, without a race for a free port.
	var fronts []*proxy.Proxy
	var peers []string
	for i := range n {
		fronts = append(fronts, Proxy(t, "127.0.0.1:0"))
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, fronts[i].Addr()))
	}
	var members []*Member
	for i, front := range fronts {
		free := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
		cfg := embed.NewConfig()
		cfg.Name = fmt.Sprintf("m%d", i)
		cfg.Dir = t.TempDir()
		cfg.InitialCluster = strings.Join(peers, ",")
		cfg.ListenClientUrls = free
		cfg.AdvertiseClientUrls = free
		cfg.ListenPeerUrls = free
		cfg.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: front.Addr()}}
		cfg.TickMs = 50
		cfg.ElectionMs = 500
		cfg.UnsafeNoFsync = true
		cfg.EnableGRPCGateway = false
		cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
		if tune != nil {
			tune(cfg)
		}
		m := &Member{Etcd: Must(embed.StartEtcd(cfg))(t), front: front}
		t.Cleanup(m.Crash)
		front.Retarget(m.Peers[0].Addr().String())
		members = append(members, m)
	}
	for _, m := range members {
		Receive(t, m.Server.ReadyNotify())
	}
	return members
}

// Endpoints returns the members' addresses.
func Endpoints(members ...*Member) (endpoints []string) {
	for _, m := range members {
		endpoints = append(endpoints, m.Endpoint())
	}
	return endpoints
}

// Restrict turns authentication on, and returns cfg for a user who may read and
// write only under prefix.
func Restrict(t testing.TB, cfg clientv3.Config, prefix string) clientv3.Config {
	t.Helper()
	root := Dial(t, cfg)
	ctx := context.Background()
	for _, name := range []string{"root", "app"} {
		Must(root.UserAdd(ctx, name, name+"-password"))(t)
		Must(root.RoleAdd(ctx, name))(t)
		Must(root.UserGrantRole(ctx, name, name))(t)
	}
	Must(root.RoleGrantPermission(ctx, "app", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))(t)
	_, err := root.AuthEnable(ctx)
	require.NoError(t, err)
	cfg.Username = "app"
	cfg.Password = "app-password"
	return cfg
}
