package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/internal/tools/faults/load"
	"github.com/tenure/tenure/store"
)

// A node is one start of the library, with a client of its own. It stands for a process.
type node struct {
	*episode
	index  int
	load   *load.Node
	calmed chan struct{}

	running  context.Context // ends when the node is to stop, or is killed
	stop     func()
	alive    context.Context // ends when it is killed
	kill     func()
	finished chan struct{}
	// stoppedAt is a revision after its stop, and is set when finished is closed.
	stoppedAt int64

	mu     sync.Mutex
	leases []clientv3.LeaseID
	// While it is paused, its requests wait until wakes, and its streams until learns.
	wakes, learns time.Time
}

func (e *episode) startNode(index, start int) (*node, error) {
	n := &node{episode: e, index: index, calmed: make(chan struct{}), finished: make(chan struct{})}
	n.alive, n.kill = context.WithCancel(context.Background())
	n.running, n.stop = context.WithCancel(n.alive)
	process := fmt.Sprintf("n%d.%d", index, start)
	n.load = load.New(load.Config{
		Process:   process,
		Receiver:  e.receiver,
		Seed:      e.choices.seed<<20 + uint64(index<<16+start),
		Pause:     30 * time.Millisecond,
		LeaseTTL:  2 * time.Second,
		Timeout:   time.Second,
		Blobs:     e.blobs,
		KeepBlobs: time.Second,
		Clock:     e.clock,
		Logger:    e.log.With(zap.String("process", process)),
		Report:    n.report,
	})
	tap := []grpc.DialOption{grpc.WithChainUnaryInterceptor(n.tapRequest), grpc.WithChainStreamInterceptor(n.tapStream)}
	client, err := store.Dial(clientv3.Config{Endpoints: e.etcd.Endpoints(), DialOptions: tap})
	if err != nil {
		return nil, err
	}
	go n.run(client)
	return n, nil
}

func (n *node) run(client *clientv3.Client) {
	defer close(n.finished)
	var closing sync.WaitGroup
	defer closing.Wait()
	defer n.kill()
	closing.Go(func() {
		<-n.alive.Done()
		client.Close()
	})
	var err error
	n.stoppedAt, err = n.load.Run(n.running, client)
	if err != nil && n.alive.Err() == nil {
		n.report(check.Report{Process: n.load.Process, Kind: check.Failed, Error: err.Error()})
	}
}

func (n *node) report(r check.Report) {
	if r.Kind == check.Calmed {
		close(n.calmed)
	}
	n.journal.Report(r)
}

// suffer deals a fault that leaves the request itself alone.
func (n *node) suffer(c choice) {
	switch c.fault {
	case delayed:
		time.Sleep(c.upTo(60 * time.Millisecond))
	case leaseLost:
		if leases := n.grantedLeases(); len(leases) > 0 {
			n.revoke(leases[int(c.size*float64(len(leases)))])
		}
	case killed:
		n.kill()
		n.choices.underWay.Go(func() {
			time.Sleep(c.upTo(300 * time.Millisecond)) // which stands for the TTL
			n.revoke(n.grantedLeases()...)
		})
	case paused:
		n.pause(c)
	case restarted:
		n.stop()
	case clockJumps:
		n.clock.Advance(c.upTo(3 * time.Second))
	case compacted:
		n.onEtcd(func(ctx context.Context) error {
			_, err := n.etcd.Compact(ctx, n.journal.Revision())
			return err
		})
	}
}

// pause has the other nodes take over. The node then acts for a while before it hears of that.
func (n *node) pause(c choice) {
	n.mu.Lock()
	n.wakes = time.Now().Add(c.upTo(400 * time.Millisecond))
	n.learns = n.wakes.Add(150 * time.Millisecond)
	n.mu.Unlock()
	n.revoke(n.grantedLeases()...)
	n.choices.underWay.Go(func() { _ = n.awaitNews() }) // so that the calm comes after the pause
}

// awaitLink waits while the node is paused, and fails if it has been killed.
func (n *node) awaitLink() error { return n.await(&n.wakes) }

// awaitNews is awaitLink for what arrives on a stream.
func (n *node) awaitNews() error { return n.await(&n.learns) }

func (n *node) await(until *time.Time) error {
	n.mu.Lock()
	wait := time.Until(*until)
	n.mu.Unlock()
	time.Sleep(wait)
	if n.alive.Err() != nil {
		return errLinkBroke
	}
	return nil
}

// noteLease follows which leases the node has, from a request that succeeded.
func (n *node) noteLease(request, reply any) {
	if granted, ok := reply.(*pb.LeaseGrantResponse); ok {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.leases = append(n.leases, clientv3.LeaseID(granted.GetID()))
	}
	if revoked, ok := request.(*pb.LeaseRevokeRequest); ok {
		n.forgetLease(clientv3.LeaseID(revoked.GetID()))
	}
}

func (n *node) grantedLeases() []clientv3.LeaseID {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.leases)
}

func (n *node) forgetLease(id clientv3.LeaseID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.leases = slices.DeleteFunc(n.leases, func(other clientv3.LeaseID) bool { return other == id })
}

func (n *node) revoke(leases ...clientv3.LeaseID) {
	for _, id := range leases {
		n.forgetLease(id)
		n.onEtcd(func(ctx context.Context) error {
			_, err := n.etcd.Revoke(ctx, id)
			return err
		})
	}
}
