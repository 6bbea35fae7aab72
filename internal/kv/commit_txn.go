package kv

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/base/check"
)

// What a request spends around its commits: the lane's put and one txn's slot,
// and the lane's keys and etcd's own header.
const (
	laneWidth = 2
	laneBytes = 8 << 10
)

// A txn is the guards and operations of one commit. When it is sent alone, the branch taken on failure reads
// the guarded keys, which shows which guard it was.
type txn struct {
	writes []Write
	trace  string
	guards []txnGuard // distinct, fences first
	ops    []Op
	seeds  int
	width  int // as etcd counts it against max-txn-ops
	size   int
}

type txnGuard struct {
	*Guard
	write   int
	seeding bool // the key was absent, so the txn now creates it
}

func (g txnGuard) effective() condition {
	if g.seeding {
		return Absent(g.Key).condition
	}
	return g.condition
}

// A failedGuard is a guard that did not hold.
type failedGuard struct {
	guard int
	found Entry
}

// touched is the keys of a txn, while it is being made.
type touched struct {
	guards, puts, deletes spans
	waived                []string
}

// spareTouched saves each commit from growing three sets.
var spareTouched = sync.Pool{New: func() any { return &touched{} }}

func (t *touched) recycle() {
	*t = touched{guards: t.guards.emptied(), puts: t.puts.emptied(), deletes: t.deletes.emptied()}
	spareTouched.Put(t)
}

func (c *Committer) newTxn(writes []Write, trace string) (*txn, error) {
	guards := 0
	ops := 0
	for _, w := range writes {
		guards += w.guards()
		ops += len(w.Ops)
	}
	tx := &txn{
		writes: writes,
		trace:  trace,
		guards: make([]txnGuard, 0, min(guards, stockTxnOps)),
		ops:    make([]Op, 0, min(ops, stockTxnOps)),
	}
	limit := c.cfg.MaxTxnOps - laneWidth
	seen := spareTouched.Get().(*touched)
	defer seen.recycle()
	for i := range writes {
		if key := writes[i].Waives; key != "" && !slices.Contains(seen.waived, key) {
			seen.waived = append(seen.waived, key)
		}
	}
	for i, w := range writes {
		err := tx.add(i, c.localize(w), seen)
		if err == nil && tx.width > limit {
			err = fmt.Errorf("the commit is %w: it needs more than %d guards or operations", check.ErrTooLarge, limit)
		}
		if err == nil {
			err = check.Size("the commit", tx.size, c.cfg.MaxRequestBytes-laneBytes)
		}
		if err != nil {
			return nil, &Refusal{Index: i, Write: w.String(), Err: err}
		}
	}
	slices.SortStableFunc(tx.guards, func(a, b txnGuard) int {
		switch {
		case a.fence == b.fence:
			return 0
		case a.fence:
			return -1
		}
		return 1
	})
	return tx, nil
}

func (tx *txn) add(i int, w Write, seen *touched) error {
	if w.Err != nil {
		return w.Err
	}
	if w.Verb == "" {
		return check.Refuse("it guards and writes nothing")
	}
	for n := range w.guards() {
		g := w.guard(n)
		if err := g.validate(); err != nil {
			return err
		}
		if g.waivable && slices.Contains(seen.waived, g.Key) {
			continue
		}
		if !seen.guards.add(g.Span) || g.rebuild != nil || !tx.has(g) {
			tx.guards = append(tx.guards, txnGuard{Guard: g, write: i})
			if g.Seed != "" {
				tx.seeds++
			}
		}
	}
	for _, op := range w.Ops {
		if op.Repeatable && seen.puts.overlaps(op.span()) {
			continue
		}
		if seen.puts.overlaps(op.span()) || !op.remove && seen.deletes.overlaps(op.span()) {
			return check.Invalid(fmt.Errorf("the commit already writes key %q", op.Key))
		}
		if op.remove {
			seen.deletes.add(op.span())
		} else {
			seen.puts.add(op.span())
		}
		stamped := op.stamped(i, tx.trace)
		tx.ops = append(tx.ops, stamped)
		tx.size += len(stamped.Value) - len(op.Value)
	}
	tx.width = max(len(tx.guards), len(tx.ops)+tx.seeds)
	tx.size += w.size()
	return nil
}

func (tx *txn) has(g *Guard) bool {
	for i := range tx.guards {
		if have := &tx.guards[i]; have.Key == g.Key && have.condition == g.condition && have.fence == g.fence {
			return true
		}
	}
	return false
}

// opsWithSeeds is the txn's operations, with the seeds that it now plants.
func (tx *txn) opsWithSeeds() []Op {
	ops := slices.Clip(tx.ops)
	for _, g := range tx.guards {
		if g.seeding && !slices.ContainsFunc(ops, func(op Op) bool { return op.Key == g.Key }) {
			ops = append(ops, Op{Key: g.Key, Value: []byte(g.Seed)})
		}
	}
	return ops
}

// guardsToProbe is how many guards the failure branch reads. The last needs no read if
// its error is fixed: when the others held, it is the one.
func (tx *txn) guardsToProbe() int {
	n := len(tx.guards)
	if n > 0 && tx.guards[n-1].Explain == nil && tx.guards[n-1].Seed == "" && tx.guards[n-1].rebuild == nil {
		n--
	}
	return n
}

func (tx *txn) probes(n int, revision int64) []*pb.RequestOp {
	probes := make([]*pb.RequestOp, n)
	for i := range probes {
		probes[i] = tx.guards[i].effective().probe(revision)
	}
	return probes
}

// failedGuards judges the first guards by the replies to their probes.
func (tx *txn) failedGuards(probed []*pb.ResponseOp) []failedGuard {
	var found []failedGuard
	for i, reply := range probed {
		if entry := firstEntry(reply); !tx.guards[i].effective().holds(entry) {
			found = append(found, failedGuard{guard: i, found: entry})
		}
	}
	return found
}

// explainRefusal reads the reply to a txn that was sent alone, and refused.
func (tx *txn) explainRefusal(reply *pb.TxnResponse) []failedGuard {
	if found := tx.failedGuards(reply.GetResponses()); found != nil {
		return found
	}
	return []failedGuard{{guard: len(tx.guards) - 1}}
}

// refusal explains the failed guards. It returns nil if they only show that a seeded
// key has come or gone; the txn is then adjusted, and must be sent again.
func (tx *txn) refusal(failed []failedGuard, revision int64) *Refusal {
	if i := slices.IndexFunc(failed, func(b failedGuard) bool { return tx.guards[b.guard].origin }); i >= 0 {
		failed = failed[i : i+1]
	}
	var refusal *Refusal
	for _, b := range failed {
		g := &tx.guards[b.guard]
		if g.Seed != "" && g.seeding == b.found.Exists() {
			g.seeding = !g.seeding
			continue
		}
		if g.broken != nil {
			g.broken()
		}
		err := g.failure(b.found)
		if refusal == nil {
			refusal = &Refusal{Index: g.write, Write: tx.writes[g.write].String(), Err: err, Revision: revision}
		}
		if errors.Is(err, ErrExists) {
			refusal.Existing = append(refusal.Existing, g.write)
		}
	}
	return refusal
}
