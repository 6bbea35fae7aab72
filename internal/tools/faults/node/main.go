// Node is one process of the process run. It takes orders on its standard input, and reports on its standard output.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"log"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/internal/tools/faults/load"
	"github.com/tenure/tenure/store"
)

type node struct {
	load         *load.Node
	clock        skewed
	calm         atomic.Bool
	aim          atomic.Pointer[aim]
	holdWebhooks atomic.Bool // their watch

	mu  sync.Mutex
	out *json.Encoder
}

// skewed is a wall clock that is set on order.
type skewed struct{ by atomic.Int64 }

func (c *skewed) Now() time.Time { return time.Now().Add(time.Duration(c.by.Load())) }

func (c *skewed) At(t time.Time, wake func()) func() {
	return clock.Wall{}.At(t.Add(-time.Duration(c.by.Load())), wake)
}

func main() {
	n := &node{out: json.NewEncoder(os.Stdout)}
	cfg := load.Config{
		Pause:     150 * time.Millisecond,
		LeaseTTL:  3 * time.Second,
		Timeout:   3 * time.Second,
		KeepBlobs: 6 * time.Second, // the run goes on for five after its backup
		Clock:     &n.clock,
		Logger:    zap.Must(zap.NewProduction(zap.AddStacktrace(zap.FatalLevel))),
		Report:    n.report,
	}
	flag.StringVar(&cfg.Process, "process", "", "the node's name, a dot, and which start of it this is")
	flag.StringVar(&cfg.Receiver, "receiver", "", "the receiver's URL")
	flag.Uint64Var(&cfg.Seed, "seed", 0, "of the load")
	flag.BoolVar(&cfg.HasGateway, "gateway", false, "let remote workers in")
	flag.StringVar(&cfg.Blobs, "blobs", "", "a folder for large payloads; all content is then encrypted")
	endpoints := flag.String("endpoints", "", "etcd's, with commas between")
	secretFile := flag.String("secret-file", "", "the cluster's, if it has one")
	database := flag.String("archive", "", "the URL of the archive's database, if there is one")
	outbox := flag.String("outbox", "", "the same for the outbox")
	flag.Parse()
	cfg.Database = n.openDatabase(*database)
	cfg.Outbox = n.openDatabase(*outbox)
	n.load = load.New(cfg)
	if err := n.run(strings.Split(*endpoints, ","), *secretFile); err != nil {
		log.Fatal(err)
	}
}

// openDatabase returns nil for no URL.
func (n *node) openDatabase(url string) *sql.DB {
	if url == "" {
		return nil
	}
	settings, err := pgx.ParseConfig(url)
	if err != nil {
		log.Fatal(err)
	}
	settings.Tracer = n
	return stdlib.OpenDB(*settings)
}

func (n *node) report(r check.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r.Process = n.load.Process
	_ = n.out.Encode(r) // if the run is gone, SIGPIPE ends the process
}

// obey reads orders, and stops the node at the end of its input.
func (n *node) obey(stop func()) {
	defer stop()
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		order, argument, _ := strings.Cut(orders.Text(), " ")
		switch order {
		case "skew":
			by, _ := time.ParseDuration(argument) // the run has printed it
			n.clock.by.Store(int64(by))
		case "hold-webhooks", "release-webhooks":
			n.holdWebhooks.Store(order == "hold-webhooks")
		case "aim":
			n.aim.Store(parseAim(argument))
		case "calm":
			n.calm.Store(true)
			n.load.Calm()
		}
	}
}

func (n *node) run(endpoints []string, secretFile string) (err error) {
	etcd := clientv3.Config{Endpoints: endpoints}
	if secretFile != "" {
		etcd.TLS, err = store.ClusterTLS(secretFile)
	}
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	go n.obey(stop)
	go n.measure(ctx)
	etcd.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(n.intercept), grpc.WithChainStreamInterceptor(n.interceptStream)}
	client, err := store.Dial(etcd)
	if err != nil {
		return err
	}
	defer client.Close()
	stoppedAt, err := n.load.Run(ctx, client)
	if err == nil && stoppedAt != 0 {
		n.report(load.StopReport(n.load.Process, stoppedAt)) // which waits for the two goroutines above
	}
	return err
}

func (n *node) measure(ctx context.Context) {
	for backoff.Sleep(ctx, 2*time.Second) && n.load.Process == check.Survivor && !n.calm.Load() {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		n.report(check.Report{Kind: check.Measured, Numbers: []int64{int64(runtime.NumGoroutine()), int64(stats.HeapAlloc)}})
	}
}
