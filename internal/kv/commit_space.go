package kv

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// CheckSpace returns [rpc.ErrNoSpace] if etcd is at its quota.
func (c *Committer) CheckSpace(ctx context.Context) error {
	_, err := c.conn.sendUntilAnswered(ctx, SpaceProbe(c.conn.root.Key(idKey)))
	return err
}

// SpaceProbe is a request that only a full etcd refuses. It writes nothing: a full etcd
// refuses a put even in a branch that is not taken.
func SpaceProbe(key string) *pb.TxnRequest {
	return &pb.TxnRequest{
		Compare: []*pb.Compare{Created(key, -1).compare()},
		Success: []*pb.RequestOp{Op{Key: key}.request()},
	}
}

// reportSpace logs and measures each period in which etcd is full, until the store is closed.
func (c *Committer) reportSpace() {
	for {
		select {
		case <-c.conn.process.Full():
		case <-c.conn.process.Context().Done():
			return
		}
		c.conn.process.Log.Error("etcd is full: no job, tick or delivery can be recorded", zap.Error(rpc.ErrNoSpace))
		c.conn.process.Telemetry.SetFull(true)
		for {
			if !backoff.Sleep(c.conn.process.Context(), time.Second) {
				return
			}
			if c.CheckSpace(c.conn.process.Context()) == nil {
				break
			}
		}
		select {
		case <-c.conn.process.Full(): // raised during the period
		default:
		}
		c.conn.process.Telemetry.SetFull(false)
		c.conn.process.Log.Info("etcd has room again")
	}
}
