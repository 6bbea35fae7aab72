package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A State is where a job stands.
type State string

// The stored states.
const (
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// Final reports whether the state is an outcome.
func (s State) Final() bool { return s == Succeeded || s == Failed || s == Cancelled || s == Expired }

// DefaultMaxLost is how many attempts a job may lose with their worker.
const DefaultMaxLost = 10

// MinSize is the least [Record.Size] that is stored. Retention by count is enough for smaller jobs.
const MinSize = 1 << 10

// A Record is the whole truth about a job's state. It is rewritten twice for
// each attempt, so what the leader does not need lives in the job's body.
type Record struct {
	Kind     string `json:"kind"`
	State    State  `json:"state"`
	Worker   string `json:"worker,omitempty"`
	Key      string `json:"key,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	Tenant   string `json:"tenant,omitempty"`

	Labels label.Set `json:"labels,omitempty"`
	// Unique and Debounce name the job's claim, if it has one. Debounce is cleared when the job
	// is first assigned, or finishes.
	Unique   string `json:"unique,omitempty"`
	Debounce string `json:"debounce,omitempty"`

	Batch string `json:"batch,omitempty"`
	// BatchSince is set by a retry that has the job counted again, in the same batch or a later one: see [BatchRecord.Since].
	BatchSince int64     `json:"batch_since,omitempty"`
	Run        *RunState `json:"run,omitempty"` // nil unless the job is a workflow's run
	Parent     *Parent   `json:"parent,omitempty"`

	Enqueued stamp.Time `json:"enqueued"`
	At       stamp.Time `json:"at,omitempty"`        // none means at once, whatever the clocks say
	Retry    stamp.Time `json:"retry,omitempty"`     // replaces At after an attempt
	RetrySet stamp.Time `json:"retry_set,omitempty"` // when that was decided, by the same clock
	Started  stamp.Time `json:"started,omitempty"`
	Finished stamp.Time `json:"finished,omitempty"`
	Expires  stamp.Time `json:"expires,omitempty"` // no attempt starts from then on

	Position int32 `json:"pos,omitempty"`
	Priority int32 `json:"priority,omitempty"`
	KeyLimit int32 `json:"key_limit,omitempty"`
	Failures int32 `json:"failures,omitempty"`
	Lost     int32 `json:"lost,omitempty"`
	MaxLost  int32 `json:"max_lost,omitempty"`
	Named    bool  `json:"named,omitempty"` // its id was chosen, and deduplicates
	// Needs is what a worker must have to read its content, as far as that is known.
	Needs payload.Needs `json:"needs,omitempty"`
	// BackingOff says that a schedule's job waits for a retry, and that its handler did not choose the wait.
	BackingOff bool `json:"backing_off,omitempty"`

	// HandedOff says that the job waits for an outcome from outside: see handoff.go.
	HandedOff bool `json:"handed_off,omitempty"`

	// Reruns counts its assignments after the first, and LogBytes is about what their logs take: see log.go.
	Reruns   int32 `json:"reruns,omitempty"`
	LogBytes int32 `json:"log_bytes,omitempty"`

	// Size is the bytes of a finished job's other keys, if that is at least [MinSize].
	Size int32 `json:"size,omitempty"`
	// Trimmed says that retention has deleted those keys. The record only keeps the id taken.
	Trimmed bool `json:"trimmed,omitempty"`

	// These are for the archive: see archive.go. Bare says that a finished job has no other key.
	Bare bool `json:"bare,omitempty"`
	// Reopened says that the job has been finished before, so that the archive may have an earlier state of it.
	Reopened bool `json:"reopened,omitempty"`
	// Born is the incarnation of a job that has come back from the archive, and Recalled when that was, until it is retried.
	Born     int64      `json:"born,omitempty"`
	Recalled stamp.Time `json:"recalled,omitempty"`

	// The dispatcher only carries these.
	Trace string          `json:"trace,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"` // unless it has a key of its own
}

// Time is when the job finished or, if it has not, when it was enqueued.
func (r *Record) Time() stamp.Time { return cmp.Or(r.Finished, r.Enqueued) }

// Due is the time before which the job must not start, or none.
func (r Record) Due() stamp.Time { return cmp.Or(r.Retry, r.At) }

// AttemptNumber is that of the running attempt, or of the next. It counts from 1.
func (r *Record) AttemptNumber() int { return int(r.Failures+r.Lost) + 1 }

// ScheduledAt is when the job was first due.
func (r *Record) ScheduledAt() stamp.Time { return cmp.Or(r.At, r.Enqueued) }

// IsOver reports whether the job has an outcome, and no handler of it is still running.
func (r *Record) IsOver() bool { return r.State.Final() && r.Worker == "" }

// retryIn has the job wait before its next attempt.
func (r *Record) retryIn(wait time.Duration, now stamp.Time) {
	r.Retry = now.Add(wait)
	r.RetrySet = now
	r.BackingOff = false
}

// Ordered reports whether the job's key lets one run at a time, in the order of
// enqueuing.
func (r *Record) Ordered() bool { return r.Key != "" && r.KeyLimit <= 1 }

// HoldsKey reports whether the job has had its turn at an ordered key, and keeps that until its outcome.
func (r *Record) HoldsKey() bool { return r.Ordered() && r.Started != 0 && !r.State.Final() }

// A Phase is a job's state as users see it: a [State], with Pending split in three.
type Phase string

// The phases that are not also states.
const (
	Scheduled Phase = "scheduled"
	Ready     Phase = "ready"
	Waiting   Phase = "waiting"
	Corrupt   Phase = "corrupt"
)

// Phase is the job's phase at a given time. A record that did not decode has no state.
func (r *Record) Phase(now stamp.Time) Phase {
	switch {
	case r.State != Pending:
		return cmp.Or(Phase(r.State), Corrupt)
	case r.Due() > now && (r.IsParked() || r.HandedOff):
		return Waiting
	case r.Due() > now:
		return Scheduled
	}
	return Ready
}

// A Job is a record with its identity.
type Job struct {
	Record
	ID       string
	Created  int64 // a revision
	Revision int64
	Unknown  lossless.Unknown
	// Arrived is set only in a new job that has waited in an outbox, to when it is stored.
	Arrived stamp.Time
}

// Precedes is the order in which jobs were enqueued.
func (j *Job) Precedes(other *Job) bool {
	return cmp.Or(cmp.Compare(j.Created, other.Created), cmp.Compare(j.Position, other.Position), cmp.Compare(j.ID, other.ID)) < 0
}

// IsAheadInKey is the order of an ordered key. The job that has started keeps its turn, even if an older
// one is retried or comes due.
func (j *Job) IsAheadInKey(other *Job) bool {
	if j.HoldsKey() != other.HoldsKey() {
		return j.HoldsKey()
	}
	return j.Precedes(other)
}

// spareRecords are what the encoder is given. Given a job's own record, it would move the whole job to the heap.
var spareRecords = sync.Pool{New: func() any { return &Record{} }}

// encode returns the record as it is stored.
func (j *Job) encode() []byte {
	record := spareRecords.Get().(*Record)
	*record = j.Record
	data := lossless.EncodeFlat(record, j.Unknown, 160+len(j.Worker)+len(j.Trace)+len(j.Body))
	*record = Record{}
	spareRecords.Put(record)
	return data
}

// Decode reads a job's record into j. It fills in the job's identity even if the record is
// corrupt, which is enough to delete the job.
func (j *Job) Decode(id string, e kv.Entry) (err error) {
	j.ID = id
	j.Revision = e.Modified
	j.Unknown, err = kv.DecodeInto(e, &j.Record)
	j.Created = cmp.Or(j.Born, e.Created)
	if !e.Exists() {
		return kv.ErrNotFound
	}
	if err == nil && (j.Kind == "" || j.State == "") {
		j.Record = Record{}
		return kv.Corrupt(e.Key, errors.New("it has no kind or no state"))
	}
	return err
}

// ReadJob reads a job's record: see [Job.Decode].
func (q Queue) ReadJob(ctx context.Context, reader *kv.Reader, id string) (job Job, err error) {
	e, _, err := reader.Get(ctx, q.jobKey(id))
	if err != nil {
		return Job{}, err
	}
	err = job.Decode(id, e)
	return job, err
}

// WaitForOutcome is the wait that calls done when the job may have an outcome, or be gone or corrupt.
func (q Queue) WaitForOutcome(id string, done func() (bool, error)) kv.KeyWait {
	matters := func(e kv.Entry) bool {
		var j Job
		return j.Decode(id, e) != nil || j.State.Final()
	}
	return kv.KeyWait{Key: q.jobKey(id), Within: q.JobsSpan(), Matters: matters, Done: done}
}

// ScanJobs yields the records whose ids come after the given one. A corrupt record has the
// phase [Corrupt]. An error ends the scan.
func (q Queue) ScanJobs(ctx context.Context, reader *kv.Reader, after string) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for e, err := range reader.Scan(ctx, q.JobsSpan().After(q.jobKey(after))) {
			if err != nil {
				yield(Job{}, err)
				return
			}
			kind, id := q.ParseKey(e.Key)
			if kind != JobKey {
				continue
			}
			var job Job
			_ = job.Decode(id, e) // its phase shows the error
			if !yield(job, nil) {
				return
			}
		}
	}
}

// ReadJobs is [Queue.ScanJobs] for some ids, in their order. It leaves out those that no job has.
func (q Queue) ReadJobs(ctx context.Context, reader *kv.Reader, ids []string, after string) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for some := range slices.Chunk(ids, 128) {
			keys := make([]string, len(some))
			for i, id := range some {
				keys[i] = q.jobKey(id)
			}
			found, _, err := reader.GetAll(ctx, keys...)
			if err != nil {
				yield(Job{}, err)
				return
			}
			for i, e := range found {
				var job Job
				_ = job.Decode(some[i], e) // its phase shows the error
				if e.Exists() && job.ID > after && !yield(job, nil) {
					return
				}
			}
		}
	}
}

// unchanged is a write without operations, whose guard holds while the job's record is at
// the revision that was read.
func (q Queue) unchanged(verb string, j *Job) kv.Write {
	return kv.Write{Verb: verb, Name: j.ID, Guards: []kv.Guard{kv.Modified(q.jobKey(j.ID), j.Revision)}}
}

// putRecord is the write that stores j's record, if that is still at j's revision.
func (q Queue) putRecord(verb string, j *Job) kv.Write {
	w := q.unchanged(verb, j)
	w.Ops = []kv.Op{{Key: w.Guards[0].Key, Value: j.encode()}}
	return w
}
