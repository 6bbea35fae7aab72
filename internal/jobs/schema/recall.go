package schema

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// RecallGrace is how long retention leaves alone a job that has come back from the archive, so that there is time to retry it.
const RecallGrace = time.Minute

// A Recall brings finished jobs and batches back from the archive, as they were. A retry then works on etcd alone, as ever.
//
// A row is out of date once someone else has recalled its job, or deleted it. So both write the queue's key "recalled", and a
// recall compares that key as it was before the row was read. No row can then run twice.
type Recall struct {
	queue Queue
	// Revision is that of the key. Set it after each commit that has [Recall.Guard].
	Revision int64
}

// BeginRecall must be called before anything else is read.
func (q Queue) BeginRecall(ctx context.Context, reader *kv.Reader) (*Recall, error) {
	e, _, err := reader.Get(ctx, q.prefix+recalledKey)
	return &Recall{queue: q, Revision: e.Revision()}, err
}

// Guard fails with [kv.ErrConflict] if the rows may be out of date.
func (r *Recall) Guard() kv.Write {
	w := r.queue.outdateRows()
	w.Guards = []kv.Guard{kv.Modified(w.Ops[0].Key, r.Revision), r.queue.Gate().Alive()}
	return w
}

func (q Queue) outdateRows() kv.Write {
	return kv.Write{Verb: "recall from the archive", Ops: []kv.Op{{Key: q.prefix + recalledKey, Repeatable: true}}}
}

// A Return is the writes that bring one job back.
type Return struct {
	// Parts has one for each of its other keys.
	Parts []kv.Write

	queue Queue
	job   Job
}

// Job prepares the return of a job. over is the revision of its trimmed record, or zero if etcd has none.
func (r *Recall) Job(a *Archived, over int64, now stamp.Time) Return {
	back := Return{queue: r.queue, job: a.Job}
	back.job.Born = a.Created
	back.job.Reopened = true
	back.job.Recalled = now
	back.job.Revision = over

	// Their revisions gave the signals their order, which their positions must now do.
	values := map[string][]byte{}
	for i, s := range a.Signals() {
		s.Position = int32(i)
		values[s.Key] = kv.Encode(s.Key, s, nil).Value
	}
	for _, e := range a.parts {
		if value, isSignal := values[e.Key]; isSignal {
			e.Value = value
		}
		back.Parts = append(back.Parts, kv.Write{Verb: "recall job", Name: a.ID, Ops: []kv.Op{{Key: e.Key, Value: e.Value}}})
	}
	return back
}

// Record is the write of the job's record. Commit it with the last of the parts.
func (r *Return) Record() kv.Write { return r.queue.putRecord("recall job", &r.job) }

// Placeholder is for a job whose parts need several commits. It stores the record as trimmed, so that no part is ever without its
// job. Commit it first, and then call [Return.Placed].
func (r *Return) Placeholder() kv.Write {
	trimmed := r.job
	trimmed.Record = trimmed.WithoutParts()
	return r.queue.putRecord("recall job", &trimmed)
}

// Placed takes in the revision of that commit, and returns the guard for those that follow.
func (r *Return) Placed(revision int64) kv.Write {
	r.job.Revision = revision
	return r.queue.JobUnchanged(&r.job)
}

// Batch is the write that brings back a batch, if its name is free.
func (r *Recall) Batch(row *history.Record) kv.Write {
	q := r.queue
	b, badRecord := q.BatchOfRow(row)
	parts, badParts := history.UnpackParts(q.batchPartKey(row.ID, ""), row.Parts)
	b.Born = b.Incarnation
	b.Revision = 0
	w := q.putBatch(&b)
	w.Err = errors.Join(badRecord, badParts)
	for _, e := range parts {
		w.Ops = append(w.Ops, kv.Op{Key: e.Key, Value: e.Value})
	}
	return w
}

// DeleteRow returns the writes that delete a job or a batch which is only in the archive. held is the revision of whatever has its
// id in etcd, or zero.
func (q Queue) DeleteRow(sort history.Sort, key history.Key, held int64) []kv.Write {
	deletion := history.Deletion{Sort: sort, Place: q.Name, ID: key.ID, Incarnation: key.Incarnation}
	w := deletion.Put(q.root)
	w.Guards = []kv.Guard{kv.Modified(q.jobKey(key.ID), held)}
	if sort == history.Batches {
		w.Guards[0] = kv.Modified(q.batchKey(key.ID), held)
	}
	return []kv.Write{w, q.outdateRows()}
}
