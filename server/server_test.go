package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/internal/service/health"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

// A machine keeps its addresses and its folder while its member is stopped.
type machine struct {
	t      *testing.T
	cfg    server.Config
	log    *observer.ObservedLogs
	member *server.Member
}

var machinesMade atomic.Uint32

// newMachines gives each an address of its own on loopback, so that no other test can take its ports.
func newMachines(t *testing.T, n int) (machines []*machine) {
	secret := secretFile(t, trust.NewSecret())
	var peers []string
	for i := range n {
		number := machinesMade.Add(1)
		host := fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()%250, number/250, 1+number%250)
		if runtime.GOOS != "linux" {
			t.Skip("only Linux answers on all of 127.0.0.0/8")
		}
		port := 12000 + rand.IntN(15000)
		cfg := server.Config{Dir: t.TempDir(), Name: string(rune('a' + i)), SecretFile: secret, Listen: fmt.Sprint(host, ":", port), PeerListen: fmt.Sprint(host, ":", port+1)}
		peers = append(peers, cfg.PeerListen)
		machines = append(machines, &machine{t: t, cfg: cfg})
	}
	for _, m := range machines {
		m.cfg.Peers = peers
		t.Cleanup(m.stop)
	}
	return machines
}

func secretFile(t *testing.T, lines ...[]byte) string {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, bytes.Join(lines, nil), 0o600))
	return path
}

// begin starts the member in the background.
func (m *machine) begin(ctx context.Context) <-chan error {
	core, log := observer.New(zap.InfoLevel)
	cfg := m.cfg
	cfg.Logger, m.log = zap.New(core), log
	return Go(func() (err error) {
		m.member, err = server.Start(ctx, cfg)
		return err
	})
}

func start(machines ...*machine) {
	var started []<-chan error
	for _, m := range machines {
		started = append(started, m.begin(Context(m.t)))
	}
	for i, m := range machines {
		require.NoError(m.t, Receive(m.t, started[i]))
	}
}

func (m *machine) refusal() error { return Receive(m.t, m.begin(Context(m.t))) }

func (m *machine) stop() {
	if m.member != nil {
		require.NoError(m.t, m.member.Close())
	}
}

func (m *machine) wipe() {
	m.stop()
	require.NoError(m.t, os.RemoveAll(m.cfg.Dir))
}

func (m *machine) awaitLog(text string) {
	Until(m.t, "it logs: "+text, func() bool { return m.log.FilterMessageSnippet(text).Len() > 0 })
}

// put waits out an election, and returns the revision.
func (m *machine) put(key string) (revision int64) {
	Until(m.t, "a put succeeds", func() bool {
		ctx, cancel := context.WithTimeout(m.t.Context(), 2*time.Second)
		defer cancel()
		reply, err := m.member.Client().Put(ctx, key, "")
		if err == nil {
			revision = reply.Header.GetRevision()
		}
		return err == nil
	})
	return revision
}

func (m *machine) keys() (keys []string) {
	for _, kv := range Must(m.member.Client().Get(Context(m.t), "key/", clientv3.WithPrefix()))(m.t).Kvs {
		keys = append(keys, strings.TrimPrefix(string(kv.GetKey()), "key/"))
	}
	return keys
}

func (m *machine) etcd() health.Etcd { return health.Etcd{Client: m.member.Client()} }

func (m *machine) awaitStatus(want string) (members []api.Member) {
	Until(m.t, want, func() bool {
		members, _ = m.etcd().Members(Context(m.t))
		return health.Resilience(members) == want
	})
	return members
}

const whole = "3 of 3 members are healthy, and 1 more can be lost"

func TestMembersFormInAnyOrderAndOutliveOne(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	a, b, c := ms[0], ms[1], ms[2]
	startedC, startedA := c.begin(Context(t)), a.begin(Context(t))
	a.awaitLog("founded only when every peer answers")
	start(b)
	require.NoError(t, errors.Join(Receive(t, startedA), Receive(t, startedC)))
	before := a.awaitStatus(whole)
	leader := slices.IndexFunc(before, func(m api.Member) bool { return m.Leader })
	a, b, c = ms[leader], ms[(leader+1)%3], ms[(leader+2)%3]
	a.put("key/1")

	// A stop hands the leadership over, so the others have a leader at once.
	a.wipe()
	after := Must(b.etcd().Members(Context(t)))(t)
	require.True(t, slices.ContainsFunc(after, func(m api.Member) bool { return m.Leader }))
	require.Equal(t, "2 of 3 members are healthy, and 0 more can be lost", health.Resilience(after))
	require.ErrorContains(t, b.etcd().RemoveMember(Context(t), c.cfg.Name), "would have no quorum")
	b.put("key/2")

	start(a)
	require.NotEqual(t, before[leader].ID, a.awaitStatus(whole)[leader].ID, "a member that has forgotten its votes needs a new seat")
	require.Equal(t, []string{"1", "2"}, a.keys())
}

func TestOneGrowsToThreeAndToFiveAndOneIsRetired(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 5)
	all, last := ms[0].cfg.Peers, ms[2] // which is not the one that would found a cluster
	inCluster := last.cfg
	last.cfg.Peers, last.cfg.PeerListen = nil, ""
	start(last)
	last.put("key/1")
	last.stop()

	last.cfg = inCluster
	for _, m := range ms[:3] {
		m.cfg.Peers = all[:3]
	}
	start(ms[:3]...)
	ms[0].put("key/2")
	start(ms[3:]...)
	ms[4].awaitStatus("5 of 5 members are healthy, and 2 more can be lost")
	require.Equal(t, []string{"1", "2"}, ms[4].keys())
	ms[0].awaitLog("is missing from this member's list of peers")

	retired := ms[3]
	st := Open(t, ms[0].member.Client(), store.Config{})
	ended := Go(func() error { return retired.member.Run(Context(t), st) })
	require.NoError(t, ms[0].etcd().RemoveMember(Context(t), "d"))
	require.ErrorContains(t, Receive(t, ended), "has been removed")
	retired.stop()
	require.ErrorContains(t, retired.refusal(), "has been removed")
	ms[0].awaitStatus("4 of 4 members are healthy, and 1 more can be lost")
}

func TestTwoEmptyMembersWaitForTheThirdWhichIsRecovered(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	a, b, c := ms[0], ms[1], ms[2]
	start(ms...)
	c.awaitStatus(whole)
	last := c.put("key/1")
	c.stop()
	a.wipe()
	b.wipe()

	startedA, startedB := a.begin(Context(t)), b.begin(Context(t))
	a.awaitLog(c.cfg.PeerListen + " does not answer")
	waiting, giveUp := context.WithCancel(Context(t))
	startedC := c.begin(waiting)
	a.awaitLog("has the cluster's data, and no quorum")
	giveUp()
	require.ErrorIs(t, Receive(t, startedC), context.Canceled)
	require.Empty(t, startedA)

	Must(server.Recover(Context(t), c.cfg.Dir))(t)
	start(c)
	require.NoError(t, errors.Join(Receive(t, startedA), Receive(t, startedB)))
	a.awaitStatus(whole)
	require.Equal(t, []string{"1"}, a.keys())
	require.Greater(t, a.put("key/2"), last+1_000_000_000)
}

func TestARestoreShutsOutTheMembersFromBeforeIt(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	a, b, c := ms[0], ms[1], ms[2]
	start(ms...)
	a.awaitStatus(whole)
	a.put("key/1")
	file := filepath.Join(t.TempDir(), "backup")
	Must(server.Backup(Context(t), b.member.Client(), file))(t)
	require.EqualValues(t, 0o600, Must(os.Stat(file))(t).Mode().Perm())
	last := a.put("key/2")

	_, err := server.Restore(file, a.cfg.Dir)
	require.ErrorContains(t, err, "in use")
	a.stop()
	Must(server.Restore(file, a.cfg.Dir))(t)
	b.put("other")
	require.ErrorContains(t, a.refusal(), "still runs on other data")

	b.stop()
	c.stop()
	require.ErrorContains(t, a.refusal(), "restore this one again", "it remembers")
	Must(server.Restore(file, a.cfg.Dir))(t)
	start(a)
	require.Equal(t, []string{"1"}, a.keys())
	first := a.put("key/3")
	require.Greater(t, first, last)
	require.ErrorContains(t, b.refusal(), "from before the restore")
	a.stop()
	require.ErrorContains(t, b.refusal(), "from before the restore", "it remembers")

	// The same file again.
	Must(server.Restore(file, a.cfg.Dir))(t)
	b.wipe()
	c.wipe()
	start(ms...)
	c.awaitStatus(whole)
	require.Equal(t, []string{"1"}, c.keys())
	require.Greater(t, c.put("key/3"), first)
}

func TestSlipsInTheSettingsAreNamed(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 4)
	a, b, c, spare := ms[0], ms[1], ms[2], ms[3]
	peers := a.cfg.Peers[:3]
	a.cfg.Peers, b.cfg.Peers = peers, peers

	waiting, giveUp := context.WithCancel(Context(t))
	startedA, startedB, startedC := a.begin(Context(t)), b.begin(Context(t)), c.begin(waiting)
	a.awaitLog("give all the same list")
	giveUp()
	require.Error(t, Receive(t, startedC))

	c.cfg.Peers, c.cfg.SecretFile = peers, secretFile(t, trust.NewSecret())
	require.ErrorContains(t, c.refusal(), "shares no cluster secret with")
	c.cfg.SecretFile = a.cfg.SecretFile
	start(c)
	require.NoError(t, errors.Join(Receive(t, startedA), Receive(t, startedB)))
	a.awaitStatus(whole)

	c.stop()
	c.cfg.PeerListen, c.cfg.Peers = spare.cfg.PeerListen, []string{peers[0], peers[1], spare.cfg.PeerListen}
	require.ErrorContains(t, c.refusal(), "the cluster knows this member as "+peers[2])
	c.cfg.PeerListen, c.cfg.Peers = "", nil
	require.ErrorContains(t, c.refusal(), "one of 3 members")

	// A member with data of its own.
	alone := spare.cfg
	spare.cfg.PeerListen, spare.cfg.Peers = "", nil
	start(spare)
	spare.stop()
	spare.cfg = alone
	require.ErrorContains(t, spare.refusal(), "belongs to another cluster")
}

func TestTheSecretIsRotatedOneMemberAtATime(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	old, next := Must(os.ReadFile(ms[0].cfg.SecretFile))(t), trust.NewSecret()
	oldFile := ms[0].cfg.SecretFile
	start(ms...)
	for _, file := range []string{secretFile(t, old, next), secretFile(t, next, old), secretFile(t, next)} {
		for i, m := range ms {
			m.awaitStatus(whole)
			m.stop()
			ms[(i+1)%3].put("meanwhile")
			m.cfg.SecretFile = file
			start(m)
		}
	}
	ms[0].awaitStatus(whole)
	_, err := (&tls.Dialer{Config: Must(store.ClusterTLS(oldFile))(t)}).DialContext(Context(t), "tcp", ms[0].cfg.Listen)
	require.ErrorContains(t, err, "another cluster secret")
}

func TestOnlyTheLeaderMakesBackups(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	for _, m := range ms {
		m.cfg.Backups = server.Backups{Dir: t.TempDir(), Every: time.Second, Keep: 2}
	}
	start(ms...)
	leader := ms[0]
	Until(t, "it has made three", func() bool { return leader.log.FilterMessage("a backup was made").Len() >= 3 })
	for _, m := range ms[1:] {
		require.Empty(t, Must(os.ReadDir(m.cfg.Backups.Dir))(t))
	}
	leader.stop()
	kept := Must(filepath.Glob(filepath.Join(leader.cfg.Backups.Dir, "*")))(t)
	require.Len(t, kept, 2)
	Must(server.Restore(kept[0], t.TempDir()))(t)
}

func TestAFullClusterIsDefragmentedAndTakesWritesAgain(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	for _, m := range ms {
		m.cfg.QuotaBytes = 32 << 20
	}
	start(ms...)
	ms[0].awaitStatus(whole)
	ctx, client := Context(t), ms[0].member.Client()
	st := Open(t, client, store.Config{})
	for i := 0; st.CheckSpace(ctx) == nil; i++ {
		_, _ = client.Put(ctx, fmt.Sprint("ballast/", i), strings.Repeat("x", 1<<20))
	}
	Must(client.Delete(ctx, "ballast/", clientv3.WithPrefix()))(t)

	for _, m := range ms {
		Run(t, func(ctx context.Context) error { return m.member.Run(ctx, st) })
	}
	ms[0].put("key/1")
	Until(t, "every member's file has shrunk", func() bool {
		return !slices.ContainsFunc(ms[0].awaitStatus(whole), func(m api.Member) bool { return m.Bytes > 8<<20 })
	})
}

func TestAWipedMemberThatListsOnlyItselfFoundsNoSecondCluster(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	start(ms...)
	ms[0].awaitStatus(whole)
	ms[0].put("key/1")
	ms[2].wipe()
	ms[2].cfg.Peers = ms[2].cfg.Peers[2:]
	start(ms[2])
	require.Equal(t, []string{"1"}, ms[2].keys())
}

func TestCopiesOfMembersFoldersAreNotTrusted(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3)
	putBackACopy := func(m *machine) {
		m.stop()
		copied := filepath.Join(t.TempDir(), "copy")
		require.NoError(t, os.CopyFS(copied, os.DirFS(m.cfg.Dir)))
		m.cfg.Dir = copied
	}
	start(ms...)
	before := ms[0].awaitStatus(whole)
	putBackACopy(ms[2])
	ms[0].put("key/1")
	start(ms[2])
	require.NotEqual(t, before[2].ID, ms[0].awaitStatus(whole)[2].ID)

	for _, m := range ms {
		putBackACopy(m)
	}
	require.ErrorContains(t, ms[0].refusal(), "tenure cluster recover")
}
