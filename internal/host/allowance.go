package host

import (
	"context"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/lease"
)

// The first allowance, and the least that is set before the quota is in danger, as parts of the quota.
const (
	firstAllowance = 16
	mildAllowance  = 64
)

// Leaders need a moment to act on an allowance, and a compaction to show the effect.
const (
	lowerEvery = time.Second
	raiseEvery = 10 * time.Second
)

// An allowance keeps [history.AllowanceKey]. It need not know who uses the space: it halves the
// allowance until enough is free, and doubles it again once there is plenty.
type allowance struct {
	db     *kv.DB
	client *clientv3.Client
	marks  marks

	bytes   int64 // zero for none
	changed time.Time
	lease   *lease.Lease
}

func (a *allowance) adjust(ctx context.Context, inUse int64) error {
	quota := a.marks.quota
	since := time.Since(a.changed)
	isOver := inUse > a.marks.reclaim
	isFarOver := inUse > quota/3*2
	hasPlenty := inUse < a.marks.reclaim/2
	bytes := a.bytes
	switch {
	case bytes == 0 && isOver:
		bytes = quota / firstAllowance
		a.db.Process().Log.Warn("etcd is short of space, so jobs that have succeeded and events that are delivered are kept for less than their retention: to keep more, raise the quota",
			zap.Int64("quota", quota), zap.Int64("in_use", inUse))
	case bytes == 0:
		return nil
	case since > lowerEvery && (isFarOver || isOver && bytes > quota/mildAllowance):
		bytes = max(bytes/2, 1)
	case since > raiseEvery && hasPlenty && bytes > quota/4:
		a.withdraw()
		return nil
	case since > raiseEvery && hasPlenty:
		bytes = max(2*bytes, quota/mildAllowance)
	case a.lease != nil && a.lease.Context().Err() == nil:
		return nil
	}
	a.bytes = bytes
	a.changed = time.Now()
	return a.store(ctx)
}

func (a *allowance) store(ctx context.Context) (err error) {
	ctx, cancel := rpc.WithTimeout(ctx, a.db.Process().Timeout)
	defer cancel()
	if a.lease == nil || a.lease.Context().Err() != nil {
		a.lease, err = a.db.Process().Leases.Grant(ctx)
		if err != nil {
			return err
		}
	}
	_, err = a.client.Put(ctx, a.db.Root().Key(history.AllowanceKey), strconv.FormatInt(a.bytes, 10), clientv3.WithLease(a.lease.ID()))
	return err
}

func (a *allowance) withdraw() {
	if a.lease != nil {
		_ = a.lease.Revoke() // failing that, it expires
	}
	a.bytes = 0
	a.lease = nil
}
