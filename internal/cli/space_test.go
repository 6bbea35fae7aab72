package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/tenure/tenure/api"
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
	a := &app{endpoints: Endpoints(members[0]), prefix: "/tenure/", plaintext: true, stop: func() {}}
	ctx := Context(t)
	require.NoError(t, a.connect(ctx))
	defer a.close()
	fill := func(key func(int) string) {
		for i := 0; a.node.Store.CheckSpace(ctx) == nil; i++ {
			_, _ = a.etcd.Put(ctx, key(i), strings.Repeat("x", 500<<10))
		}
	}
	ready := func() string {
		w := httptest.NewRecorder()
		(&process{app: a}).routes(ctx, http.NotFoundHandler(), new(process).requireToken(""), (&process{app: a}).checkEtcd).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/readyz", nil))
		return fmt.Sprint(w.Code, " ", w.Body)
	}

	fill(func(int) string { return "/history" })
	require.Regexp(t, "^200 ok, but etcd has reached its quota.*recover-space", ready())
	report := Must(ask(ctx, a, api.RecoverSpace, api.Nothing{}))(t)
	require.Empty(t, report.Problem)
	require.Len(t, report.Members, 3)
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
	a := &app{stop: func() {}, endpoints: []string{StartWith(t, embedded.Config{Dir: dir, QuotaBytes: 2 << 20}).Endpoint()}, plaintext: true}
	defer a.close()
	require.Contains(t, Must(a.recoverSpace(ctx))(t).Problem, "is still full, with 4 MiB of live data: purge jobs")
}

// A limit on the size of files makes writes fail as a full disk does.
func TestServeSaysWhyItsEtcdCannotWrite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	Build(t, dir, "../../cmd/tenure")
	serve := exec.CommandContext(Context(t), "sh", "-c", `ulimit -f 2000 && exec "$0" "$@"`,
		filepath.Join(dir, "tenure"), "serve", "--data-dir", filepath.Join(dir, "data"), "--listen", "127.0.0.1:0", "--etcd-listen", "127.0.0.1:0")
	serve.Env = []string{}
	output, err := serve.CombinedOutput()
	require.EqualError(t, err, "exit status 1", string(output))
	require.Contains(t, string(output), "file too large")
	require.NotContains(t, string(output), "goroutine ")
}
