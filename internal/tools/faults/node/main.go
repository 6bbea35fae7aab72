// Node is one process of a fault run: the whole library, and a share of the load. It
// takes orders on its standard input, and reports on its standard output.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

type node struct {
	process, receiver string
	random            *rand.Rand // the load's
	st                *store.Store
	jobs              *scheduler.Scheduler
	hooks             *webhook.Registry
	clock             skewed
	serial            atomic.Int64
	calm              atomic.Bool
	aim               atomic.Pointer[aim]
	holdWebhooks      atomic.Bool // their watch
	format1           bool        // it shares the store with the first release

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
	flag.StringVar(&n.process, "process", "", "the node's name, a dot, and which start of it this is")
	flag.StringVar(&n.receiver, "receiver", "", "the receiver's URL")
	endpoints := flag.String("endpoints", "", "etcd's, with commas between")
	seed := flag.Uint64("seed", 0, "of the load")
	flag.BoolVar(&n.format1, "format-1", false, "leave out the load that needs format 2")
	flag.Parse()
	n.random = rand.New(rand.NewPCG(*seed, 0))
	if err := n.run(strings.Split(*endpoints, ",")); err != nil {
		log.Fatal(err)
	}
}

func (n *node) report(r check.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r.Process = n.process
	_ = n.out.Encode(r) // if the run is gone, SIGPIPE ends the process
}

func (n *node) name() string {
	return fmt.Sprint(strings.ReplaceAll(n.process, ".", "-"), "-", n.serial.Add(1))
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
		}
	}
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

func (n *node) run(endpoints []string) (err error) {
	ctx, stop := context.WithCancel(context.Background())
	go n.obey(stop)
	interceptors := []grpc.DialOption{grpc.WithChainUnaryInterceptor(n.intercept), grpc.WithChainStreamInterceptor(n.interceptStream)}
	client, err := store.Dial(clientv3.Config{Endpoints: endpoints, DialOptions: interceptors})
	if err != nil {
		return err
	}
	defer client.Close()
	logger, err := zap.NewProduction(zap.AddStacktrace(zap.FatalLevel))
	if err != nil {
		return err
	}
	name, _, _ := strings.Cut(n.process, ".")
	insist(ctx, func() (err error) {
		n.st, err = store.Open(ctx, client, store.Config{
			Prefix:   check.Prefix,
			Node:     name,
			LeaseTTL: 3 * time.Second,
			Timeout:  3 * time.Second,
			Logger:   logger,
		})
		return err
	})
	if n.st == nil {
		return nil
	}
	var badJobs, badHooks error
	n.jobs, badJobs = scheduler.New(n.st, scheduler.Config{Capacity: 4, Grace: 200 * time.Millisecond, Clock: &n.clock})
	n.hooks, badHooks = webhook.New(n.st, webhook.Config{Grace: time.Second, AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	if err := errors.Join(badJobs, badHooks); err != nil {
		return err
	}
	n.setUp(ctx)

	parts, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{n.jobs.Run, n.hooks.Run, n.lead, n.load, n.measure} {
		parts.Go(func() error { return part(ctx) })
	}
	if err := parts.Wait(); err != nil {
		return err
	}
	n.reportStop()
	return nil
}

func (n *node) reportStop() {
	revision, err := n.st.Commit(context.Background(), store.NewCollection[int](n.st, "scratch").Create(n.name(), 0))
	if errors.Join(err, n.st.Close()) != nil {
		return // etcd was not reachable
	}
	left := libraryGoroutines()
	for pace, deadline := (backoff.Loop{}), time.Now().Add(5*time.Second); len(left) > 0 && time.Now().Before(deadline); left = libraryGoroutines() {
		pace.Wait(context.Background()) // one that has been waited for may not have exited yet
	}
	n.report(check.Report{Kind: check.Stopped, Numbers: []int64{revision, int64(len(left))}, Error: strings.Join(left, "\n\n")})
}

func libraryGoroutines() (stacks []string) {
	dump := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if strings.Contains(stack, "github.com/tenure/tenure/") && !strings.Contains(stack, "libraryGoroutines") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func (n *node) measure(ctx context.Context) error {
	for backoff.Sleep(ctx, 2*time.Second) && n.process == check.Survivor && !n.calm.Load() {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		n.report(check.Report{Kind: check.Measured, Numbers: []int64{int64(runtime.NumGoroutine()), int64(stats.HeapAlloc)}})
	}
	return nil
}
