package testkit

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tenure/tenure/store"
)

// A Tap delays chosen messages between a store and etcd, where a proxy could only
// delay them all.
type Tap struct {
	ended <-chan struct{}

	etcd *Etcd

	mu     sync.Mutex
	holds  []*Hold
	leases []clientv3.LeaseID
	freeze *freeze

	watches atomic.Int64
}

// A freeze is a hold that begins at a commit.
type freeze struct {
	*Hold
	commits int // that are still to pass
	applied bool
}

// A Hold delays the messages that contain some text, until it is released.
type Hold struct {
	// Caught is closed when the first of them is held.
	Caught chan struct{}

	text             []byte
	changes          bool
	released         chan struct{}
	catching, ending sync.Once
}

// Tapped opens a store for the named node, as [Etcd.Store] does, through a tap.
func (e *Etcd) Tapped(node string) (*store.Store, *Tap) {
	return e.TappedFor(e.t, node)
}

// TappedFor is [Etcd.Tapped] for a subtest.
func (e *Etcd) TappedFor(t testing.TB, node string) (*store.Store, *Tap) {
	tap := &Tap{ended: t.Context().Done(), etcd: e}
	client := Dial(t, clientv3.Config{Endpoints: []string{e.Endpoint()}, DialOptions: []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			send := func() error { return next(ctx, method, req, reply, cc, opts...) }
			if txn, ok := req.(*pb.TxnRequest); ok && len(txn.GetCompare()) > 0 {
				tap.pass(txn, false)
				return tap.commit(send)
			}
			err := send()
			if grant, ok := reply.(*pb.LeaseGrantResponse); ok && err == nil {
				tap.mu.Lock()
				defer tap.mu.Unlock()
				tap.leases = append(tap.leases, clientv3.LeaseID(grant.GetID()))
			}
			return err
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := next(ctx, desc, cc, method, opts...)
			return tappedStream{ClientStream: stream, tap: tap}, err
		}),
	}})
	return Open(t, client, store.Config{Node: node, Timeout: 8 * Patience}), tap
}

// HoldCommits delays commits on their way to etcd.
func (t *Tap) HoldCommits(containing string) *Hold { return t.hold(containing, false) }

// HoldChanges delays changes on their way to a watch, and all behind them.
func (t *Tap) HoldChanges(containing string) *Hold { return t.hold(containing, true) }

func (t *Tap) hold(text string, changes bool) *Hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := &Hold{Caught: make(chan struct{}), text: []byte(text), changes: changes, released: make(chan struct{})}
	t.holds = append(t.holds, h)
	return h
}

// Release lets the messages go.
func (h *Hold) Release() { h.ending.Do(func() { close(h.released) }) }

func (t *Tap) pass(message proto.Message, change bool) {
	data, _ := proto.Marshal(message) // gRPC does the same
	t.mu.Lock()
	holds := t.holds
	t.mu.Unlock()
	for _, h := range holds {
		if h.changes == change && bytes.Contains(data, h.text) {
			t.wait(h)
		}
	}
}

func (t *Tap) wait(h *Hold) {
	h.catching.Do(func() { close(h.Caught) })
	select {
	case <-h.released:
	case <-t.ended:
	}
}

// Freeze lets so many more commits pass, and then delays all, as if the process had stopped. If applied is set,
// the first of those reaches etcd, and only its reply is delayed.
func (t *Tap) Freeze(commits int, applied bool) *Hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freeze = &freeze{Hold: &Hold{Caught: make(chan struct{}), released: make(chan struct{})}, commits: commits, applied: applied}
	return t.freeze.Hold
}

func (t *Tap) commit(send func() error) error {
	t.mu.Lock()
	f := t.freeze
	left := 1
	if f != nil {
		left = f.commits
		f.commits--
	}
	t.mu.Unlock()
	switch {
	case left > 0:
	case left == 0 && f.applied:
		defer t.wait(f.Hold)
	default:
		t.wait(f.Hold)
	}
	return send()
}

// RevokeLeases does to the store's leases what time does to those of a process that has stopped.
func (t *Tap) RevokeLeases(ctx context.Context) {
	t.mu.Lock()
	leases := t.leases
	t.mu.Unlock()
	for _, id := range leases {
		_, _ = t.etcd.Client().Revoke(ctx, id) // the store may have revoked it
	}
}

// Watches is how many watches etcd has created for the store so far.
func (t *Tap) Watches() int64 { return t.watches.Load() }

type tappedStream struct {
	grpc.ClientStream
	tap *Tap
}

func (s tappedStream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if changes, ok := m.(*pb.WatchResponse); ok && err == nil {
		s.tap.pass(changes, true)
		if changes.GetCreated() {
			s.tap.watches.Add(1)
		}
	}
	return err
}
