package health

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func TestDoctorOnEtcd(t *testing.T) {
	etcd, ctx := testkit.StartWith(t, embedded.Config{QuotaBytes: 4 << 20}), testkit.Context(t)
	st := etcd.Store("a")
	e := Etcd{Client: testkit.Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}}), Prefix: "/tenure/"}
	for range 1000 {
		etcd.Put("/x", "")
	}
	require.Contains(t, testkit.Must(e.examineHistory(ctx))(t)[0].Remedy, "--auto-compaction-retention")
	etcd.Compact()
	require.Equal(t, finding(api.Fine, "etcd history", "compacted; 1 revisions are kept", ""), testkit.Must(e.examineHistory(ctx))(t)[0])

	var err error
	for i := 0; err == nil; i++ {
		_, err = st.Commit(ctx, store.NewCollection[[]byte](st, "ballast").Create(fmt.Sprint(i), make([]byte, 200<<10)))
	}
	require.Equal(t, RecoverSpace, e.examineAlarms(ctx, Examiner{})[0].Remedy)
	require.Equal(t, api.Problem, e.examineMembers(ctx)[1].Level)
	for version, want := range map[string]api.Level{"3.4.23": "warning", "3.5.21": "warning", "3.5.33": "ok", "3.7.0": "warning", "3.8.0": "ok"} {
		require.Equal(t, want, judgeVersion("", version).Level, version)
	}
	silent := judgeSpace("", &clientv3.StatusResponse{Version: "3.5.36", DbSize: 9 << 20, DbSizeInUse: 8 << 20})
	require.Equal(t, "its file has 9 MiB, and 8 MiB of it is in use; it does not report its quota", silent.Finding)
}

func TestDoctorFindsTheVersionOfAnEtcdThatHidesItsStatus(t *testing.T) {
	t.Parallel()
	asOlder := func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if strings.HasSuffix(info.FullMethod, "/Status") {
			return nil, rpctypes.ErrGRPCPermissionDenied
		}
		return next(ctx, req)
	}
	member := testkit.Cluster(t, 1, func(cfg *embed.Config) {
		cfg.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(asOlder)}
	})[0]
	e := Etcd{Client: testkit.Dial(t, clientv3.Config{Endpoints: testkit.Endpoints(member)})}
	found := e.examineMembers(testkit.Context(t))
	require.Regexp(t, `^version 3\.`, found[0].Finding)
	require.Equal(t, api.Warning, found[1].Level)

	core, log := observer.New(zap.WarnLevel)
	testkit.Open(t, e.Client, store.Config{Logger: zap.New(core)})
	require.Equal(t, 1, log.FilterMessage("etcd may need an upgrade").Len())
}
