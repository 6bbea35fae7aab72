package main

import (
	"bytes"
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tenure/tenure/internal/tools/faults/check"
)

func (n *node) interceptStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, cc, method, options...)
	if err != nil || method != pb.Watch_Watch_FullMethodName {
		return stream, err
	}
	return &watchStream{ClientStream: stream, node: n, ofWebhooks: map[int64]bool{}}, nil
}

// A watchStream can hold back the watch on webhooks, while the other watches go on. etcd promises no order between them.
type watchStream struct {
	grpc.ClientStream
	node       *node
	ofWebhooks map[int64]bool      // by the watch's id
	held       []*pb.WatchResponse // of a few seconds
}

func (w *watchStream) RecvMsg(message any) error {
	reply, ok := message.(*pb.WatchResponse)
	if !ok {
		return w.ClientStream.RecvMsg(message)
	}
	for len(w.held) == 0 || w.node.holdWebhooks.Load() {
		next := &pb.WatchResponse{}
		if err := w.ClientStream.RecvMsg(next); err != nil {
			return err
		}
		if !w.mustHold(next) {
			proto.Merge(reply, next)
			return nil
		}
		w.held = append(w.held, next)
	}
	proto.Merge(reply, w.held[0])
	w.held = w.held[1:]
	return nil
}

func (w *watchStream) mustHold(reply *pb.WatchResponse) bool {
	const allWatches = -1
	id := reply.GetWatchId()
	if events := reply.GetEvents(); len(events) > 0 && bytes.HasPrefix(events[0].GetKv().GetKey(), []byte(check.Prefix+"hooks/")) {
		w.ofWebhooks[id] = true
	}
	holding := w.node.holdWebhooks.Load() || len(w.held) > 0
	return holding && (w.ofWebhooks[id] || id == allWatches)
}
