package schema

import (
	"context"
	"encoding/json"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Note tells a worker of a change to its jobs, so that it need not watch the queue. It is
// written in the same commit as that change, and so has the same revision.
type Note struct {
	Start  []AssignedJob `json:"start,omitempty"`
	Sent   stamp.Time    `json:"sent,omitempty"`   // by the leader's wall clock
	Calm   bool          `json:"calm,omitempty"`   // no other job was left waiting for a worker
	Cancel string        `json:"cancel,omitempty"` // the id of a job that was cancelled
	Token  int64         `json:"token,omitempty"`  // of the attempt that was cancelled
	Held   []HeldJob     `json:"held,omitempty"`   // see [Queue.Remind]
}

// DecodeNote reads a note's key.
func DecodeNote(e kv.Entry) (Note, error) {
	note, _, err := kv.Decode[Note](e)
	return note, err
}

// An AssignedJob is a job that a worker is to start.
type AssignedJob struct {
	ID string `json:"id"`
	// Record is a copy of the job's record, if that is the whole job: it holds the body, and no
	// earlier attempt has left a part.
	Record json.RawMessage `json:"record,omitempty"`
	// Start, if it is set, is the time that a rate limit has given to the job. The worker waits for it.
	Start stamp.Time `json:"start,omitempty"`
}

// DecodeInto reads the copy of the record, which was assigned at the given revision.
func (a AssignedJob) DecodeInto(j *FullJob, revision int64) {
	record := kv.Entry{Key: a.ID, Value: a.Record, Created: revision, Modified: revision}
	_ = j.decode(a.ID, record, nil) // the leader has just encoded it
}

// A HeldJob is a job whose record names the worker.
type HeldJob struct {
	ID        string `json:"id"`
	Revision  int64  `json:"revision"`
	Cancelled bool   `json:"cancelled,omitempty"`
}

// lastCancelKey, under a worker's key, is written with each of its cancel notes.
const lastCancelKey = "cancelled"

// put stores the note under a worker's key, on its lease. The commit must have a guard on that
// key, because a put on a lease that is gone fails a whole request.
func (n Note) put(workerKey string, lease clientv3.LeaseID) []kv.Op {
	size := 0
	for _, job := range n.Start {
		size += len(job.ID) + len(job.Record) + len(`{"id":"","record":},`)
	}
	ops := []kv.Op{{Key: workerKey + kv.Nonce(), Value: lossless.EncodeFlat(&n, nil, size+40), Lease: lease}}
	if n.Cancel != "" {
		ops = append(ops, kv.Op{Key: workerKey + lastCancelKey, Lease: lease})
	}
	return ops
}

// Remind is the write that tells a worker which jobs name it.
//
// A worker knows its jobs only from notes. After etcd is restored from a snapshot, a record can
// name a live worker that finished the job long ago, and nobody would touch that job again. A
// restore always begins a new term, so each term starts with these reminders.
func (q Queue) Remind(worker Worker, jobs []*Job, sent stamp.Time) kv.Write {
	note := Note{Sent: sent}
	for _, j := range jobs {
		note.Held = append(note.Held, HeldJob{ID: j.ID, Revision: j.Revision, Cancelled: j.State != Running})
	}
	key := q.workerKey(worker.ID)
	return kv.Write{
		Verb:   "remind worker",
		Name:   worker.ID,
		Guards: []kv.Guard{kv.Present(key)},
		Ops:    note.put(key, worker.Lease),
	}
}

// IsNote reports whether a key in the session's span is a note.
func (s *Session) IsNote(key string) bool { return key != s.key && key != s.key+lastCancelKey }

// ReadLastCancel returns the revision at which one of the session's jobs was last cancelled, or
// zero. While the session's key exists, only a cancel can take a job from it. So this one read
// confirms every assignment after that revision. It fails with [ErrSessionGone].
func (s *Session) ReadLastCancel(ctx context.Context, reader *kv.Reader) (int64, error) {
	found, _, err := reader.GetAll(ctx, s.key, s.key+lastCancelKey)
	if err != nil {
		return 0, err
	}
	if !found[0].Exists() {
		return 0, ErrSessionGone
	}
	return found[1].Modified, nil
}

// DeleteNotes is the write that deletes notes which have been acted on.
func DeleteNotes(keys []string) kv.Write {
	w := kv.Write{Verb: "delete notes"}
	for _, key := range keys {
		w.Ops = append(w.Ops, kv.Delete(key))
	}
	return w
}
