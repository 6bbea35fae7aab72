//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/internal/tools/faults/guard"
	"github.com/tenure/tenure/internal/tools/faults/journal"
)

// settling is how long the work has to finish once the faults have stopped.
const settling = 2 * time.Minute

// A run is the processes, and what is recorded of them.
type run struct {
	options
	nodeBinary, receiver string
	etcd                 *cluster.Cluster
	nodes                []*node
	remotes              []*remote
	remoteCalls          atomic.Int64 // of their handlers and steps
	journal              journal.Journal

	// violations is those that the last history cannot show: of the cluster itself, and in what a restore has taken back.
	violations []string

	database *cluster.Postgres // nil without an archive or an outbox
	crashing sync.Mutex        // while it is down

	stops chan *node // each that has stopped itself at an aimed moment; there is one at a time

	disturbing sync.RWMutex // every fault shares it, but a quiet restart

	mu       sync.Mutex
	injected map[string]int
	reached  map[string]int // the aimed faults that found their moment
}

func (r *run) perform(ctx context.Context) (err error) {
	work := filepath.Join(r.dir, "work")
	if err := os.Mkdir(work, 0o750); err != nil {
		return err
	}
	defer func() {
		logs, _ := filepath.Glob(filepath.Join(work, "*.log")) // the pattern is well formed
		for _, path := range logs {
			err = errors.Join(err, os.Rename(path, filepath.Join(r.dir, filepath.Base(path))))
		}
		err = errors.Join(err, os.RemoveAll(work))
	}()
	r.nodeBinary, err = guard.Build(ctx, "internal/tools/faults/node", work, r.without)
	if err != nil {
		return err
	}
	if err := r.startEtcd(ctx, work); err != nil {
		return err
	}
	defer r.etcd.Close()
	if r.archive || r.outbox {
		r.database, err = cluster.StartPostgres(ctx)
		if err != nil {
			return err
		}
		defer r.database.Close()
	}
	if err := r.setUpOutbox(ctx); err != nil {
		return err
	}
	receiver := httptest.NewServer(journal.Receiver{Journal: &r.journal, Delay: 30 * time.Millisecond})
	defer receiver.Close()
	r.receiver = receiver.URL

	defer r.removeNodes()
	defer r.removeRemotes()
	// This is recorded too, since building the SDKs can take longer than "tenure serve" keeps its history.
	begin := func(ctx context.Context) error {
		if err := r.addNodes(3 + int(r.seed%3)); err != nil || !r.remote {
			return err
		}
		return r.addRemotes(ctx, filepath.Join(work, "remote"))
	}
	if r.options.etcd != onServe {
		return r.recording(ctx, begin, r.disturb, r.drain, r.readArchive)
	}
	var saved backup
	if err := r.recording(ctx, begin, r.disturb, func(ctx context.Context) error { return r.loseAfterBackup(ctx, &saved) }); err != nil {
		return err
	}
	if err := r.restore(ctx, saved); err != nil {
		return err
	}
	return r.recording(ctx, r.goOnAfterRestore, r.drain, r.readArchive)
}

func (r *run) startEtcd(ctx context.Context, dir string) error {
	if r.options.etcd == onServe {
		binary, err := guard.Build(ctx, "cmd/tenure", dir, r.without)
		if err == nil {
			r.etcd, err = cluster.Serve(ctx, binary, dir, 3)
		}
		return err
	}
	binary, err := cluster.Build(ctx, r.options.etcd, dir)
	if err == nil {
		r.etcd, err = cluster.Start(ctx, binary, dir, 3, "--quota-backend-bytes", fmt.Sprint(quota))
	}
	return err
}

// recording takes some steps while the journal follows etcd.
func (r *run) recording(ctx context.Context, steps ...func(context.Context) error) error {
	following, stopFollowing := context.WithCancel(ctx)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return r.journal.Follow(following, r.etcd.Client) })
	parts.Go(func() error {
		defer stopFollowing()
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return parts.Wait()
}

func (r *run) addNodes(count int) error {
	for i := range count {
		gateway, err := proxy.Start("127.0.0.1:0")
		if err != nil {
			return err
		}
		n := &node{run: r, index: i, gateway: gateway}
		r.nodes = append(r.nodes, n)
		for _, m := range r.etcd.Members {
			link, err := proxy.Start(m.Endpoint)
			if err != nil {
				return err
			}
			n.links = append(n.links, link)
		}
		if err := n.start(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) removeNodes() {
	for _, n := range r.nodes {
		if n.process != nil {
			n.kill()
		}
		n.eachLink((*proxy.Proxy).Close)
		n.gateway.Close()
	}
}

// drain ends the load, waits for the work to finish by itself, and stops the nodes.
func (r *run) drain(ctx context.Context) error {
	began := time.Now()
	waiting, cancel := context.WithTimeout(ctx, settling)
	defer cancel()
	for _, n := range r.nodes {
		n.order("calm")
	}
	for _, n := range r.nodes {
		select {
		case <-n.calmed:
		case <-n.finished:
		case <-waiting.Done():
		}
	}
	if err := r.readOrders(ctx); err != nil {
		return err
	}
	err := r.journal.AwaitWork(ctx, r.etcd.Client, began.Add(settling))
	log.Printf("waited %v after the last fault for the work to finish", time.Since(began).Round(time.Second))
	var stopping sync.WaitGroup
	for _, n := range r.nodes {
		stopping.Go(func() { n.stop(true) })
	}
	stopping.Wait()
	if err != nil {
		return err
	}
	return r.journal.CatchUp(ctx, r.etcd.Client)
}
