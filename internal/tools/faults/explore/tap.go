package main

import (
	"context"
	"path"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/load"
)

// The tap is a node's two gRPC interceptors. All that the node says to etcd, and hears, passes through them.

var errLinkBroke = status.Error(codes.Unavailable, "the tap broke the link")

func kindOf(method string, request any) (kind requestKind, matters bool) {
	txn, _ := request.(*pb.TxnRequest)
	for _, commit := range load.Commits {
		if commit.IsIn(txn) {
			return requestKind(commit.Name), true
		}
	}
	return requestKind(path.Base(method)), false
}

func (n *node) tapRequest(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if err := n.awaitLink(); err != nil {
		return err
	}
	send := func() error {
		if err := n.awaitLink(); err != nil {
			return err
		}
		if err := invoke(ctx, method, request, reply, cc, options...); err != nil {
			return err
		}
		n.noteLease(request, reply)
		return n.awaitLink()
	}
	kind, matters := kindOf(method, request)
	c, done := n.choices.next(source{node: n.index, kind: kind}, matters)
	defer done()
	switch c.fault {
	case none:
		return send()
	case dropped:
		return lose(ctx, c)
	case answeredLate:
		_ = send() // which is what the sender must not learn
		return lose(ctx, c)
	case arrivesLate:
		n.sendLate(c, method, request.(proto.Message), reply.(proto.Message))
		return errLinkBroke
	}
	if !c.after {
		n.suffer(c)
		return send()
	}
	err := send()
	n.suffer(c)
	if dead := n.awaitLink(); dead != nil {
		return dead
	}
	return err
}

// lose fails a request, either at once or at its deadline.
func lose(ctx context.Context, c choice) error {
	if c.size < 0.7 || backoff.Sleep(ctx, time.Second) {
		return errLinkBroke
	}
	return status.FromContextError(ctx.Err()).Err()
}

// sendLate delivers a copy of a request after its sender has moved on, and even if its sender has died.
func (n *node) sendLate(c choice, method string, request, reply proto.Message) {
	request = proto.Clone(request)
	reply = proto.Clone(reply)
	n.choices.underWay.Go(func() {
		time.Sleep(c.upTo(300 * time.Millisecond))
		n.onEtcd(func(ctx context.Context) error {
			return n.etcd.ActiveConnection().Invoke(ctx, method, request, reply)
		})
	})
}

func (n *node) tapStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, hangUp := context.WithCancel(ctx)
	stream, err := open(ctx, desc, cc, method, options...)
	if err != nil {
		hangUp()
		return nil, err
	}
	return tappedStream{ClientStream: stream, node: n, hangUp: hangUp}, nil
}

// A tappedStream is a watch, or the renewals of leases.
type tappedStream struct {
	grpc.ClientStream
	node   *node
	hangUp func()
}

func (s tappedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		err = s.pass(message)
	}
	if err != nil {
		s.hangUp()
	}
	return err
}

func (s tappedStream) pass(message any) error {
	if err := s.node.awaitNews(); err != nil {
		return err
	}
	if _, ofWatch := message.(*pb.WatchResponse); !ofWatch {
		return nil
	}
	c, done := s.node.choices.next(source{node: s.node.index, kind: watchMessage}, false)
	defer done()
	switch c.fault {
	case dropped:
		return errLinkBroke
	case delayed: // and so is all that follows on this watch, but not on others
		backoff.Sleep(s.Context(), c.upTo(400*time.Millisecond))
	}
	return nil
}
