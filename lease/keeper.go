package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/logs"
	"github.com/tenure/tenure/internal/kv/rpc"
)

const (
	// DefaultTTL is the time to live that a zero [Config] asks for.
	DefaultTTL = 10 * time.Second

	callTimeout = 5 * time.Second
	// With authentication on, a put costs etcd as much as its lease has keys.
	keysPerLease = 64
)

var (
	// ErrClosed means that the keeper or its etcd client was closed.
	ErrClosed = rpc.ErrClosed
	// ErrUnavailable means that etcd did not answer before the deadline.
	ErrUnavailable = rpc.ErrUnavailable
)

// Config configures a [Keeper]. The zero value works.
type Config struct {
	// TTL is how long etcd keeps a lease that is not renewed, rounded up to whole
	// seconds. The default is [DefaultTTL].
	TTL time.Duration
	// Logger is told of lost leases. Nil means [slog.Default].
	Logger *zap.Logger
}

// A Keeper grants leases and renews them until it is closed. It is safe for
// concurrent use.
type Keeper struct {
	client  *clientv3.Client
	etcd    pb.LeaseClient
	ttl     time.Duration
	log     *zap.Logger
	ctx     context.Context
	stop    func(reason error)
	renewer sync.WaitGroup
	turn    chan struct{} // held while granting, so that callers who share do not each grant

	mu     sync.Mutex
	leases map[*Lease]*usage // granted, and not known to be revoked
}

type usage struct {
	shared bool
	keys   int
}

// NewKeeper returns a keeper on the caller's client. It does not contact etcd.
func NewKeeper(client *clientv3.Client, cfg Config) (*Keeper, error) {
	conn, err := rpc.Conn(client)
	err = errors.Join(err, check.AtLeast("TTL", cfg.TTL, 0))
	if err != nil {
		return nil, fmt.Errorf("new lease keeper: %w", err)
	}
	k := &Keeper{
		client: client,
		etcd:   pb.NewLeaseClient(conn),
		ttl:    (cmp.Or(cfg.TTL, DefaultTTL) - 1).Truncate(time.Second) + time.Second,
		log:    cmp.Or(cfg.Logger, logs.Default()),
		turn:   make(chan struct{}, 1),
		leases: map[*Lease]*usage{},
	}
	k.ctx, k.stop = rpc.Lifetime(client, "lease keeper")
	k.renewer.Go(k.renew)
	return k, nil
}

// TTL is the time to live that the keeper asks etcd for.
func (k *Keeper) TTL() time.Duration { return k.ttl }

// Grant returns a new lease for the caller alone. ctx bounds only the call.
//
// It first revokes the leases that were lost. After an outage etcd may still
// have them, and their keys would stand in the way of the new lease's.
func (k *Keeper) Grant(ctx context.Context) (*Lease, error) { return k.take(ctx, false) }

// Share returns a live lease with room for one more key, and grants one as
// [Keeper.Grant] does if there is none. Delete the key, then call release; a
// lease that nobody shares any more is given up.
func (k *Keeper) Share(ctx context.Context) (l *Lease, release func(), err error) {
	l, err = k.take(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	return l, sync.OnceFunc(func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if use, ok := k.leases[l]; ok {
			use.keys--
		}
	}), nil
}

// Abandon treats every lease that has been granted so far as lost, for the given
// reason: that etcd was restored from a snapshot, say. The next grant revokes them.
func (k *Keeper) Abandon(reason string) {
	for _, l := range k.wanted() {
		l.lose(reason)
	}
}

// Close ends every lease's context, then revokes them all. If etcd does not
// answer within five seconds it says so, and they expire by themselves.
func (k *Keeper) Close() error {
	k.stop(nil)
	k.renewer.Wait()
	k.turn <- struct{}{}
	defer func() { <-k.turn }()
	// Nothing can be sent on a closed client.
	ctx, cancel := rpc.WithTimeout(k.client.Ctx(), callTimeout)
	defer cancel()
	return k.revokeEnded(ctx)
}

func (k *Keeper) take(ctx context.Context, shared bool) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, fmt.Errorf("grant a lease: %w", rpc.Ended(ctx))
	}
	ctx, cancel := rpc.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("grant a lease: %w", rpc.GaveUp(ctx, nil))
	}
	if k.ctx.Err() != nil {
		return nil, fmt.Errorf("grant a lease: %w", context.Cause(k.ctx))
	}
	if err := k.revokeEnded(ctx); err != nil {
		return nil, err
	}
	if shared {
		if l := k.withRoom(); l != nil {
			return l, nil
		}
	}
	var sent time.Time
	granted, err := rpc.Do(ctx, callTimeout, func(ctx context.Context) (*pb.LeaseGrantResponse, error) {
		sent = time.Now()
		return k.etcd.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(k.ttl / time.Second)}, rpc.Options()...)
	})
	if err != nil {
		return nil, fmt.Errorf("grant a lease: %w", err)
	}
	l := newLease(k, granted, sent)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.leases[l] = &usage{shared: shared, keys: 1}
	return l, nil
}

func (k *Keeper) withRoom() *Lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	for l, use := range k.leases {
		if use.shared && use.keys < keysPerLease && l.ctx.Err() == nil {
			use.keys++
			return l
		}
	}
	return nil
}

func (k *Keeper) revokeEnded(ctx context.Context) error {
	var ended []*Lease
	k.mu.Lock()
	for l := range k.leases {
		if l.ctx.Err() != nil {
			ended = append(ended, l)
		}
	}
	k.mu.Unlock()

	var revokes errgroup.Group
	revokes.SetLimit(32)
	for _, l := range ended {
		revokes.Go(func() error { return l.revoke(ctx) })
	}
	return revokes.Wait()
}

// wanted returns the leases to renew, and retires those that nobody shares.
func (k *Keeper) wanted() []*Lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	var live []*Lease
	for l, use := range k.leases {
		if use.keys == 0 {
			l.retire()
		}
		if l.ctx.Err() == nil {
			live = append(live, l)
		}
	}
	return live
}

func (k *Keeper) forget(l *Lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.leases, l)
}
