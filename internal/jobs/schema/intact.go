package schema

import (
	"context"

	"github.com/tenure/tenure/internal/kv"
)

// A run is told when its child is deleted. But a full etcd takes only deletes, so there the child's deletion removes the
// key "intact" of the run's queue instead. Each run that began to wait before that key was last created then looks for its children.

// MarkReportLost is the write that stands in for a report to a parent, and has no put.
func (q Queue) MarkReportLost(p *Parent) kv.Write {
	return kv.Write{Verb: "report to run", Name: p.ID, Ops: []kv.Op{kv.Delete(q.Sibling(p.Queue).prefix + intactKey)}}
}

// ensureIntact is a guard that always holds, and creates the key if need be.
func (q Queue) ensureIntact() kv.Guard {
	guard := kv.Present(q.prefix + intactKey)
	guard.Seed = "1"
	return guard
}

// ReadIntactSince returns the revision since which no report has been lost, or zero.
func (q Queue) ReadIntactSince(ctx context.Context, reader *kv.Reader) (int64, error) {
	e, _, err := reader.Get(ctx, q.prefix+intactKey)
	return e.Created, err
}

// MayLackReport reports whether the run must look for its children.
func (run *RunState) MayLackReport(intactSince int64) bool {
	return run.ChildrenSeen != 0 && (intactSince == 0 || run.ChildrenSeen < intactSince)
}

// ReportGone is the write that tells a run that a child is gone. It fails with [kv.ErrExists] if the child has left a report.
func (q Queue) ReportGone(id string, child *Child) kv.Write {
	parent := Parent{Queue: q.Name, ID: id, Mailbox: child.Mailbox}
	w := parent.notify(q.root, deleted)
	w.Guards = []kv.Guard{kv.Absent(q.mailboxKey(id, child.Mailbox))}
	return w
}
