package kv

import "math"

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

	tickets  []*ticket
	width    int // of the widest unit
	written  spans
	compared spans
}

func newBatch(cfg Config, onlyDeletes bool) *batch {
	return &batch{maxOps: cfg.MaxTxnOps, room: cfg.MaxRequestBytes - laneBytes, company: math.MaxInt, onlyDeletes: onlyDeletes}
}

// fits applies etcd's rule that the widths along a path of nested transactions
// add up: the lane's put and the units outside, the widest unit inside.
func (b *batch) fits(width int) bool {
	return len(b.tickets)+laneWidth+max(b.width, width) <= b.maxOps
}

func (b *batch) full() bool { return len(b.tickets) >= b.company || !b.fits(0) }

func (b *batch) admit(t *ticket) bool {
	u := t.unit
	if len(b.tickets) >= t.company || !b.fits(u.width) || u.size > b.room ||
		b.onlyDeletes && !t.onlyDeletes() || b.collides(t) {
		return false
	}
	for _, op := range t.effects {
		b.written.add(op.span())
	}
	for i := range u.guards {
		b.compared.add(u.guards[i].Span)
	}
	b.tickets = append(b.tickets, t)
	b.width, b.room, b.company = max(b.width, u.width), b.room-u.size, min(b.company, t.company)
	return true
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
