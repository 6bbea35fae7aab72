// Package load is what each node of a fault run does: it runs the whole library, calls it at random, and
// reports what it was told. A node is a process of its own in the process run, and a part of one in the exploration.
package load

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// Config configures a [Node].
type Config struct {
	Process  string // the node's name, a dot, and which start of the node this is
	Receiver string // the URL that its webhooks call
	Seed     uint64

	Pause             time.Duration // the longest between two calls
	LeaseTTL, Timeout time.Duration // of its store
	Clock             scheduler.Clock
	Database          *sql.DB // the archive's PostgreSQL, or nil; the node closes it
	Outbox            *sql.DB // the same for an outbox
	HasGateway        bool    // for remote workers
	Blobs             string  // a folder for large payloads, or empty; with one, all content is encrypted
	KeepBlobs         time.Duration
	Logger            *zap.Logger
	Report            func(check.Report) // must be safe for concurrent use
}

// A Node is one start of a service that uses every feature.
type Node struct {
	Config
	// These belong to the goroutine that makes the calls.
	random *rand.Rand
	old    []scheduler.JobRef // jobs that it has cancelled
	orders []string           // the ids of its last runs
	shop
	desk

	st     *store.Store
	jobs   *scheduler.Scheduler
	hooks  *webhook.Registry
	door   *admin.Handler
	serial atomic.Int64
	calm   atomic.Bool
}

// New returns a node that has not yet contacted etcd.
func New(cfg Config) *Node {
	return &Node{Config: cfg, random: rand.New(rand.NewPCG(cfg.Seed, 0))}
}

// Calm ends the node's calls. The node reports [check.Calmed], and goes on working.
func (n *Node) Calm() { n.calm.Store(true) }

// Run works until ctx ends, and closes the node's store. It returns a revision from just after the work had stopped,
// or zero if etcd was not reachable then.
func (n *Node) Run(ctx context.Context, client *clientv3.Client) (stoppedAt int64, _ error) {
	name, _, _ := strings.Cut(n.Process, ".")
	cfg := store.Config{Prefix: check.Prefix, Node: name, LeaseTTL: n.LeaseTTL, Timeout: n.Timeout, Logger: n.Logger}
	if err := n.setUpPayloads(&cfg.Payloads); err != nil {
		return 0, err
	}
	insist(ctx, func() (err error) {
		n.st, err = store.Open(ctx, client, cfg)
		return err
	})
	if n.st == nil {
		return 0, nil
	}
	err := n.work(ctx)
	stoppedAt, unreachable := n.st.Commit(context.Background(), store.NewCollection[int](n.st, "scratch").Create(n.name(), 0))
	if errors.Join(unreachable, n.st.Close()) != nil {
		return 0, err
	}
	return stoppedAt, err
}

func (n *Node) work(ctx context.Context) (err error) {
	n.jobs, err = scheduler.New(n.st, scheduler.Config{Capacity: 4, Grace: 200 * time.Millisecond, Clock: n.Clock})
	if err != nil {
		return err
	}
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	n.hooks, err = webhook.New(n.st, webhook.Config{Grace: time.Second, AllowNets: loopback})
	if err != nil {
		return err
	}
	var kept *archive.Archive
	if n.Database != nil {
		defer n.Database.Close()
		insist(ctx, func() (err error) {
			kept, err = archive.Open(ctx, n.st, archive.Config{Database: archive.PostgreSQL(n.Database)})
			return err
		})
	}
	n.door, err = admin.New(n.st, admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{rootToken}, Jobs: n.jobs, Webhooks: n.hooks})
	if err != nil {
		return err
	}
	n.setUp(ctx)
	n.deployRelease(original)

	parts, ctx := errgroup.WithContext(ctx)
	if n.Outbox != nil {
		defer n.Outbox.Close()
		if relay := n.openRelay(ctx); relay != nil {
			parts.Go(func() error { return relay.Run(ctx) })
		}
	}
	parts.Go(func() error { return n.runDoor(ctx) })
	if kept != nil {
		parts.Go(func() error { return kept.Run(ctx) })
	}
	for _, part := range []func(context.Context) error{n.jobs.Run, n.hooks.Run, n.lead, n.load} {
		parts.Go(func() error { return part(ctx) })
	}
	return parts.Wait()
}

func (n *Node) report(r check.Report) {
	r.Process = n.Process
	n.Report(r)
}

// name returns a name that nothing else in the run has.
func (n *Node) name() string {
	return fmt.Sprint(strings.ReplaceAll(n.Process, ".", "-"), "-", n.serial.Add(1))
}

// insist repeats a step of the start through whatever faults there are.
func insist(ctx context.Context, step func() error) {
	var pace backoff.Loop
	for {
		if err := step(); err == nil || errors.Is(err, store.ErrExists) || !pace.Wait(ctx) {
			return
		}
	}
}
