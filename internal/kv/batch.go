package kv

import (
	"math"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// requestOps bounds a request, since etcd applies nothing else meanwhile.
const requestOps = 1024

// A batch gathers the commits that share one request.
//
// etcd evaluates every compare of a request before it applies any operation. So
// two commits may share one only if neither writes what the other writes or
// compares; each then has the result that it would have had alone.
type batch struct {
	maxOps      int
	room        int // in bytes
	company     int
	onlyDeletes bool
	unbundled   bool // each commit goes alone

	tickets  []*ticket
	bundles  []*bundle
	width    int // of the widest bundle
	ops      int
	written  spans
	compared spans
}

// reset makes b empty.
func (b *batch) reset(cfg Config) {
	*b = batch{
		maxOps: cfg.MaxTxnOps, room: cfg.MaxRequestBytes - laneBytes, company: math.MaxInt,
		written: b.written.emptied(), compared: b.compared.emptied(),
	}
}

// fits applies etcd's rule that the widths along a path of nested transactions
// add up: the lane's put and the bundles outside, the widest bundle inside.
func (b *batch) fits(bundles, width int) bool { return 1+bundles+max(b.width, width) <= b.maxOps }

func (b *batch) full() bool { return len(b.tickets) >= b.company || b.ops >= requestOps }

func (b *batch) admit(t *ticket) bool {
	u := t.unit
	into, width := b.place(t)
	if into == nil || len(b.tickets) >= t.company || u.size > b.room || b.onlyDeletes && !t.onlyDeletes() || b.collides(t) {
		return false
	}
	for _, op := range t.effects {
		b.written.add(op.span())
	}
	for i := range u.guards {
		b.compared.add(u.guards[i].Span)
	}
	if into.tickets == nil {
		b.bundles = append(b.bundles, into)
	}
	into.add(t)
	b.tickets, b.ops = append(b.tickets, t), b.ops+len(t.effects)
	b.width, b.room, b.company = max(b.width, width), b.room-u.size, min(b.company, t.company)
	return true
}

// place returns the last bundle or a new one, and its width with t; or nil.
func (b *batch) place(t *ticket) (*bundle, int) {
	alone, n := t.alone || b.unbundled, len(b.bundles)
	if n > 0 && !alone && !b.bundles[n-1].closed {
		if width := b.bundles[n-1].widthWith(t); width <= bundleWidth && b.fits(n, width) {
			return b.bundles[n-1], width
		}
	}
	if !b.fits(n+1, t.unit.width) {
		return nil, 0
	}
	return &bundle{closed: alone}, t.unit.width
}

func (b *batch) collides(t *ticket) bool {
	for _, op := range t.effects {
		if b.written.overlaps(op.span()) || b.compared.overlaps(op.span()) {
			return true
		}
	}
	for i := range t.unit.guards {
		if b.written.overlaps(t.unit.guards[i].Span) {
			return true
		}
	}
	return false
}

func (b *batch) requests() []*pb.RequestOp {
	ops := make([]*pb.RequestOp, len(b.bundles), len(b.bundles)+1)
	for i, bundle := range b.bundles {
		ops[i] = bundle.request()
	}
	return ops
}

func (b *batch) fail(err error) {
	for _, t := range b.tickets {
		t.done <- result{err: err}
	}
}
