//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// patience bounds every wait for work to be done.
const patience = 10 * time.Minute

// A lab is the programs, the folder and the results of one run.
type lab struct {
	only, profile string
	distance      time.Duration
	relays        []net.Listener
	round         int
	series        []series

	dir, etcd, node string
	postgres        *cluster.Postgres // nil until it is needed
}

func (l *lab) open(ctx context.Context) (err error) {
	l.dir, err = os.MkdirTemp("", "tenure-bench-")
	if err != nil {
		return err
	}
	l.etcd, err = cluster.Build(ctx, "3.7", l.dir)
	if err != nil {
		return err
	}
	l.node = filepath.Join(l.dir, "node")
	_, err = cluster.Go(ctx, "", "build", "-o", l.node, "github.com/tenure/tenure/internal/tools/bench/node")
	return err
}

func (l *lab) close() {
	for _, relay := range l.relays {
		relay.Close()
	}
	if l.postgres != nil {
		l.postgres.Close()
	}
	_ = os.RemoveAll(l.dir) // it is a temporary folder
}

// A site is a new etcd, with a store on it that leads and works nothing.
type site struct {
	*lab
	*cluster.Cluster
	store    *store.Store
	jobs     *scheduler.Scheduler
	payloads store.PayloadConfig
	undo     []func()
}

// onEtcd measures something on a site of its own.
func onEtcd[T any](ctx context.Context, l *lab, members int, measure func(*site) (T, error)) (value T, err error) {
	return onCluster(ctx, l, func(dir string) (*cluster.Cluster, error) { return cluster.Start(ctx, l.etcd, dir, members) }, measure)
}

func onCluster[T any](ctx context.Context, l *lab, start func(dir string) (*cluster.Cluster, error), measure func(*site) (T, error)) (value T, err error) {
	dir, err := os.MkdirTemp(l.dir, "etcd-")
	if err != nil {
		return value, err
	}
	s := &site{lab: l, undo: []func(){func() { _ = os.RemoveAll(dir) }}}
	defer func() {
		for _, undo := range slices.Backward(s.undo) {
			undo()
		}
	}()
	s.Cluster, err = start(dir)
	if err != nil {
		return value, err
	}
	s.undo = append(s.undo, s.Close)
	s.store, err = s.open(ctx)
	if err != nil {
		return value, err
	}
	s.jobs, err = scheduler.New(s.store, scheduler.Config{})
	if err != nil {
		return value, err
	}
	return measure(s)
}

func (s *site) endpoints() (addresses []string) {
	for _, endpoint := range s.Client.Endpoints() {
		addresses = append(addresses, s.distant(strings.TrimPrefix(endpoint, "http://")))
	}
	return addresses
}

// open returns a store with a connection of its own.
func (s *site) open(ctx context.Context) (*store.Store, error) {
	client, err := store.Dial(clientv3.Config{Endpoints: s.endpoints(), TLS: s.TLS})
	if err != nil {
		return nil, err
	}
	s.undo = append(s.undo, func() { client.Close() })
	st, err := store.Open(ctx, client, store.Config{Payloads: s.payloads})
	if err == nil {
		s.undo = append(s.undo, func() { _ = st.Close() }) // etcd is about to go
	}
	return st, err
}

// background runs something until the site closes.
func (s *site) background(ctx context.Context, run func(context.Context) error) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err) // its work is left undone, which fails the trial
		}
	}()
	s.undo = append(s.undo, func() {
		cancel()
		<-done
	})
}

// lastRecord waits until etcd has been left alone for a while, and returns when the
// last write of a job's record was first seen.
func (s *site) lastRecord(ctx context.Context) (time.Time, error) {
	var revisions []int64
	var seen []time.Time
	err := until(ctx, 2*time.Millisecond, func() (bool, error) {
		revision, err := s.Revision(ctx)
		if len(seen) == 0 || revision != revisions[len(seen)-1] {
			revisions = append(revisions, revision)
			seen = append(seen, time.Now())
		}
		return time.Since(seen[len(seen)-1]) > 300*time.Millisecond, err
	})
	if err != nil {
		return time.Time{}, err
	}
	last, err := s.Client.Get(ctx, "/tenure/queues/default/jobs/", clientv3.WithLastRev()...)
	if err != nil || len(last.Kvs) == 0 {
		return time.Time{}, errors.Join(err, errors.New("no record was read"))
	}
	i, _ := slices.BinarySearch(revisions, last.Kvs[0].GetModRevision())
	return seen[min(i, len(seen)-1)], nil
}

// until asks done at intervals.
func until(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the work was not done in time"))
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, interval); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	backoff.Sleep(ctx, d)
	return context.Cause(ctx)
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: there are %v, and should be %v", what, got, want)
	}
	return nil
}

// postgresURL starts the lab's server, if it is not running.
func (l *lab) postgresURL(ctx context.Context) (_ string, err error) {
	if l.postgres == nil {
		l.postgres, err = cluster.StartPostgres(ctx)
	}
	if err != nil {
		return "", err
	}
	return strings.Replace(l.postgres.URL, l.postgres.Address, l.distant(l.postgres.Address), 1) + "&pool_max_conns=64", nil
}
