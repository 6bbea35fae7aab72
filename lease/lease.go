package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv/rpc"
)

var (
	// ErrLost is the cause of a lease's context when the lease could not be
	// renewed in time, or etcd no longer has it.
	ErrLost = errors.New("lease lost")
	// ErrRevoked is the cause of a lease's context when this process gave it up.
	ErrRevoked = errors.New("lease revoked")
)

// A Lease is an etcd lease that its [Keeper] renews. Once its context has ended
// it never recovers: ask the keeper for another.
type Lease struct {
	keeper *Keeper
	id     clientv3.LeaseID
	ttl    time.Duration
	ctx    context.Context
	end    context.CancelCauseFunc

	mu       sync.Mutex
	deadline time.Time
	expiry   *time.Timer
}

func newLease(k *Keeper, granted *pb.LeaseGrantResponse, sent time.Time) *Lease {
	l := &Lease{keeper: k, id: clientv3.LeaseID(granted.GetID()), ttl: time.Duration(granted.GetTTL()) * time.Second}
	l.ctx, l.end = context.WithCancelCause(k.ctx)
	l.deadline = l.safeUntil(sent)
	l.expiry = time.AfterFunc(time.Until(l.deadline), func() { l.lose("no renewal was acknowledged in time") })
	return l
}

// ID is the lease's id in etcd, for [clientv3.WithLease].
func (l *Lease) ID() clientv3.LeaseID { return l.id }

// TTL is the time to live that etcd granted, which may exceed the one asked for.
func (l *Lease) TTL() time.Duration { return l.ttl }

// Context ends when the lease can no longer be relied on. Its cause matches
// [ErrLost], [ErrRevoked] or [ErrClosed].
func (l *Lease) Context() context.Context { return l.ctx }

// Revoke ends the lease's context, then has etcd delete the lease and its keys.
// It takes no context, because it is mostly called after one was cancelled, and
// gives up after five seconds; the lease then expires by itself.
func (l *Lease) Revoke() error { return l.revoke(context.Background()) }

func (l *Lease) revoke(ctx context.Context) error {
	l.retire()
	_, err := rpc.Do(ctx, callTimeout, func(ctx context.Context) (*pb.LeaseRevokeResponse, error) {
		return l.keeper.etcd.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: int64(l.id)}, rpc.Options()...)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fmt.Errorf("revoke lease %x: %w", l.id, err)
	}
	l.keeper.forget(l)
	return nil
}

// Session returns a session on this lease, for etcd's own Mutex and Election.
// It is done when the lease's context ends. Closing it revokes the lease; to
// keep the lease, orphan the session instead.
func (l *Lease) Session() (*concurrency.Session, error) {
	if l.ctx.Err() != nil {
		return nil, fmt.Errorf("session on lease %x: %w", l.id, context.Cause(l.ctx))
	}
	return concurrency.NewSession(l.keeper.client,
		concurrency.WithLease(l.id), concurrency.WithTTL(int(l.ttl/time.Second)), concurrency.WithContext(l.ctx))
}

// safeUntil leaves a tenth of the TTL for clock drift and for the holder to stop.
func (l *Lease) safeUntil(sent time.Time) time.Time { return sent.Add(l.ttl - l.ttl/10) }

// renewed moves the deadline for a renewal that was sent at the given time.
// Replies on different streams can overtake each other.
func (l *Lease) renewed(sent time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if deadline := l.safeUntil(sent); deadline.After(l.deadline) && l.expiry.Stop() {
		l.deadline = deadline
		l.expiry.Reset(time.Until(deadline))
	}
}

func (l *Lease) lose(why string) {
	if l.ctx.Err() == nil {
		l.keeper.log.Warn("lease lost", zap.String("lease", fmt.Sprintf("%x", l.id)), zap.String("why", why))
	}
	l.end(fmt.Errorf("%w: %s", ErrLost, why))
}

// retire ends the context and the renewals.
func (l *Lease) retire() {
	l.end(ErrRevoked)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry.Stop()
}
