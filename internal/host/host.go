// Package host runs etcd's server inside this process, and keeps its database within the quota. It is what packages server and
// embedded have in common.
package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tenure/tenure/internal/kv/compact"
)

// Claim makes a data folder, and keeps other servers out of it. etcd itself would wait for ever for one that is in use.
func Claim(dir string) (release func() error, _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("the data folder %q is in use, or cannot be locked: %w", dir, err)
	}
	return lock.Close, nil
}

// Settings is those for a member of a cluster, which listens nowhere by itself. A nil logger shows only what etcd dies of.
func Settings(dir string, quota int64, log *zap.Logger) *embed.Config {
	settings := embed.NewConfig()
	settings.Dir = dir
	settings.QuotaBackendBytes = quota
	settings.ListenClientUrls = nil
	settings.ListenPeerUrls = nil
	settings.EnableGRPCGateway = false
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(cmp.Or(log, lastWords()))

	// A compaction syncs the disk and pauses after each batch. With etcd's batches of 1,000 it falls behind a busy store.
	settings.CompactionBatchLimit = 2500
	// etcd keeps its latest requests in memory, for a follower that is behind. It counts them, whatever their size,
	// and its 5,000 take a GiB under load. A follower that is further behind gets a copy of the database.
	settings.SnapshotCatchUpEntries = 1000
	return settings
}

// Alone suits settings to a member that has no peers.
func Alone(settings *embed.Config) *embed.Config {
	settings.TickMs = 50
	settings.ElectionMs = 250 // so it elects itself at once, and grants 1 s leases

	// There is no follower to keep requests for. On disk etcd keeps them since its last snapshot, also by their number.
	settings.SnapshotCatchUpEntries = 1
	settings.SnapshotCount = 200
	settings.MaxWalFiles = 2
	return settings
}

// lastWords is a logger for the errors that end the process. With a logger that discards
// them, etcd still exits, without a word.
func lastWords() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.PanicLevel)).Named("embedded etcd")
}

// A Server is one running member.
type Server struct {
	*etcdserver.EtcdServer
	etcd      *embed.Etcd
	quota     int64
	reclaimer atomic.Pointer[reclaimer] // while [Server.KeepWithinQuota] runs

	clients *grpc.Server // nil until it serves
	running sync.WaitGroup
}

// Start does not wait for the member to be ready.
func Start(settings *embed.Config) (*Server, error) {
	etcd, err := embed.StartEtcd(settings)
	if err != nil {
		return nil, err
	}
	return &Server{EtcdServer: etcd.Server, etcd: etcd, quota: cmp.Or(settings.QuotaBackendBytes, storage.DefaultQuotaBytes)}, nil
}

// Ready returns once the member has reached a quorum, and has applied what that had committed.
func (s *Server) Ready(ctx context.Context) error {
	select {
	case <-s.ReadyNotify():
		return nil
	case <-s.StopNotify():
		return errors.New("it stopped before it was ready")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Leads reports whether it is etcd's leader, as far as it knows.
func (s *Server) Leads() bool { return s.Leader() == s.MemberID() }

// Serve lets clients in, with gRPC alone: etcd's pages over HTTP would show this process's command line to anyone. settings can be nil.
// more adds services beside etcd's.
func (s *Server) Serve(listener net.Listener, settings *tls.Config, more ...func(*grpc.Server)) {
	s.clients = v3rpc.Server(s.EtcdServer, settings, s.delayLargeWrites,
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: embed.DefaultGRPCKeepAliveMinTime}),
		grpc.ConnectionTimeout(5*time.Second))
	for _, register := range more {
		register(s.clients)
	}
	s.running.Go(func() { _ = s.clients.Serve(listener) }) // it ends with Close
}

// CompactHistory keeps a minute of history while this member leads, until ctx ends. The client must be one of this member.
func (s *Server) CompactHistory(ctx context.Context, client *clientv3.Client, log *zap.Logger) {
	limits := compact.Config{Keep: time.Minute, MaxBytes: min(s.quota/8, 64<<20), OnlyWhile: s.Leads}
	if err := compact.Run(ctx, client.ActiveConnection(), limits, log); err != nil {
		log.Error("history is no longer compacted", zap.Error(err)) // its user has turned authentication on
	}
}

// Close stops the member. Call it once.
func (s *Server) Close() {
	if s.clients != nil {
		s.clients.Stop()
	}
	s.running.Wait()
	s.HardStop() // or etcd would wait for seconds to hand its leadership to a member that has gone
	s.etcd.Close()
}
