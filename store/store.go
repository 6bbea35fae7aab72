package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/migrate"
)

// Config configures a [Store]. The zero value works.
type Config struct {
	// Prefix is where all keys live. A final "/" is added if it is missing. The
	// default is "/tenure/".
	Prefix string
	// Node names this process as a leader and a worker. Groups place elections by
	// it, so give each process its own. The default is the host's name and a
	// random suffix.
	Node string
	// LeaseTTL is how long a process that died keeps its terms and jobs. Zero
	// means [lease.DefaultTTL]; a negative TTL is refused.
	LeaseTTL time.Duration
	// Timeout bounds each read and commit, unless its context ends sooner. Within
	// it, the store tries again and tries other endpoints. The default is 10 s.
	Timeout time.Duration
	// MaxTxnOps and MaxRequestBytes are etcd's settings of those names, if you
	// have raised them. The defaults are etcd's: 128 and 1.5 MiB.
	MaxTxnOps, MaxRequestBytes int
	// Logger or Slog is used by everything built on the store. Set at most one. With neither, warnings and
	// errors go to [slog.Default].
	Logger *zap.Logger
	Slog   *slog.Logger
	// MeterProvider and TracerProvider get the metrics and the spans of everything
	// built on the store. Nil means none. Even so, the trace context of a commit's
	// ctx reaches the handlers of its jobs and the receivers of its events.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
	// Payloads says where large payloads go, and how all are encrypted.
	Payloads PayloadConfig
}

func (c *Config) ofEngine() kv.Config {
	return kv.Config{
		Prefix:          c.Prefix,
		Node:            c.Node,
		LeaseTTL:        c.LeaseTTL,
		Timeout:         c.Timeout,
		MaxTxnOps:       c.MaxTxnOps,
		MaxRequestBytes: c.MaxRequestBytes,
		Logger:          c.Logger,
		Slog:            c.Slog,
		MeterProvider:   c.MeterProvider,
		TracerProvider:  c.TracerProvider,
	}
}

// A Store is one process's handle on one prefix. It is safe for concurrent use,
// and the more goroutines share it, the more commits share a request.
type Store kv.DB

// Open returns a store on the caller's client, which must stay open until the
// store is closed. It refuses a prefix that a newer format was written to, and an
// etcd older than 3.5. It logs a warning if etcd lacks the fixes of 3.5.33, 3.6.14 or 3.7.1.
//
// Open upgrades a prefix of an older format, for good, once no older process is live. A process that
// has died counts as live until its lease expires, so Open waits for a little over that TTL.
// Then it fails with [ErrOldProcess].
func Open(ctx context.Context, client *clientv3.Client, cfg Config) (*Store, error) {
	db, err := kv.Open(ctx, client, cfg.ofEngine())
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	err = migrate.Run(ctx, db)
	if err == nil {
		err = cfg.Payloads.apply(ctx, db)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store: %w", err), db.Close())
	}
	return (*Store)(db), nil
}

// ForceUpgrade upgrades a prefix of an older format, even if older processes are live. They can
// commit nothing from then on, and their stores close. The jobs that they were running lose an attempt.
// It does nothing to a prefix that is up to date.
func ForceUpgrade(ctx context.Context, client *clientv3.Client, cfg Config) error {
	if err := kv.ForceUpgrade(ctx, client, cfg.ofEngine()); err != nil {
		return fmt.Errorf("upgrade the store: %w", err)
	}
	return nil
}

func (s *Store) db() *kv.DB { return (*kv.DB)(s) }

// Close ends every term held through the store and revokes its leases. Stored
// records stay. Stop what runs on the store first, so that it can drain.
func (s *Store) Close() error { return s.db().Close() }

// Check returns nil if the store is open and a quorum of etcd answers. Use it for
// readiness, not liveness: everything on the store sits out an outage.
func (s *Store) Check(ctx context.Context) error {
	_, err := s.db().Reader().Now(ctx)
	return err
}

// CheckSpace is [Store.Check], and also fails with [ErrNoSpace] while etcd is at its quota.
// It writes nothing, but costs etcd as much as a write, and needs a role that may write.
func (s *Store) CheckSpace(ctx context.Context) error { return s.db().Committer().CheckSpace(ctx) }

// Node is this process's name: see [Config].
func (s *Store) Node() string { return s.db().Process().Node }

// Commit applies all the writes at one revision, which it returns, or none.
//
// If a write's guard fails, or the write is malformed, the error is a
// [*WriteError]. A failed fence is reported ahead of any other guard. Guards see
// the state before the commit, and no two writes may change the same record. A write that was
// made for a store on another etcd cluster is refused with [ErrInvalid].
//
// With etcd's stock limits a commit holds 126 guards, 126 operations and a
// little under 1.5 MiB. A create or an update is one operation, a delete five.
func (s *Store) Commit(ctx context.Context, writes ...Write) (revision int64, err error) {
	revision, err = s.db().Committer().Commit(ctx, kv.RevealAll(writes)...)
	if refusal, ok := errors.AsType[*kv.Refusal](err); ok {
		return 0, &WriteError{Index: refusal.Index, Write: refusal.Write, Err: refusal.Err}
	}
	return revision, err
}
