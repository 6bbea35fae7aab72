package scheduler

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

const (
	maxArgs      = 512 << 10
	maxNote      = 64 << 10 // a result, or progress
	maxFollowUps = 4
)

// A template is a checked job that has not been enqueued. Schedules and
// follow-ups are stored as one.
type template struct {
	Kind     string        `json:"kind"`
	Queue    string        `json:"queue"`
	ID       string        `json:"id,omitempty"`
	At       stamp.Time    `json:"at,omitempty"`
	After    time.Duration `json:"after,omitempty"`
	Priority int32         `json:"priority,omitempty"`
	Key      string        `json:"key,omitempty"`
	KeyLimit int32         `json:"key_limit,omitempty"`
	MaxLost  int32         `json:"max_lost,omitempty"`
	body
}

// A body is the part of a job that only its worker needs. It is written once.
type body struct {
	Args        json.RawMessage `json:"args,omitempty"`
	Timeout     time.Duration   `json:"timeout,omitempty"`
	MaxAttempts int             `json:"max_attempts,omitempty"`
	Backoff     time.Duration   `json:"backoff,omitempty"`
	MaxBackoff  time.Duration   `json:"max_backoff,omitempty"`
	OnFailure   *template       `json:"on_failure,omitempty"`
	OnCancel    *template       `json:"on_cancel,omitempty"`
}

func (b body) encode() []byte {
	if b.OnFailure != nil || b.OnCancel != nil || b.Timeout|b.Backoff|b.MaxBackoff != 0 {
		return kv.Encode("", b, nil).Value
	}
	return lossless.EncodeFlat(new(b), nil, len(b.Args)+16)
}

// A policy is how a job's attempts are timed.
type policy struct {
	timeout, backoff, maxBackoff time.Duration
	maxAttempts                  int
}

// policy takes what the job does not say from the options of its kind.
func (b *body) policy(kind *Options) policy {
	return policy{cmp.Or(b.Timeout, kind.Timeout), cmp.Or(b.Backoff, kind.Backoff), cmp.Or(b.MaxBackoff, kind.MaxBackoff), cmp.Or(b.MaxAttempts, kind.MaxAttempts)}
}

// Validate returns what is wrong with the job itself. It uses no etcd.
func (j Job) Validate() error {
	_, err := j.template()
	return err
}

// template checks the job, and reports every problem at once.
func (j Job) template() (template, error) {
	size, ok := j.measure(maxFollowUps)
	if !ok {
		return template{}, check.Invalid(fmt.Errorf("OnCancel or OnFailure is nested more than %d deep", maxFollowUps))
	}
	err := errors.Join(check.Size("Args", len(j.Args), maxArgs), check.Size("Args with those of OnFailure and OnCancel", size, 2*maxArgs))
	if err == nil {
		err = check.Depth("Args", j.Args, check.MaxDepth)
	}
	if err != nil {
		return template{}, err
	}
	err = errors.Join(check.Invalid(j.err), check.Name("Kind", j.Kind), j.check())
	if len(j.Args) > 0 && !json.Valid(j.Args) {
		err = errors.Join(err, check.Refuse("the arguments are not valid JSON"))
	}
	t := template{
		Kind: j.Kind, Queue: cmp.Or(j.Queue, DefaultQueue), ID: j.ID, At: stamp.Of(j.At), After: j.After,
		Priority: int32(j.Priority), Key: j.Key, KeyLimit: int32(j.KeyLimit), MaxLost: int32(j.MaxLost),
		body: body{Args: j.Args, Timeout: j.Timeout, MaxAttempts: j.MaxAttempts, Backoff: j.Backoff, MaxBackoff: j.MaxBackoff},
	}
	var badOnFailure, badOnCancel error
	t.OnFailure, badOnFailure = t.followUp("OnFailure", j.OnFailure)
	t.OnCancel, badOnCancel = t.followUp("OnCancel", j.OnCancel)
	return t, errors.Join(err, badOnFailure, badOnCancel)
}

// followUp checks the job that an option of t names, if any.
func (t *template) followUp(option string, j *Job) (*template, error) {
	if j == nil {
		return nil, nil
	}
	next, err := j.template()
	if next.ID != "" && next.ID == t.ID && next.Queue == t.Queue {
		err = errors.Join(err, check.Refuse("its ID is that of the job that it follows, and so is always taken"))
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", option, err)
	}
	return &next, err
}

// measure returns the bytes of the arguments of a job and all its follow-ups. It reports false
// if those are nested more than levels deep.
func (j *Job) measure(levels int) (size int, ok bool) {
	if j == nil {
		return 0, true
	}
	if levels < 0 {
		return 0, false
	}
	onFailure, failureOK := j.OnFailure.measure(levels - 1)
	onCancel, cancelOK := j.OnCancel.measure(levels - 1)
	return len(j.Args) + onFailure + onCancel, failureOK && cancelOK
}

func (o Options) check() error {
	err := errors.Join(
		check.OptionalName("Queue", o.Queue), unreserved("ID", o.ID), unreserved("Key", o.Key), check.Time("At", o.At),
		check.Between("Priority", o.Priority, math.MinInt32, math.MaxInt32),
		check.Between("KeyLimit", o.KeyLimit, 0, math.MaxInt32),
		check.Between("MaxAttempts", o.MaxAttempts, 0, math.MaxInt32),
		check.Between("MaxLost", o.MaxLost, 0, math.MaxInt32),
		check.AtLeast("Timeout", o.Timeout, 0), check.AtLeast("Backoff", o.Backoff, 0), check.AtLeast("MaxBackoff", o.MaxBackoff, 0))
	if !o.At.IsZero() && o.After != 0 {
		err = errors.Join(err, check.Refuse("both At and After are set"))
	}
	if o.KeyLimit != 0 && o.Key == "" {
		err = errors.Join(err, check.Refuse("KeyLimit is set without a Key"))
	}
	return err
}

func unreserved(field, name string) error {
	if strings.HasPrefix(name, dispatch.Reserved) {
		return check.Invalid(fmt.Errorf("%s starts with %q, which is reserved", field, dispatch.Reserved))
	}
	return check.OptionalName(field, name)
}

// job is the inverse of [Job.template].
func (t template) job() Job {
	j := Job{Kind: t.Kind, Args: t.Args, Options: Options{
		Queue: t.Queue, ID: t.ID, At: t.At.Time(), After: t.After, Priority: int(t.Priority), Key: t.Key, KeyLimit: int(t.KeyLimit),
		Timeout: t.Timeout, MaxAttempts: t.MaxAttempts, Backoff: t.Backoff, MaxBackoff: t.MaxBackoff, MaxLost: int(t.MaxLost),
	}}
	if t.OnFailure != nil {
		j.OnFailure = new(t.OnFailure.job())
	}
	if t.OnCancel != nil {
		j.OnCancel = new(t.OnCancel.job())
	}
	return j
}

// instance returns the job that t makes when it is enqueued now.
func (t template) instance(now stamp.Time) dispatch.Job {
	j := dispatch.Job{ID: t.ID, Record: dispatch.Record{
		Kind: t.Kind, State: dispatch.Pending, Enqueued: now, At: t.At, Named: t.ID != "",
		Priority: t.Priority, Key: t.Key, KeyLimit: t.KeyLimit, MaxLost: t.MaxLost,
	}}
	if j.ID == "" {
		j.ID = uuid.Must(uuid.NewV7()).String() // crypto/rand does not fail
	}
	if t.After > 0 {
		j.At = now.Add(t.After)
	}
	return j
}
