package embedded_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store/embedded"
)

func TestMain(m *testing.M) { Main(m) }

func TestDataFolderSurvivesARestart(t *testing.T) {
	cfg := embedded.Config{Dir: t.TempDir() + "/data"}
	first := StartWith(t, cfg)
	first.Put("key", "kept")

	_, err := embedded.Start(Context(t), cfg)
	require.ErrorContains(t, err, "is in use")

	require.NoError(t, first.Close())
	require.Equal(t, "kept", StartWith(t, cfg).Value("key"))
}

func TestTemporaryFolderIsRemoved(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	etcd := Start(t)
	require.Len(t, Must(os.ReadDir(tmp))(t), 1)
	require.NoError(t, etcd.Close())
	require.Empty(t, Must(os.ReadDir(tmp))(t))
}

func TestHistoryIsCompactedBeforeItFillsTheQuota(t *testing.T) {
	etcd := StartWith(t, embedded.Config{QuotaBytes: 32 << 20})
	first := etcd.Put("key", "")
	Until(t, "it is compacted", func() bool {
		etcd.Put("key", strings.Repeat("v", 4<<10))
		_, err := etcd.Client().Get(Context(t), "key", clientv3.WithRev(first))
		return errors.Is(err, rpctypes.ErrCompacted)
	})
}

func TestListensOnLoopbackOnly(t *testing.T) {
	for _, address := range []string{"0.0.0.0:0", ":2379", "example.com:2379", "127.0.0.1"} {
		_, err := embedded.Start(Context(t), embedded.Config{Listen: address})
		require.ErrorContains(t, err, "must be a loopback address", address)
	}
	_, err := embedded.Start(Context(t), embedded.Config{Listen: StartWith(t, embedded.Config{Listen: "localhost:0"}).Endpoint()})
	require.ErrorContains(t, err, "address already in use")
}
