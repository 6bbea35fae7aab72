package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/rpc"
)

const (
	format    = 1
	formatKey = "format"
)

// checkFormat reads before it writes, so that a full etcd can still be opened
// and cleaned up.
func (db *DB) checkFormat(ctx context.Context) error {
	key := db.Key(formatKey)
	found, _, err := db.GetAll(ctx, key, db.Key(idKey))
	if err != nil {
		return err
	}
	stored := found[0]
	err = db.checkServer(ctx)
	if err == nil && !stored.Exists() {
		stored, err = db.claim(ctx, Op{Key: key, Value: []byte(strconv.Itoa(format))})
	}
	if err == nil {
		err = db.readable(stored)
	}
	if err != nil {
		return err
	}
	return db.identify(ctx, found[1])
}

// recheckFormat closes db if a newer release has taken the prefix over. That deletes
// the lanes as it raises the format, so a check whenever a lane opens shuts this
// release out, at no cost to a commit.
func (db *DB) recheckFormat() error {
	stored, _, err := db.Get(db.ctx, db.Key(formatKey))
	if err != nil || !stored.Exists() {
		return err
	}
	if err = db.readable(stored); err != nil {
		notRevoked := db.end(err)
		db.Log().Error("the store is closed", zap.Error(err), zap.NamedError("revoke", notRevoked))
	}
	return err
}

func (db *DB) readable(stored Entry) error {
	version, err := strconv.Atoi(string(stored.Value))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("%q holds %.32q, not a format version: choose a prefix that nothing else uses", stored.Key, stored.Value)
	case version > format:
		return fmt.Errorf("prefix %q is in format %d, and this release reads up to %d: upgrade it", db.cfg.Prefix, version, format)
	}
	return nil
}

// checkServer refuses an etcd that is far too old, and warns of one that lacks fixes.
// It asks only one member, and a role need not be allowed to ask.
func (db *DB) checkServer(ctx context.Context) error {
	status, err := rpc.Once(ctx, rpc.Patience(db.cfg.Timeout, 0), func(ctx context.Context) (*pb.StatusResponse, error) {
		return db.server.Status(ctx, &pb.StatusRequest{}, rpc.Options()...)
	})
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		db.Log().Warn("etcd may need an upgrade", zap.Error(rpc.ErrVersionHidden))
	}
	if slices.ContainsFunc(status.GetErrors(), func(alarm string) bool { return strings.Contains(alarm, pb.AlarmType_NOSPACE.String()) }) {
		db.noSpace.Raise()
	}
	err = rpc.CheckVersion(status.GetVersion())
	if err != nil && !errors.Is(err, rpc.ErrTooOld) {
		db.Log().Warn("etcd should be upgraded", zap.Error(err))
		return nil
	}
	return err
}

// claim applies put unless its key exists, and returns the key either way. It
// is safe to repeat, so it needs no lane.
func (db *DB) claim(ctx context.Context, put Op) (Entry, error) {
	get := Span{Key: put.Key}.read(0)
	reply, err := db.repeat(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{Absent(put.Key).compare()},
		Success: []*pb.RequestOp{put.request(), get},
		Failure: []*pb.RequestOp{get},
	})
	if err != nil {
		return Entry{}, err
	}
	return firstEntry(reply.GetResponses()[len(reply.GetResponses())-1]), nil
}
