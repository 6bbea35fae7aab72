package kv

import (
	"math"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// maxRequestOps bounds a request, since etcd applies nothing else meanwhile.
const maxRequestOps = 1024

// A request is the commits that go to etcd in one call.
//
// etcd evaluates every compare of a request before it applies any operation. So
// two commits may share one only if neither writes what the other writes or
// compares; each then has the result that it would have had alone.
type request struct {
	maxOps      int
	bytesLeft   int // in bytes
	maxCommits  int
	onlyDeletes bool
	unbundled   bool // each commit goes alone

	commits  []*pendingCommit
	bundles  []*bundle
	width    int // of the widest bundle
	ops      int
	written  spans
	compared spans
}

// reset makes r empty.
func (r *request) reset(cfg Config) {
	*r = request{
		maxOps:     cfg.MaxTxnOps,
		bytesLeft:  cfg.MaxRequestBytes - laneBytes,
		maxCommits: math.MaxInt,
		written:    r.written.emptied(),
		compared:   r.compared.emptied(),
	}
}

// fits applies etcd's rule that the widths along a path of nested transactions
// add up: the lane's put and the bundles outside, the widest bundle inside.
func (r *request) fits(bundles, width int) bool { return 1+bundles+max(r.width, width) <= r.maxOps }

func (r *request) full() bool { return len(r.commits) >= r.maxCommits || r.ops >= maxRequestOps }

func (r *request) tryAdd(p *pendingCommit) bool {
	tx := p.txn
	into, width := r.findBundle(p)
	if into == nil || len(r.commits) >= p.maxCommits || tx.size > r.bytesLeft || r.onlyDeletes && !p.onlyDeletes() || r.collides(p) {
		return false
	}
	for _, op := range p.ops {
		r.written.add(op.span())
	}
	for i := range tx.guards {
		r.compared.add(tx.guards[i].Span)
	}
	if into.commits == nil {
		r.bundles = append(r.bundles, into)
	}
	into.add(p)
	r.commits = append(r.commits, p)
	r.ops += len(p.ops)
	r.width = max(r.width, width)
	r.bytesLeft -= tx.size
	r.maxCommits = min(r.maxCommits, p.maxCommits)
	return true
}

// findBundle returns the last bundle or a new one, and its width with p; or nil.
func (r *request) findBundle(p *pendingCommit) (*bundle, int) {
	alone := p.alone || r.unbundled
	n := len(r.bundles)
	if n > 0 && !alone && !r.bundles[n-1].closed {
		if width := r.bundles[n-1].widthWith(p); width <= maxBundleWidth && r.fits(n, width) {
			return r.bundles[n-1], width
		}
	}
	if !r.fits(n+1, p.txn.width) {
		return nil, 0
	}
	return &bundle{closed: alone}, p.txn.width
}

func (r *request) collides(p *pendingCommit) bool {
	for _, op := range p.ops {
		if r.written.overlaps(op.span()) || r.compared.overlaps(op.span()) {
			return true
		}
	}
	for i := range p.txn.guards {
		if r.written.overlaps(p.txn.guards[i].Span) {
			return true
		}
	}
	return false
}

func (r *request) bundleOps() []*pb.RequestOp {
	ops := make([]*pb.RequestOp, len(r.bundles), len(r.bundles)+1)
	for i, bundle := range r.bundles {
		ops[i] = bundle.op()
	}
	return ops
}

func (r *request) fail(err error) {
	for _, p := range r.commits {
		p.done <- result{err: err}
	}
}
