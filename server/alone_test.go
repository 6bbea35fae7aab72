package server_test

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc/connectivity"

	"github.com/tenure/tenure/internal/kv/trust"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

// alone is a member with no settings but its folder and its port.
func alone(t *testing.T) *machine {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	m := newMachines(t, 1)[0]
	m.cfg = server.Config{Dir: m.cfg.Dir, Listen: m.cfg.Listen}
	return m
}

func TestOnlyItsOwnUserGetsIn(t *testing.T) {
	m, ctx := alone(t), Context(t)
	early := Dial(t, clientv3.Config{Endpoints: []string{m.cfg.Listen}})
	start(m)
	Must(early.Put(ctx, "key/1", ""))(t)

	for _, settings := range []*tls.Config{{InsecureSkipVerify: true}, nil} {
		stranger := Must(clientv3.New(clientv3.Config{Endpoints: []string{m.cfg.Listen}, TLS: settings, Logger: zap.NewNop()}))(t)
		Until(t, "it is turned away", func() bool {
			stranger.ActiveConnection().Connect()
			state := stranger.ActiveConnection().GetState()
			require.NotEqual(t, connectivity.Ready, state)
			return state == connectivity.TransientFailure
		})
		stranger.Close()
	}
	for _, path := range []string{filepath.Join(m.cfg.Dir, "secret"), trust.SecretProfile.Find(m.cfg.Listen)} {
		require.EqualValues(t, 0o600, Must(os.Stat(path))(t).Mode().Perm())
	}
}

func TestAProfileThatIsLeftBehindDoesNotBreakAPlainEtcd(t *testing.T) {
	m := alone(t)
	start(m)
	path := trust.SecretProfile.Find(m.cfg.Listen)
	profile := Must(os.ReadFile(path))(t)
	m.stop()
	require.NoError(t, errors.Join(os.WriteFile(path, profile, 0o600), os.WriteFile(path+".lock", nil, 0o600))) // as after a kill

	StartWith(t, embedded.Config{Listen: m.cfg.Listen})
	Must(Dial(t, clientv3.Config{Endpoints: []string{m.cfg.Listen}}).Put(Context(t), "key", ""))(t)
}

func TestAFolderOfTheEmbeddedEtcdOpens(t *testing.T) {
	m := alone(t)
	old := StartWith(t, embedded.Config{Dir: m.cfg.Dir})
	revision := old.Put("key/1", "")
	require.NoError(t, old.Close())
	start(m)
	require.Equal(t, revision+1, m.put("key/2"))
	m.stop()
	start(m)
	require.Equal(t, revision+2, m.put("key/3"), "an ordinary restart moves nothing on")
}

func TestACopyThatIsPutBackIssuesNoTokenTwice(t *testing.T) {
	m, copied := alone(t), filepath.Join(t.TempDir(), "copy")
	start(m)
	m.put("key/1")
	m.stop()
	require.NoError(t, os.CopyFS(copied, os.DirFS(m.cfg.Dir)))
	start(m)
	m.put("key/2")
	last := m.put("key/3")
	m.wipe()

	require.NoError(t, os.Rename(copied, m.cfg.Dir))
	start(m)
	require.Equal(t, []string{"1"}, m.keys())
	require.Greater(t, m.put("key/2"), last)
}

func TestABackupOfAnOutsideEtcdRestoresUnlessItIsDamaged(t *testing.T) {
	m, ctx := alone(t), Context(t)
	outside := clientv3.Config{Endpoints: Endpoints(Cluster(t, 1, func(cfg *embed.Config) { cfg.BcryptCost = 4 })...)}
	client := Dial(t, outside)
	jobs := Must(scheduler.New(Open(t, client, store.Config{}), scheduler.Config{}))(t)
	receipts := Must(jobs.EnqueueMany(ctx, slices.Repeat([]scheduler.Job{{Kind: "k"}}, 4)))(t)
	require.NoError(t, errors.Join(receipts[0].Cancel(ctx), receipts[1].Delete(ctx), jobs.PutSchedule(ctx, scheduler.Schedule{Name: "s", Cron: "@daily", Job: scheduler.Job{Kind: "k"}})))
	Must(client.Put(ctx, "key/1", ""))(t)
	Must(client.UserAdd(ctx, "root", "pw"))(t)
	Must(client.UserGrantRole(ctx, "root", "root"))(t)
	Must(client.AuthEnable(ctx))(t)
	outside.Username, outside.Password = "root", "pw"

	file := filepath.Join(t.TempDir(), "backup")
	info := Must(server.Backup(ctx, Dial(t, outside), file))(t)
	whole := Must(os.ReadFile(file))(t)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 0xff
	for _, content := range [][]byte{nil, whole[:len(whole)/2], flipped} {
		damaged := filepath.Join(t.TempDir(), "damaged")
		require.NoError(t, os.WriteFile(damaged, content, 0o600))
		_, err := server.Restore(damaged, m.cfg.Dir)
		require.ErrorContains(t, err, "is damaged")
		require.NoDirExists(t, filepath.Join(m.cfg.Dir, "member"))
	}

	restored := Must(server.Restore(file, m.cfg.Dir))(t)
	require.Equal(t, server.Restored{Time: info.TakenAt, Revision: restored.Revision, Unfinished: 2, Schedules: 1}, restored)
	start(m)
	require.Equal(t, []string{"1"}, m.keys())
	require.Equal(t, restored.Revision+1, m.put("key/2"))
}

func TestASecretMustBeLongAndRandom(t *testing.T) {
	for _, text := range []string{"", "hunter2", strings.Repeat("a", 44), strings.Repeat("ab", 32), string(trust.NewSecret()[:48])} {
		_, err := server.Start(Context(t), server.Config{Dir: t.TempDir(), SecretFile: secretFile(t, []byte(text))})
		require.ErrorContains(t, err, "openssl rand")
	}
}
