package scheduler

import (
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// maxInline is the largest body that goes in a job's record.
const maxInline = 256

// create is the write that stores a new job, if the given guard on its queue
// holds.
func (k keys) create(j dispatch.Job, body []byte, queue kv.Guard) kv.Write {
	ops := k.store(j, body)
	ops[0].Ordered = true
	return kv.Write{
		Verb: "enqueue " + kv.Escape(j.Kind) + " job", Name: j.ID,
		// An id that is taken is reported ahead of a queue that is full.
		Guards: []kv.Guard{kv.Absent(ops[0].Key), queue},
		Ops:    ops,
	}
}

// replace is the write that stores a job over one that is still at j's revision.
func (k keys) replace(j dispatch.Job, body []byte) kv.Write {
	ops := k.store(j, body)
	if len(ops) == 1 {
		ops = append(ops, kv.Delete(k.part(j.ID, bodyPart)))
	}
	ops = append(ops, kv.Delete(k.part(j.ID, errorsPart))) // of a run before a manual retry
	return kv.Write{Verb: "store", Name: j.ID, Guards: []kv.Guard{kv.Modified(ops[0].Key, j.Revision)}, Ops: ops}
}

// store puts a job's record, and then its body if that has a key of its own. etcd's
// cost goes by keys far more than by bytes, so a small body goes in the record. That
// of a job which must wait does not, since the leader keeps records in memory.
func (k keys) store(j dispatch.Job, body []byte) []kv.Op {
	if len(body) <= maxInline && j.At <= j.Enqueued {
		j.Body = body
	}
	record := kv.Op{Key: k.job(j.ID), Value: j.Encode(), Traced: true}
	if j.Body != nil {
		return []kv.Op{record}
	}
	return []kv.Op{record, {Key: k.part(j.ID, bodyPart), Value: body}}
}

// save is the write that stores j's record, if that is still at j's revision.
func (k keys) save(verb string, j *dispatch.Job, also ...kv.Op) kv.Write {
	key := k.job(j.ID)
	return kv.Write{
		Verb: verb, Name: j.ID,
		Guards: []kv.Guard{kv.Modified(key, j.Revision)},
		Ops:    append(also, kv.Op{Key: key, Value: j.Encode()}),
	}
}

// remove is the write that deletes a job, if it is still at j's revision.
func (k keys) remove(j dispatch.Job) kv.Write {
	key := k.job(j.ID)
	return kv.Write{
		Verb: "delete job", Name: j.ID,
		Guards: []kv.Guard{kv.Modified(key, j.Revision)},
		Ops:    []kv.Op{kv.Delete(key), kv.DeleteSpan(k.partsOf(j.ID))},
	}
}

// state is the operations that store a job's new state, with any errors that it has gained.
func (k keys) state(j *storedJob) []kv.Op {
	j.Size = 0
	if j.State.Final() {
		j.Size = j.size()
	}
	ops := []kv.Op{{Key: k.job(j.ID), Value: j.Encode()}}
	if j.newErrors != nil {
		ops = append(ops, kv.Op{Key: k.part(j.ID, errorsPart), Value: j.newErrors})
	}
	return ops
}

// saveState is [keys.save] for a job that was read in full.
func (k keys) saveState(verb string, j *storedJob) kv.Write {
	return kv.Write{Verb: verb, Name: j.ID, Guards: []kv.Guard{kv.Modified(k.job(j.ID), j.Revision)}, Ops: k.state(j)}
}
