package kv

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/check"
)

// What a request spends around its units: the lane's put and one unit's slot,
// and the lane's keys and etcd's own header.
const (
	laneWidth = 2
	laneBytes = 8 << 10
)

// A unit is one commit. When it is sent alone, the branch taken on failure reads
// the guarded keys, which shows which guard it was.
type unit struct {
	writes []Write
	trace  string
	guards []unitGuard // distinct, fences first
	ops    []Op
	seeds  int
	width  int // as etcd counts it against max-txn-ops
	size   int
}

type unitGuard struct {
	*Guard
	write   int
	seeding bool // the key was absent, so the unit now creates it
}

func (g unitGuard) effective() condition {
	if g.seeding {
		return Absent(g.Key).condition
	}
	return g.condition
}

// A breach is a guard that did not hold.
type breach struct {
	guard int
	found Entry
}

// touched is the keys of a unit, while it is being made.
type touched struct{ guards, puts, deletes spans }

func (db *DB) newUnit(writes []Write, trace string) (*unit, error) {
	guards, ops := 0, 0
	for _, w := range writes {
		guards, ops = guards+len(w.Guards), ops+len(w.Ops)
	}
	u := &unit{writes: writes, trace: trace, guards: make([]unitGuard, 0, min(guards, stockTxnOps)), ops: make([]Op, 0, min(ops, stockTxnOps))}
	limit := db.cfg.MaxTxnOps - laneWidth
	var seen touched
	for i, w := range writes {
		err := u.add(i, db.localize(w), &seen)
		if err == nil && u.width > limit {
			err = fmt.Errorf("the commit is %w: it needs more than %d guards or operations", check.ErrTooLarge, limit)
		}
		if err == nil {
			err = check.Size("the commit", u.size, db.cfg.MaxRequestBytes-laneBytes)
		}
		if err != nil {
			return nil, &Refusal{Index: i, Write: w.String(), Err: err}
		}
	}
	slices.SortStableFunc(u.guards, func(a, b unitGuard) int {
		switch {
		case a.fence == b.fence:
			return 0
		case a.fence:
			return -1
		}
		return 1
	})
	return u, nil
}

func (u *unit) add(i int, w Write, seen *touched) error {
	if w.Err != nil {
		return w.Err
	}
	if w.Verb == "" {
		return check.Refuse("it guards and writes nothing")
	}
	for n := range w.Guards {
		g := &w.Guards[n]
		if err := g.validate(); err != nil {
			return err
		}
		if !seen.guards.add(g.Span) || !u.has(g) {
			if u.guards = append(u.guards, unitGuard{Guard: g, write: i}); g.Seed != "" {
				u.seeds++
			}
		}
	}
	for _, op := range w.Ops {
		if seen.puts.overlaps(op.span()) || !op.remove && seen.deletes.overlaps(op.span()) {
			return check.Invalid(fmt.Errorf("the commit already writes key %q", op.Key))
		}
		if op.remove {
			seen.deletes.add(op.span())
		} else {
			seen.puts.add(op.span())
		}
		stamped := op.stamped(i, u.trace)
		u.ops, u.size = append(u.ops, stamped), u.size+len(stamped.Value)-len(op.Value)
	}
	u.width = max(len(u.guards), len(u.ops)+u.seeds)
	u.size += w.size()
	return nil
}

func (u *unit) has(g *Guard) bool {
	for i := range u.guards {
		if have := &u.guards[i]; have.Key == g.Key && have.condition == g.condition && have.fence == g.fence {
			return true
		}
	}
	return false
}

// effects is the unit's operations, with the seeds that it now plants.
func (u *unit) effects() []Op {
	ops := slices.Clip(u.ops)
	for _, g := range u.guards {
		if g.seeding && !slices.ContainsFunc(ops, func(op Op) bool { return op.Key == g.Key }) {
			ops = append(ops, Op{Key: g.Key, Value: []byte(g.Seed)})
		}
	}
	return ops
}

// probed is how many guards the failure branch reads. The last needs no read if
// its error is fixed: when the others held, it is the one.
func (u *unit) probed() int {
	n := len(u.guards)
	if n > 0 && u.guards[n-1].Explain == nil && u.guards[n-1].Seed == "" {
		n--
	}
	return n
}

func (u *unit) probes(n int, revision int64) []*pb.RequestOp {
	probes := make([]*pb.RequestOp, n)
	for i := range probes {
		probes[i] = u.guards[i].effective().probe(revision)
	}
	return probes
}

// breaches judges the first guards by the replies to their probes.
func (u *unit) breaches(probed []*pb.ResponseOp) []breach {
	var found []breach
	for i, reply := range probed {
		if entry := firstEntry(reply); !u.guards[i].effective().holds(entry) {
			found = append(found, breach{i, entry})
		}
	}
	return found
}

// verdict reads the reply to a unit that was sent alone, and refused.
func (u *unit) verdict(reply *pb.TxnResponse) []breach {
	if found := u.breaches(reply.GetResponses()); found != nil {
		return found
	}
	return []breach{{guard: len(u.guards) - 1}}
}

// refusal explains the breaches. It returns nil if they only show that a seeded
// key has come or gone; the unit is then adjusted, and must be sent again.
func (u *unit) refusal(breaches []breach, revision int64) *Refusal {
	if i := slices.IndexFunc(breaches, func(b breach) bool { return u.guards[b.guard].origin }); i >= 0 {
		breaches = breaches[i : i+1]
	}
	var refusal *Refusal
	for _, b := range breaches {
		g := &u.guards[b.guard]
		if g.Seed != "" && g.seeding == b.found.Exists() {
			g.seeding = !g.seeding
			continue
		}
		if g.broken != nil {
			g.broken()
		}
		err := g.failure(b.found)
		if refusal == nil {
			refusal = &Refusal{Index: g.write, Write: u.writes[g.write].String(), Err: err, Revision: revision}
		}
		if errors.Is(err, ErrExists) {
			refusal.Existing = append(refusal.Existing, g.write)
		}
	}
	return refusal
}
