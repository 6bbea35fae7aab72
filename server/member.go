// Package server runs a member of an etcd cluster inside your process, so that three replicas of a service, or of "tenure serve",
// need no other etcd. It also makes and restores backups.
//
// Members find each other from one list of peers, and trust each other and their clients by one secret. A cluster loses nothing
// while a majority of its members is left. A member whose folder is empty takes its seat back by itself, and a new cluster is
// founded only if every peer answers and is empty. A restore moves the revision past any that was issued, for which it trusts the
// clock of the machine that restores.
//
// It links etcd's server.
package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/logs"
	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/host"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/store"
)

// A Member is a running member of a cluster.
type Member struct {
	cfg      Config
	log      *zap.Logger
	folder   *folder
	identity *trust.Identity
	files    trust.Files
	endpoint string // for clients
	address  string // among the peers, or empty
	peers    *http.Client
	client   *clientv3.Client

	etcd     atomic.Pointer[host.Server]  // nil until it has a seat
	link     atomic.Pointer[history.Link] // that of the store with which it runs
	serving  atomic.Bool
	health   atomic.Pointer[health]
	soughtBy atomic.Pointer[sighting] // the last
	joining  sync.Mutex               // one new member at a time
	warned   sync.Map                 // by its subject, the warning that was last logged

	alive  context.Context // ends with Close, or with the reason why the member cannot go on
	fail   context.CancelCauseFunc
	duties sync.WaitGroup
	undo   []func() error // what Close does, last first
	close  func() error
}

// Start returns once the member votes in a cluster that has a quorum. Until then it waits for its peers, and logs why. ctx bounds only that wait.
func Start(ctx context.Context, cfg Config) (*Member, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	m := &Member{cfg: cfg, log: cmp.Or(cfg.Logger, logs.Default())}
	m.alive, m.fail = context.WithCancelCause(context.Background())
	m.close = sync.OnceValue(m.stop)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.alive, func() { cancel(context.Cause(m.alive)) })()
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Member) start(ctx context.Context) (err error) {
	m.folder, err = openFolder(m.cfg.Dir)
	if err != nil {
		return err
	}
	m.onClose(m.folder.release)
	secrets, err := m.readSecrets()
	if err != nil {
		return err
	}
	clients, err := m.listen(ctx, secrets)
	if err != nil {
		return err
	}
	if err := m.takeSeat(ctx); err != nil {
		return err
	}
	etcd := m.etcd.Load()

	if m.cfg.SecretFile == "" {
		m.leaveProfile(secrets, clients.Addr().String())
	}
	etcd.Serve(clients, m.identity.Server(), func(s *grpc.Server) { history.Register(s, m.archive) })
	m.serving.Store(true)
	m.client, err = store.Dial(clientv3.Config{Endpoints: []string{dialable(clients.Addr())}, TLS: m.identity.Client()})
	if err != nil {
		return err
	}
	m.onClose(func() error { m.client.Close(); return nil })
	m.duties.Go(func() { etcd.CompactHistory(m.alive, m.client, m.log) })
	m.duties.Go(m.makeBackups)
	return m.reportMetrics()
}

// readSecrets makes one if the member is given none.
func (m *Member) readSecrets() (trust.Secrets, error) {
	if m.cfg.SecretFile != "" {
		return trust.ReadSecrets(m.cfg.SecretFile)
	}
	path := filepath.Join(m.cfg.Dir, "secret")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := privatefile.Write(path, trust.NewSecret()); err != nil {
			return nil, err
		}
	}
	return trust.ReadSecrets(path)
}

// listen begins to answer the peers. It binds the clients' address, but lets no client in yet.
func (m *Member) listen(ctx context.Context, secrets trust.Secrets) (clients net.Listener, err error) {
	clients, err = new(net.ListenConfig).Listen(ctx, "tcp", m.cfg.Listen)
	if err != nil {
		return nil, err
	}
	m.onClose(func() error { clients.Close(); return nil }) // serving closes it too
	name, _, _ := net.SplitHostPort(m.cfg.Listen)
	_, port, _ := net.SplitHostPort(clients.Addr().String())
	m.endpoint = m.cfg.advertised(net.JoinHostPort(name, port))
	if isAnyHost(m.endpoint) {
		m.endpoint = dialable(clients.Addr())
	}

	advertised, _, _ := net.SplitHostPort(m.endpoint)
	m.identity, err = secrets.Identity(advertised)
	if err != nil || len(m.cfg.Peers) == 0 {
		return clients, err
	}
	m.address = m.cfg.advertised(m.cfg.PeerListen)
	m.files, err = m.identity.Write(filepath.Join(m.cfg.Dir, "tls"))
	if err != nil {
		return nil, err
	}
	return clients, m.answerPeers()
}

// dialable is the address at which this machine reaches a listener.
func dialable(listening net.Addr) string {
	if _, port, _ := net.SplitHostPort(listening.String()); isAnyHost(listening.String()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listening.String()
}

func (m *Member) leaveProfile(secrets trust.Secrets, address string) {
	remove, err := secrets.LeaveProfile(address)
	if err != nil {
		m.log.Warn("no profile was left for this user's programs: give them the cluster's secret file",
			zap.String("file", filepath.Join(m.cfg.Dir, "secret")), zap.Error(err))
		return
	}
	m.onClose(func() error { _ = remove(); return nil }) // one that is left behind has no effect
}

// etcdQuota is that of the config, unless the database has reached it already. etcd would then refuse the
// very writes by which finished work is trimmed, and a backlog worked off.
func (m *Member) etcdQuota() int64 {
	file, err := os.Stat(datadir.ToBackendFileName(m.cfg.Dir))
	if err != nil || file.Size() < m.cfg.QuotaBytes/100*95 {
		return m.cfg.QuotaBytes
	}
	return file.Size() + m.cfg.QuotaBytes/2
}

// warn logs a warning, unless that is what was last logged about the subject. An empty one only forgets the last.
func (m *Member) warn(subject, text string) {
	if last, _ := m.warned.Swap(subject, text); text != "" && last != text {
		m.log.Warn(text)
	}
}

// every calls a duty at intervals, for as long as the member lives.
func (m *Member) every(interval time.Duration, duty func()) {
	m.duties.Go(func() {
		for backoff.Sleep(m.alive, interval) {
			duty()
		}
	})
}

func (m *Member) onClose(undo func() error) { m.undo = append(m.undo, undo) }

// Endpoint is the member's address for clients.
func (m *Member) Endpoint() string { return m.endpoint }

// Client returns a client of this member, which Close closes.
func (m *Member) Client() *clientv3.Client { return m.client }

// Run keeps the database within its quota, as embedded.Etcd.KeepWithinQuota describes, until ctx ends. st must be a store on this cluster.
// If that store has the archive's database, the member answers for it to every client, and backups have it if it is a file.
//
// It fails if the member has been removed, or its cluster replaced by a restore.
func (m *Member) Run(ctx context.Context, st *store.Store) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.alive, cancel)()
	link := history.LinkOf((*kv.DB)(st))
	link.SetMember(history.Member{Address: m.endpoint, IsAlone: func() bool { return len(m.cfg.Peers) <= 1 }})
	m.link.Store(link)
	err := m.etcd.Load().KeepWithinQuota(ctx, st, m.client, m.cfg.QuotaBytes)
	if cause := context.Cause(m.alive); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

// archive is nil unless this process has the archive's database.
func (m *Member) archive() history.Database {
	if link := m.link.Load(); link != nil {
		return link.Database()
	}
	return nil
}

// Close hands etcd's leadership over, and stops the member. Close its node first. It can be called again.
func (m *Member) Close() error { return m.close() }

func (m *Member) stop() (err error) {
	m.serving.Store(false)
	m.fail(context.Canceled)
	m.duties.Wait()
	for _, undo := range slices.Backward(m.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
