package host

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// While space is short, large writes are slowed to a few MiB a second. One is never delayed for
// as long as a client waits before it sends it again.
const (
	largeWrite   = 16 << 10
	delayPerKiB  = 400 * time.Microsecond
	longestDelay = 400 * time.Millisecond
)

// delayLargeWrites is a gRPC interceptor. Writers can fill a small quota faster than a timer
// would notice.
func (s *Server) delayLargeWrites(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	txn, isTxn := request.(*pb.TxnRequest)
	if r := s.reclaimer.Load(); r != nil && isTxn && len(txn.GetCompare()) > 0 {
		if size := proto.Size(txn); size >= largeWrite {
			r.admit(ctx, size, onlyCreates(txn))
		}
	}
	return handle(ctx, request)
}

// onlyCreates reports whether a store's request only adds work. A commit that finishes some
// compares the revision of what it changes.
func onlyCreates(request *pb.TxnRequest) bool {
	comparesRevision := func(c *pb.Compare) bool { return c.GetTarget() == pb.Compare_MOD }
	return !slices.ContainsFunc(request.GetSuccess(), func(commit *pb.RequestOp) bool {
		return slices.ContainsFunc(commit.GetRequestTxn().GetCompare(), comparesRevision)
	})
}

// admit returns once there is room for a large write, or it has waited for long enough. New
// work is slowed first, so that what has been taken in can be finished and trimmed.
func (r *reclaimer) admit(ctx context.Context, size int, isNewWork bool) {
	defer r.admitted.Add(int64(size))
	hasRoom := func() bool { return !r.isShort() && (!isNewWork || r.inUse() <= r.marks.slowNewWork) }
	if hasRoom() {
		return
	}
	delay := min(time.Duration(size>>10)*delayPerKiB, longestDelay)
	if isNewWork && r.inUse() > r.marks.slowNewWork/2+r.marks.short/2 {
		delay = longestDelay // many small jobs take longer to work off than their bytes suggest
	}
	ctx, cancel := context.WithTimeout(ctx, delay)
	defer cancel()
	r.hurry.Raise()
	for looked := r.nextLook(); !hasRoom(); looked = r.nextLook() {
		select {
		case <-looked:
		case <-ctx.Done():
			return
		}
	}
}
