package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/health"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func TestRecoverSpaceOnThreeMembers(t *testing.T) {
	t.Parallel()
	var fronts []*proxy.Proxy
	members := Cluster(t, 3, func(cfg *embed.Config) {
		front := Proxy(t, "127.0.0.1:0") // gives the member an address to advertise before it listens
		fronts = append(fronts, front)
		cfg.AdvertiseClientUrls, cfg.QuotaBackendBytes = []url.URL{{Scheme: "http", Host: front.Addr()}}, 8<<20
	})
	for i, m := range members {
		fronts[i].Retarget(m.Endpoint())
		t.Cleanup(fronts[i].Close)
	}
	var out strings.Builder
	a := &app{printer: printer{out: &out, json: true}, endpoints: Endpoints(members[0]), prefix: "/tenure/", plaintext: true, stop: func() {}}
	ctx := Context(t)
	require.NoError(t, a.connect(ctx))
	defer a.close()
	fill := func(key func(int) string) {
		for i := 0; a.store.CheckSpace(ctx) == nil; i++ {
			_, _ = a.client.Put(ctx, key(i), strings.Repeat("x", 500<<10))
		}
	}
	ready := func() string {
		w := httptest.NewRecorder()
		(&node{app: a, metrics: prometheus.NewRegistry()}).routes(ctx, nil, "").ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/readyz", nil))
		return fmt.Sprint(w.Code, " ", w.Body)
	}

	fill(func(int) string { return "/history" })
	require.Regexp(t, "^503 etcd has reached its quota.*recover-space", ready())
	require.NoError(t, a.recoverSpace(ctx))
	var report []member
	require.NoError(t, json.Unmarshal([]byte(out.String()), &report))
	require.Len(t, report, 3)
	for _, m := range members {
		require.Less(t, m.Server.Backend().Size(), int64(2<<20))
		st := Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(m)}), store.Config{})
		Must(st.Commit(ctx, store.NewCollection[int](st, "c").Create(m.Endpoint(), 1)))(t)
	}
	require.Equal(t, "200 ok\n", ready())
}

func TestRecoverSpaceSaysWhenLiveDataFillsTheQuota(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), Context(t)
	roomy := StartWith(t, embedded.Config{Dir: dir})
	roomy.Store("a")
	for i := range 10 {
		roomy.Put(fmt.Sprint("/live/", i), strings.Repeat("x", 500<<10))
	}
	require.NoError(t, roomy.Close())
	a := &app{printer: printer{out: t.Output()}, endpoints: []string{StartWith(t, embedded.Config{Dir: dir, QuotaBytes: 2 << 20}).Endpoint()}, plaintext: true}
	require.NoError(t, a.dial())
	defer a.close()
	require.ErrorContains(t, a.recoverSpace(ctx), "is still full, with 4 MiB of live data: purge jobs")
}

func TestDoctorFindsTheVersionOfAnEtcdThatHidesItsStatus(t *testing.T) {
	t.Parallel()
	asOlder := func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if strings.HasSuffix(info.FullMethod, "/Status") {
			return nil, rpctypes.ErrGRPCPermissionDenied
		}
		return next(ctx, req)
	}
	member := Cluster(t, 1, func(cfg *embed.Config) {
		cfg.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(asOlder)}
	})[0]
	a := &app{endpoints: Endpoints(member), plaintext: true}
	require.NoError(t, a.dial())
	defer a.close()
	found := a.examineMembers(Context(t))
	require.Regexp(t, `^version 3\.`, found[0].Finding)
	require.Equal(t, health.Warning, found[1].Level)

	core, log := observer.New(zap.WarnLevel)
	Open(t, a.client, store.Config{Logger: zap.New(core)})
	require.Equal(t, 1, log.FilterMessage("etcd may need an upgrade").Len())
}

// A limit on the size of files makes writes fail as a full disk does.
func TestServeSaysWhyItsEtcdCannotWrite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	Build(t, dir, ".")
	serve := exec.CommandContext(Context(t), "sh", "-c", `ulimit -f 2000 && exec "$0" "$@"`,
		filepath.Join(dir, "tenure"), "serve", "--data-dir", filepath.Join(dir, "data"), "--listen", "127.0.0.1:0", "--etcd-listen", "127.0.0.1:0")
	serve.Env = []string{}
	output, err := serve.CombinedOutput()
	require.EqualError(t, err, "exit status 1", string(output))
	require.Contains(t, string(output), "file too large")
	require.NotContains(t, string(output), "goroutine ")
}
