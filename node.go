package tenure

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/service/relay"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// DefaultEndpoint is where "tenure serve" and etcd itself listen by default.
const DefaultEndpoint = "127.0.0.1:2379"

// Config configures a [Node]. The zero value works.
type Config struct {
	// Endpoints is etcd's addresses. The default is $TENURE_ENDPOINTS, with commas between them, or else [DefaultEndpoint].
	Endpoints []string

	// ClusterSecretFile has the secret, if those are a cluster of "tenure serve". The default is $TENURE_CLUSTER_SECRET_FILE.
	ClusterSecretFile string

	// Client is used instead, if it is set: one from [store.Dial] with TLS or a user, or that of a cluster's member. The caller closes it.
	Client *clientv3.Client

	// These configure the node's parts.
	Store    store.Config
	Jobs     scheduler.Config
	Webhooks webhook.Config

	// Admin configures [Node.Dashboard]. The node sets its Jobs and Webhooks.
	Admin admin.Config

	// Archive has the node keep history in a database, if its Database is set.
	Archive archive.Config

	// Outbox has the node relay an outbox in PostgreSQL, if its DB is set: see package postgres.
	Outbox OutboxConfig

	// Compact has the node compact all of etcd's history. Set it unless etcd does that itself, or others need the history.
	Compact bool
}

// OutboxConfig configures a node's relay. Of the nodes that have one database, one at a time relays. [Open] fails with postgres.ErrRefused
// if that lacks the tables, or is another store's.
type OutboxConfig struct {
	// DB is your handle, which you close after the node. For a pgx pool, use stdlib.OpenDBFromPool.
	DB *sql.DB
	// Keep is how long a row stays once it has been relayed, and so the age up to which a backup of etcd can be restored without
	// losing one. The default is 48 h.
	Keep time.Duration
	// Poll is the pause between two looks at an outbox that is idle, from a millisecond to a second. The default is 10 ms.
	Poll time.Duration
}

// A Node is one process's part in a cluster: it leads queues, works jobs and workflows, and delivers webhooks.
type Node struct {
	Store    *store.Store
	Jobs     *scheduler.Scheduler
	Webhooks *webhook.Registry

	dialled   *clientv3.Client     // nil if the client is the caller's
	compactor *compactor.Compactor // or nil
	archive   *archive.Archive     // or nil
	relay     *relay.Relay         // or nil
	dashboard *admin.Handler
	mounted   chan struct{} // closed once someone has asked for the dashboard
	once      sync.Once
}

// Open connects to etcd, and returns a node that can enqueue and publish at once. Register its handlers, and then call [Node.Run].
// ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (_ *Node, err error) {
	n := &Node{mounted: make(chan struct{})}
	switch {
	case cfg.Client != nil && len(cfg.Endpoints) > 0:
		return nil, check.Refuse("give Endpoints or a Client, and not both")
	case cfg.Client == nil:
		n.dialled, err = dial(cfg)
		if err != nil {
			return nil, err
		}
		cfg.Client = n.dialled
	}
	if err := n.open(ctx, cfg); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func dial(cfg Config) (_ *clientv3.Client, err error) {
	etcd := clientv3.Config{Endpoints: cfg.Endpoints}
	if len(etcd.Endpoints) == 0 {
		etcd.Endpoints = strings.Split(cmp.Or(os.Getenv("TENURE_ENDPOINTS"), DefaultEndpoint), ",")
	}
	if path := cmp.Or(cfg.ClusterSecretFile, os.Getenv("TENURE_CLUSTER_SECRET_FILE")); path != "" {
		etcd.TLS, err = store.ClusterTLS(path)
	}
	if err != nil {
		return nil, err
	}
	return store.Dial(etcd)
}

func (n *Node) open(ctx context.Context, cfg Config) (err error) {
	n.Store, err = store.Open(ctx, cfg.Client, cfg.Store)
	if err != nil {
		return err
	}
	if cfg.Archive != (archive.Config{}) {
		n.archive, err = archive.Open(ctx, n.Store, cfg.Archive)
	}
	if err != nil {
		return err
	}
	n.Jobs, err = scheduler.New(n.Store, cfg.Jobs)
	if err != nil {
		return err
	}
	n.Webhooks, err = webhook.New(n.Store, cfg.Webhooks)
	if err != nil {
		return err
	}
	if cfg.Outbox != (OutboxConfig{}) {
		n.relay, err = relay.Open(ctx, n.Jobs, n.Webhooks, relay.Config(cfg.Outbox))
	}
	if err != nil {
		return err
	}
	cfg.Admin.Jobs = n.Jobs
	cfg.Admin.Webhooks = n.Webhooks
	n.dashboard, err = admin.New(n.Store, cfg.Admin)
	if err == nil && cfg.Compact {
		n.compactor, err = compactor.New(n.Store, compactor.Config{})
	}
	return err
}

// Dashboard returns the dashboard and its API, to mount in your server: see package admin. From the first call on, the node keeps an
// index of all jobs in memory.
func (n *Node) Dashboard() *admin.Handler {
	n.once.Do(func() { close(n.mounted) })
	return n.dashboard
}

// Run works until ctx ends, and returns once the running jobs and calls have drained. It sits out outages of etcd.
func (n *Node) Run(ctx context.Context) error {
	parts := []func(context.Context) error{n.Jobs.Run, n.Webhooks.Run, n.runDashboard}
	if n.compactor != nil {
		parts = append(parts, n.compactor.Run)
	}
	if n.archive != nil {
		parts = append(parts, n.archive.Run)
	}
	if n.relay != nil {
		parts = append(parts, n.relay.Run)
	}
	return Run(ctx, parts...)
}

func (n *Node) runDashboard(ctx context.Context) error {
	select {
	case <-n.mounted:
		return n.dashboard.Run(ctx)
	case <-ctx.Done():
		return nil
	}
}

// Close gives up the node's leases and its connection. Call it once Run has returned.
func (n *Node) Close() (err error) {
	if n.Store != nil {
		err = n.Store.Close()
	}
	if n.dialled != nil {
		_ = n.dialled.Close() // it can say only that it is closed
	}
	return err
}
