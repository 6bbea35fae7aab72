// Package embedded runs a real, single-member etcd inside this process, for
// development and tests.
//
// It listens on loopback only, logs nothing but why it dies, and compacts its history as package
// compactor does, keeping a minute of it. It is the only package of the library that
// links etcd's server: a service that does not import it does not carry that.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv/compact"
	"github.com/tenure/tenure/store"
)

// Config configures an [Etcd]. The zero value gives a throwaway one.
type Config struct {
	// Dir is the data folder, which is created if need be. Empty means a
	// temporary folder, never synced to disk, that Close removes.
	Dir string
	// Listen is the loopback address for clients, as "127.0.0.1:2379". Empty
	// means a free port.
	Listen string
	// QuotaBytes caps the size of the database. Zero means etcd's 2 GiB.
	QuotaBytes int64
	// Logger receives etcd's own log. Nil means only what it dies of, as of a full disk, on
	// standard error: etcd then exits the process, or panics.
	Logger *zap.Logger
}

// An Etcd is a running server.
type Etcd struct {
	endpoint  string
	client    *clientv3.Client
	server    *etcdserver.EtcdServer
	quota     int64
	reclaimer atomic.Pointer[reclaimer] // while [Etcd.KeepWithinQuota] runs

	mu   sync.Mutex
	undo []func() error // what Close does, last first
}

// Start returns once the server is ready. ctx bounds only that wait.
func Start(ctx context.Context, cfg Config) (*Etcd, error) {
	e := &Etcd{quota: cmp.Or(cfg.QuotaBytes, storage.DefaultQuotaBytes)}
	if err := e.start(ctx, cfg); err != nil {
		return nil, fmt.Errorf("start embedded etcd: %w", errors.Join(err, e.Close()))
	}
	return e, nil
}

func (e *Etcd) start(ctx context.Context, cfg Config) error {
	listen, err := loopback(cmp.Or(cfg.Listen, "127.0.0.1:0"))
	err = errors.Join(err, check.AtLeast("QuotaBytes", cfg.QuotaBytes, 0))
	if err != nil {
		return err
	}
	settings := embed.NewConfig()
	settings.Dir, err = e.claim(cfg.Dir)
	if err != nil {
		return err
	}
	settings.UnsafeNoFsync = cfg.Dir == ""
	settings.ListenClientUrls = []url.URL{{Scheme: "http", Host: listen.String()}}
	settings.AdvertiseClientUrls = settings.ListenClientUrls
	settings.ListenPeerUrls = nil // a single member has no peers
	settings.TickMs = 10
	settings.ElectionMs = 100 // so it elects itself at once, and grants 1 s leases
	if cfg.Dir != "" {
		settings.TickMs = 50
		settings.ElectionMs = 250 // it starts a moment later, and idles more cheaply
	}
	settings.EnableGRPCGateway = false
	settings.QuotaBackendBytes = cfg.QuotaBytes
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(cmp.Or(cfg.Logger, lastWords()))
	settings.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(e.delayLargeWrites)}
	// etcd keeps its latest requests by their number, whatever their size: in memory for
	// followers, of which there are none, and on disk since its last snapshot.
	settings.SnapshotCatchUpEntries = 1
	settings.SnapshotCount = 200
	settings.MaxWalFiles = 2

	server, err := embed.StartEtcd(settings)
	if err != nil {
		return err
	}
	e.onClose(func() error { server.Close(); return nil })
	select {
	case <-server.Server.ReadyNotify():
	case <-server.Server.StopNotify():
		return errors.New("it stopped before it was ready")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	e.server = server.Server
	e.endpoint = server.Clients[0].Addr().String()
	e.client, err = e.dial(e.endpoint)
	if err != nil {
		return err
	}
	return e.compact(cfg)
}

// lastWords is a logger for the errors that end the process. With a logger that discards
// them, etcd still exits, without a word.
func lastWords() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.PanicLevel)).Named("embedded etcd")
}

// compact runs the compactor's loop. There is one server and so no election, which
// would leave keys in a store that its user expects to be empty.
func (e *Etcd) compact(cfg Config) error {
	client, err := e.dial(e.endpoint) // its user may close the other
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		log := cmp.Or(cfg.Logger, zap.NewNop())
		limits := compact.Config{Keep: time.Minute, MaxBytes: min(e.quota/8, 64<<20)}
		if err := compact.Run(ctx, client.ActiveConnection(), limits, log); err != nil {
			log.Error("history is no longer compacted", zap.Error(err)) // its user has turned authentication on
		}
	})
	e.onClose(func() error {
		stop()
		running.Wait()
		return nil
	})
	return nil
}

func loopback(address string) (netip.AddrPort, error) {
	if host, port, err := net.SplitHostPort(address); err == nil && host == "localhost" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	listen, err := netip.ParseAddrPort(address)
	if err != nil || !listen.Addr().IsLoopback() {
		return listen, check.Invalid(fmt.Errorf("the Listen address is %q, and must be a loopback address with a port: embedded etcd has no authentication", address))
	}
	return listen, nil
}

// claim returns a data folder that no other server is using. etcd itself would
// wait for ever for one that is.
func (e *Etcd) claim(dir string) (_ string, err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "tenure-etcd-")
		if err == nil {
			e.onClose(func() error { return os.RemoveAll(dir) })
		}
		return dir, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", fmt.Errorf("the data folder %q is in use, or cannot be locked: %w", dir, err)
	}
	e.onClose(lock.Close)
	return dir, nil
}

func (e *Etcd) dial(endpoint string) (*clientv3.Client, error) {
	client, err := store.Dial(clientv3.Config{Endpoints: []string{endpoint}})
	if err == nil {
		e.onClose(func() error {
			_ = client.Close() // fails only if its user has closed it already
			return nil
		})
	}
	return client, err
}

func (e *Etcd) onClose(undo func() error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.undo = append(e.undo, undo)
}

// Endpoint is the server's address, as "127.0.0.1:2379".
func (e *Etcd) Endpoint() string { return e.endpoint }

// Client returns a client of the server, which Close closes.
func (e *Etcd) Client() *clientv3.Client { return e.client }

// Close stops the server, with its clients and links. It can be called again.
func (e *Etcd) Close() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, undo := range slices.Backward(e.undo) {
		err = errors.Join(err, undo())
	}
	e.undo = nil
	return err
}
