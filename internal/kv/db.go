// Package kv is the engine under package store: guarded writes on plain keys,
// group commit, the lane that settles lost replies, reads and feeds. The other
// packages of the library build on it; users see only its typed face.
package kv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/internal/wake"
	"github.com/tenure/tenure/lease"
)

// Config is store.Config, where its fields are described.
type Config struct {
	Prefix          string
	Node            string
	LeaseTTL        time.Duration
	Timeout         time.Duration
	MaxTxnOps       int
	MaxRequestBytes int
	Logger          *zap.Logger
	MeterProvider   metric.MeterProvider
	TracerProvider  trace.TracerProvider
}

// etcd's stock limits. The library sizes its own commits for them.
const (
	stockTxnOps       = 128
	stockRequestBytes = 1536 << 10
)

func (c Config) withDefaults() (Config, error) {
	if c.Node == "" {
		host, _ := os.Hostname() // without one, the random part still names the node
		c.Node = cmp.Or(host, "node") + "-" + Nonce()
	}
	c.Prefix = strings.TrimSuffix(cmp.Or(c.Prefix, "/tenure/"), "/") + "/"
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.MaxTxnOps = cmp.Or(c.MaxTxnOps, stockTxnOps)
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, stockRequestBytes)
	c.Logger = cmp.Or(c.Logger, zap.NewNop()).With(zap.String("node", c.Node))
	return c, errors.Join(
		check.Name("Prefix", c.Prefix),
		check.Name("Node", c.Node),
		check.AtLeast("LeaseTTL", c.LeaseTTL, 0),
		check.AtLeast("Timeout", c.Timeout, 0),
		check.AtLeast("MaxTxnOps", c.MaxTxnOps, stockTxnOps),
		check.AtLeast("MaxRequestBytes", c.MaxRequestBytes, stockRequestBytes))
}

// A DB is one process's handle on one prefix.
type DB struct {
	cfg       Config
	conn      *grpc.ClientConn
	kv        pb.KVClient
	watch     pb.WatchClient
	server    pb.MaintenanceClient
	leases    *lease.Keeper
	metrics   *telemetry.Recorder
	ctx       context.Context
	stop      func(reason error)
	commits   queue
	deadlines deadlines
	timeline  timeline
	identity  identity
	streams   streamPool
	noSpace   wake.Signal
	answers   atomic.Int64
	locals    sync.Map

	mu    sync.Mutex // orders Hold before Close's wait
	holds sync.WaitGroup
}

// Open checks the format under the prefix, and marks a new prefix with it.
func Open(ctx context.Context, client *clientv3.Client, cfg Config) (*DB, error) {
	conn, err := rpc.Conn(client)
	if err != nil {
		return nil, err
	}
	if reflect.TypeOf(client.KV) == reflect.TypeOf(namespace.NewKV(nil, "")) {
		return nil, check.Refuse("the etcd client is namespaced: pass a plain one, and put the namespace in Prefix")
	}
	if cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	db := &DB{cfg: cfg, conn: conn, kv: pb.NewKVClient(conn), watch: pb.NewWatchClient(conn), server: pb.NewMaintenanceClient(conn)}
	db.streams.share = client.Username != ""
	db.noSpace = wake.New()
	db.commits.turns = [lanes]wake.Signal{wake.New(), wake.New()}
	if db.leases, err = lease.NewKeeper(client, lease.Config{TTL: cfg.LeaseTTL, Logger: cfg.Logger}); err != nil {
		return nil, err
	}
	if db.metrics, err = telemetry.New(cfg.MeterProvider, cfg.TracerProvider); err != nil {
		return nil, errors.Join(err, db.leases.Close())
	}
	db.ctx, db.stop = rpc.Lifetime(client, "store")
	if err := db.checkFormat(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	id := Nonce()
	for n := range lanes {
		db.holds.Go(newLane(db, id, n).run)
	}
	db.holds.Go(db.reportSpace)
	return db, nil
}

// Close ends everything that runs on db and revokes its leases.
func (db *DB) Close() error {
	err := errors.Join(db.end(nil), db.metrics.Close())
	db.holds.Wait()
	return err
}

// end is as much of Close as db's own goroutines can call.
func (db *DB) end(reason error) error {
	db.mu.Lock()
	db.stop(reason)
	db.mu.Unlock()
	return db.leases.Close()
}

// Hold makes Close wait until release is called. The holder must call it once
// db's context has ended, if not before.
func (db *DB) Hold() (release func(), err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.Err(); err != nil {
		return nil, err
	}
	db.holds.Add(1)
	return db.holds.Done, nil
}

// Err says why db cannot be used, if it is nil or closed.
func (db *DB) Err() error {
	if db == nil || db.ctx == nil {
		return check.Refuse("the store is nil or was not opened")
	}
	return context.Cause(db.ctx)
}

// Context ends when db is closed.
func (db *DB) Context() context.Context { return db.ctx }

// Key returns the full key of a path under the prefix.
func (db *DB) Key(path string) string {
	if db == nil {
		return path // every use of the key fails with Err
	}
	return db.cfg.Prefix + path
}

// Conn is the connection to etcd.
func (db *DB) Conn() *grpc.ClientConn { return db.conn }

// Node is this process's name.
func (db *DB) Node() string { return db.cfg.Node }

// Log is the logger.
func (db *DB) Log() *zap.Logger { return db.cfg.Logger }

// Telemetry is where metrics and spans go.
func (db *DB) Telemetry() *telemetry.Recorder { return db.metrics }

// Leases is the keeper of db's leases.
func (db *DB) Leases() *lease.Keeper { return db.leases }

// Timeout bounds each call.
func (db *DB) Timeout() time.Duration { return db.cfg.Timeout }

// Answers counts the requests of commits that etcd has answered.
func (db *DB) Answers() int64 { return db.answers.Load() }

// Local returns db's one value of type T, zero at first. It lets a package above
// keep state per store without a global.
func Local[T any](db *DB) *T {
	stored, ok := db.locals.Load(reflect.TypeFor[T]())
	if !ok {
		stored, _ = db.locals.LoadOrStore(reflect.TypeFor[T](), new(T))
	}
	local, _ := stored.(*T)
	return local
}

// Nonce returns 60 random bits as a key segment.
func Nonce() string { return strings.ToLower(rand.Text()[:12]) }
