package schema

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A Template is a checked job that has not been enqueued. Schedules and
// follow-ups are stored as one.
type Template struct {
	Kind     string        `json:"kind"`
	Queue    string        `json:"queue"`
	ID       string        `json:"id,omitempty"`
	At       stamp.Time    `json:"at,omitempty"`
	After    time.Duration `json:"after,omitempty"`
	Priority int32         `json:"priority,omitempty"`
	Key      string        `json:"key,omitempty"`
	KeyLimit int32         `json:"key_limit,omitempty"`
	MaxLost  int32         `json:"max_lost,omitempty"`

	Tenant       string        `json:"tenant,omitempty"`
	Labels       label.Set     `json:"labels,omitempty"`
	ExpiresAt    stamp.Time    `json:"expires_at,omitempty"`
	ExpiresAfter time.Duration `json:"expires_after,omitempty"`
	Unique       string        `json:"unique,omitempty"`
	Debounce     *Debounce     `json:"debounce,omitempty"`
	Batch        string        `json:"batch,omitempty"`
	Workflow     bool          `json:"workflow,omitempty"`
	// Needs is what a worker must have to run it.
	Needs  payload.Needs `json:"needs,omitempty"`
	Parent *Parent       `json:"-"` // a child is never stored as a template
	Body
}

// Size is about what a job of the template takes in a commit.
func (t *Template) Size() int {
	if t == nil {
		return 0
	}
	const fields = 1 << 10
	return fields + len(t.Args) + len(strings.Join(t.Labels, `","`)) + t.OnFailure.Size() + t.OnCancel.Size()
}

// ArgsSize is the bytes of the arguments of the job and of all its follow-ups.
func (t *Template) ArgsSize() int {
	if t == nil {
		return 0
	}
	return len(t.Args) + t.OnFailure.ArgsSize() + t.OnCancel.ArgsSize()
}

// A Debounce says how the enqueues of one key, kind and tenant become one job.
type Debounce struct {
	Key     string        `json:"key"`
	Wait    time.Duration `json:"wait"`
	MaxWait time.Duration `json:"max_wait,omitempty"`
}

// Longest is how far the start can be put off, counted from the first enqueue.
func (d *Debounce) Longest() time.Duration {
	const factor = 10
	return cmp.Or(d.MaxWait, min(d.Wait, math.MaxInt64/factor)*factor)
}

// A Body is the part of a job that only its worker needs. It is written once.
type Body struct {
	Args        json.RawMessage `json:"args,omitempty"`
	Timeout     time.Duration   `json:"timeout,omitempty"`
	MaxAttempts int             `json:"max_attempts,omitempty"`
	Backoff     time.Duration   `json:"backoff,omitempty"`
	MaxBackoff  time.Duration   `json:"max_backoff,omitempty"`
	OnFailure   *Template       `json:"on_failure,omitempty"`
	OnCancel    *Template       `json:"on_cancel,omitempty"`
	// Follows is the batch whose follow-up the job is.
	Follows *BatchResult `json:"follows,omitempty"`
	// Held, for a child, is the concurrency keys that the runs above it hold: see [HeldKey].
	Held []string `json:"held_keys,omitempty"`
	// Seed is set if the job's keys derive from what has led to it, and not from its own id: see [Seed].
	Seed string `json:"seed,omitempty"`
}

func (b Body) encode() []byte {
	rest := b // what the fast encoder may not know how to write
	rest.Args = nil
	rest.MaxAttempts = 0
	if !reflect.ValueOf(&rest).Elem().IsZero() {
		return kv.Encode("", b, nil).Value
	}
	return lossless.EncodeFlat(new(b), nil, len(b.Args)+16)
}

// NewJob returns the job that t makes when it is enqueued now.
func (t *Template) NewJob(now stamp.Time) Job {
	j := Job{ID: t.ID, Record: Record{
		Kind:     t.Kind,
		State:    Pending,
		Enqueued: now,
		At:       t.At,
		Named:    t.ID != "",
		Priority: t.Priority,
		Key:      t.Key,
		KeyLimit: t.KeyLimit,
		MaxLost:  t.MaxLost,
		Tenant:   t.Tenant,
		Labels:   t.Labels,
		Batch:    t.Batch,
		Parent:   t.Parent,
		Needs:    t.Needs,
		Unique:   t.Unique,
		Expires:  t.ExpiresAt,
	}}
	if j.ID == "" {
		j.ID = uuid.Must(uuid.NewV7()).String() // crypto/rand does not fail
	}
	if t.Workflow {
		j.Run = &RunState{}
	}
	if t.After > 0 {
		j.At = now.Add(t.After)
	}
	if t.ExpiresAfter > 0 {
		j.Expires = now.Add(t.ExpiresAfter)
	}
	if d := t.Debounce; d != nil {
		j.Debounce = d.Key
		j.At = now.Add(d.Wait)
	}
	if j.Debounce != "" && j.Key == "" {
		// An enqueue during a run makes a new job, which must wait for that run.
		j.Key = Reserved + "debounce:" + Digest(j.Kind, j.Tenant, j.Debounce)
	}
	return j
}
