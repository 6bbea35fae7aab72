package kv

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/kv/process"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// A conn sends transactions to etcd. The parts of a [DB] share one.
type conn struct {
	process  *process.Process
	root     Root
	origin   *Origin
	grpc     *grpc.ClientConn
	kv       pb.KVClient
	timeline timeline
	// With password authentication, each new stream costs etcd a login of about 100 ms.
	passwordAuth bool
}

// sendOnce sends a request as the nth try.
func (c *conn) sendOnce(ctx context.Context, n int, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	return rpc.Once(ctx, rpc.TryTimeout(c.process.Timeout, n), c.call(txn))
}

// sendUntilAnswered sends a request that is safe to repeat until it is answered.
func (c *conn) sendUntilAnswered(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := c.process.Err(); err != nil {
		return nil, err
	}
	return rpc.Do(ctx, c.process.Timeout, c.call(txn))
}

func (c *conn) call(txn *pb.TxnRequest) func(context.Context) (*pb.TxnResponse, error) {
	return func(ctx context.Context) (*pb.TxnResponse, error) {
		if err := c.process.Err(); err != nil {
			return nil, err
		}
		sent := c.moment()
		reply, err := c.kv.Txn(clientv3.WithRequireLeader(ctx), txn, rpc.Options()...)
		if err == nil {
			c.origin.cluster.Store(reply.GetHeader().GetClusterId())
			c.observeRevision(sent, reply.GetHeader().GetRevision())
		}
		return reply, err
	}
}

// createIfAbsent applies put unless its key exists, and returns the key either way. It
// is safe to repeat, so it needs no lane.
func (c *conn) createIfAbsent(ctx context.Context, put Op) (Entry, error) {
	get := Span{Key: put.Key}.read(0)
	reply, err := c.sendUntilAnswered(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{Absent(put.Key).compare()},
		Success: []*pb.RequestOp{put.request(), get},
		Failure: []*pb.RequestOp{get},
	})
	if err != nil {
		return Entry{}, err
	}
	return firstEntry(reply.GetResponses()[len(reply.GetResponses())-1]), nil
}
