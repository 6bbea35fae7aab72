package kv

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/rpc"
)

// CheckSpace returns [rpc.ErrNoSpace] if etcd is at its quota.
func (db *DB) CheckSpace(ctx context.Context) error {
	_, err := db.repeat(ctx, SpaceProbe(db.Key(idKey)))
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

// NoteSpace takes in the error of a call to etcd. Work that a full etcd stops only tries
// again, so the store reports that once, on behalf of all of it.
func (db *DB) NoteSpace(err error) {
	if errors.Is(err, rpc.ErrNoSpace) {
		db.noSpace.Raise()
	}
}

// reportSpace logs and measures each spell in which etcd is full, until db is closed.
func (db *DB) reportSpace() {
	for {
		select {
		case <-db.noSpace:
		case <-db.ctx.Done():
			return
		}
		db.Log().Error("etcd is full: no job, tick or delivery can be recorded", zap.Error(rpc.ErrNoSpace))
		db.metrics.SetFull(true)
		for {
			if !backoff.Sleep(db.ctx, time.Second) {
				return
			}
			if db.CheckSpace(db.ctx) == nil {
				break
			}
		}
		select {
		case <-db.noSpace: // raised during the spell
		default:
		}
		db.metrics.SetFull(false)
		db.Log().Info("etcd has room again")
	}
}
