package testkit

import (
	"bytes"
	"context"
	"sync"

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

	mu    sync.Mutex
	holds []*Hold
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
	tap := &Tap{ended: e.t.Context().Done()}
	client := Dial(e.t, clientv3.Config{Endpoints: []string{e.Endpoint()}, DialOptions: []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if txn, ok := req.(*pb.TxnRequest); ok && len(txn.GetCompare()) > 0 {
				tap.pass(txn, false)
			}
			return next(ctx, method, req, reply, cc, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := next(ctx, desc, cc, method, opts...)
			return tappedStream{ClientStream: stream, tap: tap}, err
		}),
	}})
	return Open(e.t, client, store.Config{Node: node, Timeout: 8 * Patience}), tap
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
			h.catching.Do(func() { close(h.Caught) })
			select {
			case <-h.released:
			case <-t.ended:
			}
		}
	}
}

type tappedStream struct {
	grpc.ClientStream
	tap *Tap
}

func (s tappedStream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if changes, ok := m.(*pb.WatchResponse); ok && err == nil {
		s.tap.pass(changes, true)
	}
	return err
}
