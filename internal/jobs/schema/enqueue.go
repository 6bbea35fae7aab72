package schema

import (
	"fmt"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// maxInlineBody is the largest body that goes in a job's record.
const maxInlineBody = 256

// Enqueue is the write that stores a new job, made by [Template.NewJob]. It fails with
// [kv.ErrExists] if the id is taken. admit is a guard on the queue's gate.
func (q Queue) Enqueue(j Job, body Body, admit kv.Guard) kv.Write {
	return q.create(j, body.encode(), admit)
}

func (q Queue) create(j Job, body []byte, admit kv.Guard) kv.Write {
	ops := q.putNewJob(j, body)
	ops[0].Ordered = true
	return kv.Write{
		Verb: "enqueue " + kv.Escape(j.Kind) + " job",
		Name: j.ID,
		// An id that is taken is reported ahead of a queue that is full.
		Guards: []kv.Guard{kv.Absent(ops[0].Key), admit},
		Ops:    ops,
	}
}

// Replace is the write that stores a new job in place of old, which must not have started. If
// old is nil, the id must be free. Either way a lost race fails with [kv.ErrConflict].
func (q Queue) Replace(old *Job, j Job, body Body) (kv.Write, error) {
	if old == nil {
		w := q.Enqueue(j, body, q.Gate().Admit())
		w.Guards[0].Err = kv.ErrConflict
		return w, nil
	}
	if old.State != Pending || old.Started != 0 {
		return kv.Write{}, fmt.Errorf("%w: it has started, or has an outcome", ErrState)
	}
	j.Position = old.Position
	w := q.unchanged("store", old)
	w.Ops = q.putNewJob(j, body.encode())
	if len(w.Ops) == 1 {
		w.Ops = append(w.Ops, kv.Delete(q.partKey(j.ID, bodyPart)))
	}
	w.Ops = append(w.Ops, kv.Delete(q.partKey(j.ID, errorsPart))) // of a run before a manual retry
	return w, nil
}

// putNewJob puts a job's record, and then its body if that has a key of its own.
//
// A key costs etcd far more than its bytes do, so a small body goes in the record. The body
// of a job that must wait does not, since the leader keeps every record in memory.
func (q Queue) putNewJob(j Job, body []byte) []kv.Op {
	if len(body) <= maxInlineBody && j.At <= j.Enqueued {
		j.Body = body
	}
	record := kv.Op{Key: q.jobKey(j.ID), Value: j.encode(), Traced: true}
	if j.Body != nil {
		return []kv.Op{record}
	}
	return []kv.Op{record, {Key: q.partKey(j.ID, bodyPart), Value: body}}
}

// RunNow is the write that makes a job due now. A job with an outcome starts a new run, with
// all its attempts and no progress.
func (q Queue) RunNow(j Job, now stamp.Time) (kv.Write, error) {
	if err := j.CheckIdle(); err != nil {
		return kv.Write{}, err
	}
	if j.Trimmed {
		return kv.Write{}, fmt.Errorf("%w: retention has deleted its arguments, and kept only its id", ErrState)
	}
	var clearLastRun []kv.Op
	if j.State.Final() {
		j.State = Pending
		j.Failures = 0
		j.Lost = 0
		j.Started = 0
		j.Finished = 0
		j.Size = 0
		clearLastRun = []kv.Op{kv.Delete(q.partKey(j.ID, progressPart)), kv.Delete(q.partKey(j.ID, resultPart))}
	}
	j.retryIn(0, now)
	w := q.putRecord("store", &j)
	w.Ops = append(clearLastRun, w.Ops...)
	return w, nil
}

// CheckIdle fails with [ErrState] while a worker has the job.
func (r *Record) CheckIdle() error {
	if r.Worker == "" {
		return nil
	}
	return fmt.Errorf("%w: worker %q still has it", ErrState, r.Worker)
}
