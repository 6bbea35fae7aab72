package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// ErrOldProcess is the error that package store exports, and describes.
var ErrOldProcess = errors.New("a process of an older release is live")

const (
	// upgradePoll is how often an upgrade looks whether the older processes have gone.
	upgradePoll = 250 * time.Millisecond
	// maxNamed bounds the processes that an error names.
	maxNamed = 10
)

// An upgrade raises a store to [Format].
//
// A process commits only through a lane, and reads the format after it has opened one. The
// transaction that raises the format leaves no lane, so no older process commits after it.
type upgrade struct {
	// force goes ahead although older processes are live.
	force bool
	// patience is how long to wait for them otherwise. One that has died keeps its keys until
	// its lease expires.
	patience time.Duration
}

func (u upgrade) run(ctx context.Context, r *Reader) error {
	waiting, cancel := context.WithTimeout(ctx, max(u.patience, leaseTTLOfOthers(ctx, r)+leaseMargin))
	defer cancel()
	var inTheWay error
	for {
		err := u.try(ctx, r)
		switch {
		case errors.Is(err, ErrOldProcess):
			if inTheWay == nil {
				r.conn.process.Log.Warn("waiting to upgrade the store", zap.Error(err))
			}
			inTheWay = err
		case errors.Is(err, ErrConflict):
		case err != nil && inTheWay != nil && ctx.Err() != nil:
			return inTheWay
		default:
			return err
		}
		if !backoff.Sleep(waiting, upgradePoll) {
			return err
		}
	}
}

// leaseTTLOfOthers is that of one older process, which may have chosen a long one. It is zero if that is not known.
func leaseTTLOfOthers(ctx context.Context, r *Reader) time.Duration {
	lanes, err := r.Page(ctx, Prefix(r.conn.root.Key(lanesDir)), 1, 0)
	if err != nil || len(lanes.Entries) == 0 {
		return 0
	}
	reply, _ := rpc.Once(ctx, r.conn.process.Timeout, func(ctx context.Context) (*pb.LeaseTimeToLiveResponse, error) {
		request := &pb.LeaseTimeToLiveRequest{ID: int64(lanes.First().Lease)}
		return pb.NewLeaseClient(r.conn.grpc).LeaseTimeToLive(ctx, request, rpc.Options()...)
	})
	return time.Duration(reply.GetGrantedTTL()) * time.Second
}

// try fails with [ErrConflict] if a process has come, or the format has changed, since it looked.
func (u upgrade) try(ctx context.Context, r *Reader) error {
	root := r.conn.root
	// The processes are read before the format. So if that is still old, they are old too.
	old, err := liveProcesses(ctx, r)
	if err != nil {
		return err
	}
	stored, _, err := r.Get(ctx, root.Key(formatKey))
	if err != nil {
		return err
	}
	version, err := formatOf(root, stored)
	if err != nil || version == Format {
		return err
	}
	if len(old) > 0 && !u.force {
		return fmt.Errorf(`prefix %q must be upgraded from format %d to %d, and %w: stop %s; or fence all off with "tenure upgrade --force"`,
			root, version, Format, ErrOldProcess, strings.Join(old, ", "))
	}
	reply, err := r.conn.sendUntilAnswered(ctx, u.request(root, stored))
	switch {
	case errors.Is(err, rpc.ErrNoSpace):
		return fmt.Errorf("upgrade prefix %q from format %d: %w; if live data fills it, purge with the older release, or raise the quota", root, version, err)
	case err != nil:
		return fmt.Errorf("upgrade prefix %q from format %d: %w", root, version, err)
	case !reply.GetSucceeded():
		return ErrConflict
	}
	r.conn.process.Log.Info("the store has been upgraded, and older releases can no longer open it",
		zap.String("prefix", string(root)), zap.Int("from", version), zap.Int("to", Format))
	return nil
}

// request is safe to repeat, since it compares the format's revision.
func (u upgrade) request(root Root, format Entry) *pb.TxnRequest {
	lanes := Prefix(root.Key(lanesDir))
	request := &pb.TxnRequest{
		Compare: []*pb.Compare{Modified(format.Key, format.Modified).compare()},
		Success: []*pb.RequestOp{
			Op{Key: format.Key, Value: formatValue()}.request(),
			Op{Key: root.Key(MigratingKey)}.request(),
			DeleteSpan(lanes).request(),
		},
	}
	if !u.force {
		request.Compare = append(request.Compare, Empty(lanes).compare())
		return request
	}
	// This deposes the older leaders at once. Each process then tries to join again, and so finds that it is shut out.
	for _, tree := range []string{Elections, Groups} {
		request.Success = append(request.Success, DeleteSpan(Prefix(root.Key(tree))).request())
	}
	return request
}

// liveProcesses names the processes that have written to the store, and are still there. One that runs
// jobs or webhooks is in a group under its node's name. One that only writes has left just a lane.
func liveProcesses(ctx context.Context, r *Reader) ([]string, error) {
	var nodes []string
	for e, err := range r.Scan(ctx, Prefix(r.conn.root.Key(Groups))) {
		if err != nil {
			return nil, err
		}
		if m, _, _ := Decode[Member](e); m.Node != "" { // a corrupt one is no member
			nodes = append(nodes, fmt.Sprintf("node %q", m.Node))
		}
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	if len(nodes) > 0 {
		return nodes[:min(len(nodes), maxNamed)], nil
	}

	page, err := r.Page(ctx, Prefix(r.conn.root.Key(lanesDir)), maxNamed, 0)
	var writers []string
	for _, lane := range page.Entries {
		writers = append(writers, fmt.Sprintf("the process with lease %x, which runs no jobs or webhooks", lane.Lease))
	}
	return slices.Compact(writers), err
}

// ForceUpgrade is what package store exports, and describes.
func ForceUpgrade(ctx context.Context, client *clientv3.Client, cfg Config) error {
	db, err := open(ctx, client, cfg, true)
	if err != nil {
		return err
	}
	return db.Close()
}
