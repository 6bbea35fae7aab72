// Package compact discards etcd's history, by its age and by its size. It is the loop
// of package compactor, which a single-member etcd can run without an election.
package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// Config is compactor.Config, where its fields are described.
type Config struct {
	Keep     time.Duration
	MaxBytes int64

	// OnlyWhile, if it is set, says whether it is this process's turn.
	OnlyWhile func() bool
}

const (
	lookEvery = time.Second
	// A compaction walks every key, and the next must not start before it has ended.
	compactTimeout = 5 * time.Minute
)

// Run compacts until ctx ends. It fails only if etcd denies it.
func Run(ctx context.Context, conn *grpc.ClientConn, cfg Config, log *zap.Logger) error {
	h := history{Config: Config{Keep: cmp.Or(cfg.Keep, 5*time.Minute), MaxBytes: cmp.Or(cfg.MaxBytes, 256<<20)}}
	for backoff.Sleep(ctx, lookEvery) {
		if cfg.OnlyWhile != nil && !cfg.OnlyWhile() {
			h.forget()
			continue
		}
		switch err := h.look(ctx, conn, log); {
		case rpc.Refused(err):
			return fmt.Errorf("compact etcd: %w", err)
		case err != nil && ctx.Err() == nil:
			log.Debug("etcd was not compacted", zap.Error(err))
		}
	}
	return nil
}

func (h *history) look(ctx context.Context, conn *grpc.ClientConn, log *zap.Logger) error {
	status, err := rpc.Once(ctx, 5*lookEvery, func(ctx context.Context) (*pb.StatusResponse, error) {
		return pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}, rpc.Options()...)
	})
	if err != nil {
		return err
	}
	revision := h.see(sample{at: time.Now(), revision: status.GetHeader().GetRevision(), bytes: status.GetDbSizeInUse()})
	if revision == 0 {
		return nil
	}
	_, err = rpc.Once(clientv3.WithRequireLeader(ctx), compactTimeout, func(ctx context.Context) (*pb.CompactionResponse, error) {
		return pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true}, rpc.Options()...)
	})
	switch {
	case errors.Is(err, rpctypes.ErrFutureRev):
		h.forget() // etcd was restored
	case err == nil, errors.Is(err, rpctypes.ErrCompacted): // by someone else
		log.Debug("etcd compacted", zap.Int64("revision", revision), zap.Int64("bytes", status.GetDbSizeInUse()))
		h.compacted(revision)
	default:
		return err
	}
	return nil
}
