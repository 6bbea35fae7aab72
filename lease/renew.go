package lease

import (
	"context"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// A stream carries renewals to one endpoint. It is kept for as long as it
// answers, because with password authentication each new one logs in again.
type stream struct {
	ctx   context.Context
	close context.CancelFunc
	grpc  pb.Lease_LeaseKeepAliveClient // nil until first used
}

// renew runs a round of renewals three times per TTL.
func (k *Keeper) renew() {
	var current *stream
	for next := k.ttl / 3; backoff.Sleep(k.ctx, next); {
		began := time.Now()
		current = k.round(current)
		next = k.ttl/3 - time.Since(began)
	}
}

// round renews every lease once, and returns the stream that did it. While no
// stream has answered it keeps opening more, without giving up on the slow ones.
// Each lives for one TTL at most, which bounds them to twenty.
func (k *Keeper) round(first *stream) *stream {
	var tries sync.WaitGroup
	defer tries.Wait()
	ctx, over := context.WithCancel(k.ctx)
	defer over()
	answered := make(chan *stream)
	hedge := time.NewTicker(k.ttl / 20)
	defer hedge.Stop()

	for next := first; ; next = nil {
		leases := k.wanted()
		if len(leases) == 0 {
			return next
		}
		s := next
		if s == nil {
			s = &stream{}
			s.ctx, s.close = context.WithCancel(clientv3.WithRequireLeader(k.ctx))
		}
		tries.Go(func() {
			if k.try(ctx, s, leases) {
				select {
				case answered <- s:
					return
				case <-ctx.Done():
				}
			}
			s.close()
		})
		select {
		case winner := <-answered:
			return winner
		case <-hedge.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// try reports whether s renewed the leases and is still open.
func (k *Keeper) try(ctx context.Context, s *stream, leases []*Lease) bool {
	ctx, cancel := context.WithTimeout(ctx, k.ttl)
	defer cancel()
	keep := context.AfterFunc(ctx, s.close)
	err := s.renew(k.etcd, leases)
	if err != nil && ctx.Err() == nil {
		k.log.Debug("renewal failed", zap.Error(err))
	}
	return keep() && err == nil
}

func (s *stream) renew(etcd pb.LeaseClient, leases []*Lease) (err error) {
	if s.grpc == nil {
		s.grpc, err = etcd.LeaseKeepAlive(s.ctx, rpc.Options()...)
		if err != nil {
			return err
		}
	}
	// A chunk's worth of replies fits the flow-control window.
	for chunk := range slices.Chunk(leases, 256) {
		sent := time.Now()
		// A gRPC proxy answers in any order.
		asked := make(map[clientv3.LeaseID]*Lease, len(chunk))
		for _, l := range chunk {
			asked[l.id] = l
			if err := s.grpc.Send(&pb.LeaseKeepAliveRequest{ID: int64(l.id)}); err != nil {
				return err
			}
		}
		for len(asked) > 0 {
			reply, err := s.grpc.Recv()
			if err != nil {
				return err
			}
			id := clientv3.LeaseID(reply.GetID())
			l := asked[id]
			delete(asked, id)
			switch {
			case l == nil:
			case reply.GetTTL() > 0:
				l.renewed(sent)
			default:
				l.lose("etcd no longer has it")
			}
		}
	}
	return nil
}
