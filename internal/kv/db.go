package kv

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv/process"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/lease"
)

// A DB is one process's handle on one prefix. A nil or zero DB has parts too, and every
// call on those fails with [DB.Err].
type DB struct {
	client    *clientv3.Client
	conn      *conn
	reader    *Reader
	feeds     *Feeds
	committer *Committer
}

var unopened = assemble(&conn{process: &process.Process{Log: zap.NewNop()}}, Config{})

// Open returns a handle on a prefix that is in this release's [Format].
func Open(ctx context.Context, client *clientv3.Client, cfg Config) (*DB, error) {
	return open(ctx, client, cfg, false)
}

// leaseMargin is how long after its TTL etcd may take to delete a lease's keys, as when it has just started.
const leaseMargin = 3 * time.Second

func open(ctx context.Context, client *clientv3.Client, cfg Config, forceUpgrade bool) (*DB, error) {
	grpcConn, err := rpc.Conn(client)
	if err != nil {
		return nil, err
	}
	if reflect.TypeOf(client.KV) == reflect.TypeOf(namespace.NewKV(nil, "")) {
		return nil, check.Refuse("the etcd client is namespaced: pass a plain one, and put the namespace in Prefix")
	}
	cfg, err = cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	proc, err := startProcess(client, cfg)
	if err != nil {
		return nil, err
	}
	db := assemble(&conn{
		process:      proc,
		root:         Root(cfg.Prefix),
		origin:       &Origin{idKey: cfg.Prefix + idKey},
		grpc:         grpcConn,
		kv:           pb.NewKVClient(grpcConn),
		passwordAuth: client.Username != "",
	}, cfg)
	db.client = client
	u := upgrade{force: forceUpgrade, patience: cmp.Or(cfg.LeaseTTL, lease.DefaultTTL) + leaseMargin}
	if err := checkFormat(ctx, db.reader, u); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.committer.startLanes()
	proc.Go(db.committer.reportSpace)
	return db, nil
}

func startProcess(client *clientv3.Client, cfg Config) (*process.Process, error) {
	leases, err := lease.NewKeeper(client, lease.Config{TTL: cfg.LeaseTTL, Logger: cfg.Logger})
	if err != nil {
		return nil, err
	}
	recorder, err := telemetry.New(cfg.MeterProvider, cfg.TracerProvider)
	if err != nil {
		return nil, errors.Join(err, leases.Close())
	}
	proc := &process.Process{Node: cfg.Node, Log: cfg.Logger, Slog: cfg.Slog, Telemetry: recorder, Leases: leases, Timeout: cfg.Timeout}
	proc.Start(client)
	return proc, nil
}

func assemble(c *conn, cfg Config) *DB {
	reader := newReader(c)
	feeds := &Feeds{conn: c, reader: reader}
	committer := &Committer{conn: c, cfg: cfg, reader: reader, feeds: feeds}
	return &DB{conn: c, reader: reader, feeds: feeds, committer: committer}
}

func (db *DB) orUnopened() *DB {
	if db == nil || db.conn == nil {
		return unopened
	}
	return db
}

// Committer applies writes.
func (db *DB) Committer() *Committer { return db.orUnopened().committer }

// Reader gets and lists keys.
func (db *DB) Reader() *Reader { return db.orUnopened().reader }

// Feeds follow keys as they change.
func (db *DB) Feeds() *Feeds { return db.orUnopened().feeds }

// Process has the node's name, logger, telemetry and leases.
func (db *DB) Process() *process.Process { return db.orUnopened().conn.process }

// Root is the prefix of the store's keys.
func (db *DB) Root() Root { return db.orUnopened().conn.root }

// Origin identifies the store, for [Write.Origin].
func (db *DB) Origin() *Origin { return db.orUnopened().conn.origin }

// Identity is the store's id, which a restore keeps, and that of etcd's cluster, which a restore may change.
func (db *DB) Identity() (store, cluster string) {
	return db.Origin().id, strconv.FormatUint(db.Origin().cluster.Load(), 16)
}

// Conn is the connection to etcd.
func (db *DB) Conn() *grpc.ClientConn { return db.orUnopened().conn.grpc }

// Err says why db cannot be used, if it is closed or was never opened.
func (db *DB) Err() error { return db.Process().Err() }

// Close ends everything that runs on db and revokes its leases.
func (db *DB) Close() error { return db.conn.process.Close() }

// Client is the one that it was opened on.
func (db *DB) Client() *clientv3.Client { return db.orUnopened().client }
