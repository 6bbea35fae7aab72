package kv

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// maxBundleWidth leaves a request room for many bundles.
const maxBundleWidth = 104

// A bundle is commits that go as one nested transaction, under all their guards.
// That costs etcd half as much as a transaction for each, and a fence that they
// share is compared once. If a guard fails none of them applies, and each is sent
// again alone to learn its own result.
type bundle struct {
	commits []*pendingCommit
	guards  []*txnGuard // distinct
	ops     int
	closed  bool // it takes no more
}

// widthWith is an upper bound.
func (b *bundle) widthWith(p *pendingCommit) int {
	return max(len(b.guards)+len(p.txn.guards), b.ops+len(p.ops))
}

func (b *bundle) add(p *pendingCommit) {
	// Guards that many commits share, such as a fence, are among the first.
	shared := b.guards[:min(len(b.guards), 8)]
	for i := range p.txn.guards {
		g := &p.txn.guards[i]
		if !slices.ContainsFunc(shared, func(have *txnGuard) bool { return have.Key == g.Key && have.effective() == g.effective() }) {
			b.guards = append(b.guards, g)
		}
	}
	b.commits = append(b.commits, p)
	b.ops += len(p.ops)
}

// reportsFailedGuard reports whether a refusal will say which guard failed.
// That takes extra reads, which cost etcd even if no guard fails. So a commit with many
// guards leaves them out of its first try.
func (b *bundle) reportsFailedGuard() bool {
	return b.closed || len(b.commits) == 1 && len(b.guards) <= 8
}

func (b *bundle) op() *pb.RequestOp {
	txn := &pb.TxnRequest{Compare: make([]*pb.Compare, len(b.guards)), Success: make([]*pb.RequestOp, 0, b.ops)}
	for i, g := range b.guards {
		txn.Compare[i] = g.effective().compare()
	}
	for _, p := range b.commits {
		for _, op := range p.ops {
			txn.Success = append(txn.Success, op.request())
		}
	}
	if tx := b.commits[0].txn; b.reportsFailedGuard() {
		txn.Failure = tx.probes(tx.guardsToProbe(), 0)
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: txn}}
}
