package schema

import (
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// DeleteJob is the write that deletes a job with all its parts, and frees its id.
func (q Queue) DeleteJob(j *Job) kv.Write {
	w := q.unchanged("delete job", j)
	w.Ops = []kv.Op{kv.Delete(q.jobKey(j.ID)), kv.DeleteSpan(q.partsSpan(j.ID))}
	if j.Run != nil {
		w.Ops = append(w.Ops, kv.Delete(q.startKey(j.ID)))
	}
	w.Ops = q.releaseClaim(w.Ops, &j.Record)
	return w
}

// JobUnchanged is a guard that holds while a job is as it was read.
func (q Queue) JobUnchanged(j *Job) kv.Write { return q.unchanged("guard on job", j) }

// Puts says whether a deletion may put keys, which a full etcd refuses.
type Puts bool

// The two ways.
const (
	WithPuts    Puts = true
	WithoutPuts Puts = false
)

// ReportDeletion returns the write, if one is needed, that tells a parent that its child is deleted.
// Commit it with [Queue.DeleteJob].
func (q Queue) ReportDeletion(j *Job, puts Puts) []kv.Write {
	if j.Parent == nil || j.IsOver() {
		return nil
	}
	return []kv.Write{q.reportDeletion(j.Parent, puts)}
}

// RemoveBatch is [Queue.DeleteBatch], and tells the batch's parent if that still waits.
func (q Queue) RemoveBatch(b *Batch, puts Puts) []kv.Write {
	if b.Parent == nil || b.State.Ended() {
		return []kv.Write{q.DeleteBatch(b)}
	}
	return []kv.Write{q.DeleteBatch(b), q.reportDeletion(b.Parent, puts)}
}

func (q Queue) reportDeletion(p *Parent, puts Puts) kv.Write {
	if puts == WithoutPuts {
		return q.MarkReportLost(p)
	}
	return p.notify(q.root, deleted)
}

// CountDeleted is the write that has a batch count members which it awaits, as they are deleted.
func (q Queue) CountDeleted(b Batch, members Outcomes) kv.Write {
	b.Counted = b.Counted.Plus(members)
	return q.putBatch(&b)
}

var deleted = ChildReport{State: Cancelled, Error: "it was deleted", Unsettled: true}

// WithoutParts is the record once [Queue.Trim] has applied.
func (r Record) WithoutParts() Record {
	r.Size = 0
	r.Trimmed = true
	return r
}

// Trim is the write that deletes a finished job's parts. Its record stays, to keep its id taken.
func (q Queue) Trim(j Job) kv.Write {
	j.Record = j.WithoutParts()
	w := q.putRecord("trim job", &j)
	w.Ops = append(w.Ops, kv.DeleteSpan(kv.Span{Key: q.partKey(j.ID, ""), End: q.partKey(j.ID, lastingParts)}))
	return w
}

// BeginDelete is the first step of deleting a queue whose gate was read as g. It closes the gate
// for good, pauses the queue and deletes its schedules.
func (q Queue) BeginDelete(g gate.Gate) kv.Write {
	w := g.Set(gate.Deleting)
	w.Ops = append(w.Ops, kv.Encode(q.configKey(), Limits{Paused: true}, nil), kv.DeleteSpan(kv.Prefix(q.prefix+schedulesDir)))
	return w
}

// DeleteSchedules is all of [Queue.BeginDelete] that a full etcd takes. It takes no job either.
func (q Queue) DeleteSchedules(g gate.Gate) kv.Write {
	w := q.SameIncarnation(g)
	w.Ops = []kv.Op{kv.DeleteSpan(kv.Prefix(q.prefix + schedulesDir))}
	return w
}

// SameIncarnation is a guard for the steps in between. If another caller has finished the
// delete, the name may be in use again.
func (q Queue) SameIncarnation(g gate.Gate) kv.Write {
	return kv.Write{Verb: "guard on queue", Name: q.Name, Guards: []kv.Guard{g.Same()}}
}

// FinishDelete is the last step. It fails with [kv.ErrConflict] while the queue has a job.
func (q Queue) FinishDelete(g gate.Gate) kv.Write {
	return g.Remove(q.JobsSpan(), q.Span(), kv.Prefix(q.parts), kv.Prefix(q.claims), kv.Prefix(q.batchParts()))
}
