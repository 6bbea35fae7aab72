// Package embedded runs a real, single-member etcd inside this process, for
// development and tests.
//
// It listens on loopback only, where it lets any user of the machine in, so use package server for real data. It logs nothing but why
// it dies, and compacts its history as package compactor does, keeping a minute of it. It links etcd's server: a service that
// imports neither it nor package server does not carry that.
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
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/host"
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
	endpoint string
	client   *clientv3.Client
	server   *host.Server

	mu   sync.Mutex
	undo []func() error // what Close does, last first
}

// Start returns once the server is ready. ctx bounds only that wait.
func Start(ctx context.Context, cfg Config) (*Etcd, error) {
	e := &Etcd{}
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
	dir, err := e.claim(cfg.Dir)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen.String())
	if err != nil {
		return err
	}
	e.onClose(func() error { listener.Close(); return nil }) // serving closes it too
	e.endpoint = listener.Addr().String()

	settings := host.Alone(host.Settings(dir, cfg.QuotaBytes, cfg.Logger))
	settings.AdvertiseClientUrls = []url.URL{{Scheme: "http", Host: e.endpoint}}
	if cfg.Dir == "" {
		settings.UnsafeNoFsync = true
		settings.TickMs = 10
		settings.ElectionMs = 100 // it starts a moment sooner, and idles less cheaply
	}
	e.server, err = host.Start(settings)
	if err != nil {
		return err
	}
	e.onClose(func() error { e.server.Close(); return nil })
	if err := e.server.Ready(ctx); err != nil {
		return err
	}
	e.server.Serve(listener, nil)

	e.client, err = e.dial(e.endpoint)
	if err != nil {
		return err
	}
	return e.compact(cmp.Or(cfg.Logger, zap.NewNop()))
}

// compact runs the compactor's loop. There is one server and so no election, which
// would leave keys in a store that its user expects to be empty.
func (e *Etcd) compact(log *zap.Logger) error {
	client, err := e.dial(e.endpoint) // its user may close the other
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { e.server.CompactHistory(ctx, client, log) })
	e.onClose(func() error {
		stop()
		running.Wait()
		return nil
	})
	return nil
}

// KeepWithinQuota frees space as the database nears its quota, until ctx ends. It compacts all
// history, defragments, and lifts etcd's alarm. Meanwhile it delays large writes.
//
// If that is not enough, the queues and topics of st keep less than their settings say: the
// oldest finished jobs go, and the oldest events that no webhook needs. Unfinished work never
// does, so a backlog that is larger than the quota still fills it.
//
// quota is in bytes, and zero means [Config.QuotaBytes]. A lower one shrinks a database that
// has outgrown it: trimming takes writes, which etcd refuses at its own quota.
//
// st must be a store on this server. It fails only if that is closed.
func (e *Etcd) KeepWithinQuota(ctx context.Context, st *store.Store, quota int64) error {
	return e.server.KeepWithinQuota(ctx, st, e.client, quota)
}

func loopback(address string) (netip.AddrPort, error) {
	if name, port, err := net.SplitHostPort(address); err == nil && name == "localhost" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	listen, err := netip.ParseAddrPort(address)
	if err != nil || !listen.Addr().IsLoopback() {
		return listen, check.Invalid(fmt.Errorf("the Listen address is %q, and must be a loopback address with a port: embedded etcd has no authentication", address))
	}
	return listen, nil
}

// claim returns a data folder that no other server is using.
func (e *Etcd) claim(dir string) (_ string, err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "tenure-etcd-")
		if err == nil {
			e.onClose(func() error { return os.RemoveAll(dir) })
		}
		return dir, err
	}
	release, err := host.Claim(dir)
	if err == nil {
		e.onClose(release)
	}
	return dir, err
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
