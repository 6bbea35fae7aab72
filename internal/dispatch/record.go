package dispatch

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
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
)

// Final reports whether the state is an outcome.
func (s State) Final() bool { return s == Succeeded || s == Failed || s == Cancelled }

// DefaultMaxLost is how many attempts a job may lose with their worker.
const DefaultMaxLost = 10

// MinSize keeps the records of small jobs small. Retention by count is enough for those.
const MinSize = 1 << 10

// A Record is the whole truth about a job's state. It is rewritten twice for
// each attempt, so what the leader does not need lives in the job's body.
type Record struct {
	Kind     string `json:"kind"`
	State    State  `json:"state"`
	Worker   string `json:"worker,omitempty"`
	Key      string `json:"key,omitempty"`
	Schedule string `json:"schedule,omitempty"`

	Enqueued stamp.Time `json:"enqueued"`
	At       stamp.Time `json:"at,omitempty"`        // none means at once, whatever the clocks say
	Retry    stamp.Time `json:"retry,omitempty"`     // replaces At after an attempt
	RetrySet stamp.Time `json:"retry_set,omitempty"` // when that was decided, by the same clock
	Started  stamp.Time `json:"started,omitempty"`
	Finished stamp.Time `json:"finished,omitempty"`

	Position int32 `json:"pos,omitempty"`
	Priority int32 `json:"priority,omitempty"`
	KeyLimit int32 `json:"key_limit,omitempty"`
	Failures int32 `json:"failures,omitempty"`
	Lost     int32 `json:"lost,omitempty"`
	MaxLost  int32 `json:"max_lost,omitempty"`
	Named    bool  `json:"named,omitempty"` // its id was chosen, and deduplicates

	// Size is the bytes of a finished job's other keys, if that is at least [MinSize].
	Size int32 `json:"size,omitempty"`
	// Trimmed says that retention has deleted those keys. The record only keeps the id taken.
	Trimmed bool `json:"trimmed,omitempty"`

	// The dispatcher only carries these.
	Trace string          `json:"trace,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"` // unless it has a key of its own
}

// Due is the time before which the job must not start, or none.
func (r Record) Due() stamp.Time { return cmp.Or(r.Retry, r.At) }

// RetryIn has the job wait before its next attempt.
func (r *Record) RetryIn(wait time.Duration, now stamp.Time) {
	r.Retry, r.RetrySet = now.Add(wait), now
}

// Ordered reports whether the job's key lets one run at a time, in the order of
// enqueuing.
func (r *Record) Ordered() bool { return r.Key != "" && r.KeyLimit <= 1 }

// A Job is a record with its identity.
type Job struct {
	Record
	ID       string
	Created  int64 // a revision
	Revision int64
	Unknown  lossless.Unknown
}

// Encode returns the record as it is stored.
func (j *Job) Encode() []byte {
	return lossless.EncodeFlat(&j.Record, j.Unknown, 160+len(j.Worker)+len(j.Trace)+len(j.Body))
}
