package kv

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// bundleWidth leaves a request room for many bundles.
const bundleWidth = 104

// A bundle is commits that go as one nested transaction, under all their guards.
// That costs etcd half as much as a transaction for each, and a fence that they
// share is compared once. If a guard fails none of them applies, and each is sent
// again alone to learn its own result.
type bundle struct {
	tickets []*ticket
	guards  []*unitGuard // distinct
	ops     int
	closed  bool // it takes no more
}

// widthWith is an upper bound.
func (b *bundle) widthWith(t *ticket) int {
	return max(len(b.guards)+len(t.unit.guards), b.ops+len(t.effects))
}

func (b *bundle) add(t *ticket) {
	// Guards that many commits share, such as a fence, are among the first.
	shared := b.guards[:min(len(b.guards), 8)]
	for i := range t.unit.guards {
		g := &t.unit.guards[i]
		if !slices.ContainsFunc(shared, func(have *unitGuard) bool { return have.Key == g.Key && have.effective() == g.effective() }) {
			b.guards = append(b.guards, g)
		}
	}
	b.tickets, b.ops = append(b.tickets, t), b.ops+len(t.effects)
}

// telling reports whether a refusal will say which guard failed. Asking that costs
// etcd even if none does, so a wide commit does not ask at first.
func (b *bundle) telling() bool { return b.closed || len(b.tickets) == 1 && len(b.guards) <= 8 }

func (b *bundle) request() *pb.RequestOp {
	txn := &pb.TxnRequest{Compare: make([]*pb.Compare, len(b.guards)), Success: make([]*pb.RequestOp, 0, b.ops)}
	for i, g := range b.guards {
		txn.Compare[i] = g.effective().compare()
	}
	for _, t := range b.tickets {
		for _, op := range t.effects {
			txn.Success = append(txn.Success, op.request())
		}
	}
	if u := b.tickets[0].unit; b.telling() {
		txn.Failure = u.probes(u.probed(), 0)
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: txn}}
}
