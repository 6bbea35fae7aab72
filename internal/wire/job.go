package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/scheduler"
)

// Work is what a job and a schedule have in common.
type Work struct {
	Queue       string          `json:"queue"`
	Kind        string          `json:"kind"`
	Args        json.RawMessage `json:"args,omitempty"`
	Workflow    bool            `json:"workflow,omitempty"`
	Tenant      string          `json:"tenant,omitempty"`
	Expires     Expiry          `json:"expires,omitzero"`
	Priority    int             `json:"priority,omitempty"`
	Key         string          `json:"concurrency_key,omitempty"`
	KeyLimit    int             `json:"key_limit,omitempty"`
	Timeout     Duration        `json:"timeout,omitempty"`
	MaxAttempts int             `json:"max_attempts,omitempty"`
	Backoff     Duration        `json:"backoff,omitempty"`
	MaxBackoff  Duration        `json:"max_backoff,omitempty"`
	MaxLost     int             `json:"max_lost,omitempty"`
	OnFailure   *NewJob         `json:"on_failure,omitempty"`
	OnCancel    *NewJob         `json:"on_cancel,omitempty"`
}

func workOf(j scheduler.Job) Work {
	return Work{
		Queue:       cmp.Or(j.Queue, scheduler.DefaultQueue),
		Kind:        j.Kind,
		Args:        asJSON(j.Args),
		Workflow:    j.Workflow,
		Tenant:      j.Tenant,
		Expires:     Expiry{After: Duration(j.ExpiresAfter), At: j.ExpiresAt.UTC()},
		Priority:    j.Priority,
		Key:         j.Key,
		KeyLimit:    j.KeyLimit,
		Timeout:     Duration(j.Timeout),
		MaxAttempts: j.MaxAttempts,
		MaxLost:     j.MaxLost,
		Backoff:     Duration(j.Backoff),
		MaxBackoff:  Duration(j.MaxBackoff),
		OnFailure:   followUpOf(j.OnFailure),
		OnCancel:    followUpOf(j.OnCancel),
	}
}

func followUpOf(j *scheduler.Job) *NewJob {
	if j == nil {
		return nil
	}
	return &NewJob{Work: workOf(*j), ID: j.ID, Batch: j.Batch, At: j.At.UTC(), In: Duration(j.After), Merging: mergingOf(*j)}
}

func (n *NewJob) followUp() *scheduler.Job {
	if n == nil {
		return nil
	}
	return new(n.Job())
}

func (w Work) job() scheduler.Job {
	return scheduler.Job{Kind: w.Kind, Args: w.Args, Options: scheduler.Options{
		Queue:        w.Queue,
		Workflow:     w.Workflow,
		Tenant:       w.Tenant,
		ExpiresAt:    w.Expires.At,
		ExpiresAfter: time.Duration(w.Expires.After),
		Priority:     w.Priority,
		Key:          w.Key,
		KeyLimit:     w.KeyLimit,
		Timeout:      time.Duration(w.Timeout),
		MaxAttempts:  w.MaxAttempts,
		Backoff:      time.Duration(w.Backoff),
		MaxBackoff:   time.Duration(w.MaxBackoff),
		MaxLost:      w.MaxLost,
		OnFailure:    w.OnFailure.followUp(),
		OnCancel:     w.OnCancel.followUp(),
	}}
}

// A NewJob is a job to enqueue.
type NewJob struct {
	Work
	ID    string    `json:"id,omitempty"`
	Batch string    `json:"batch,omitempty"`
	At    time.Time `json:"at,omitzero"`
	In    Duration  `json:"in,omitempty"`
	Merging
}

// Merging is how a job deals with an unfinished one like it.
type Merging struct {
	UniqueKey   string   `json:"unique_key,omitempty"`
	UniqueArgs  bool     `json:"unique_args,omitempty"`
	Debounce    Duration `json:"debounce,omitempty"`
	DebounceKey string   `json:"debounce_key,omitempty"`
	DebounceMax Duration `json:"debounce_max,omitempty"`
}

func mergingOf(j scheduler.Job) Merging {
	return Merging{
		UniqueKey:   j.UniqueKey,
		UniqueArgs:  j.UniqueArgs,
		Debounce:    Duration(j.Debounce),
		DebounceKey: j.DebounceKey,
		DebounceMax: Duration(j.DebounceMax),
	}
}

// Job converts it.
func (n NewJob) Job() scheduler.Job {
	return n.job().With(scheduler.Options{
		ID:          n.ID,
		Batch:       n.Batch,
		At:          n.At,
		After:       time.Duration(n.In),
		UniqueKey:   n.UniqueKey,
		UniqueArgs:  n.UniqueArgs,
		Debounce:    time.Duration(n.Debounce),
		DebounceKey: n.DebounceKey,
		DebounceMax: time.Duration(n.DebounceMax),
	})
}

// A Job is a stored one.
type Job struct {
	ID          string          `json:"id"`
	State       scheduler.State `json:"state"`
	Incarnation int64           `json:"incarnation"`
	Work
	Merging
	Batch       string          `json:"batch,omitempty"`
	Schedule    string          `json:"schedule,omitempty"`
	Worker      string          `json:"worker,omitempty"`
	EnqueuedAt  time.Time       `json:"enqueued_at"`
	ScheduledAt time.Time       `json:"scheduled_at"`
	DueAt       time.Time       `json:"due_at,omitzero"`
	StartedAt   time.Time       `json:"started_at,omitzero"`
	FinishedAt  time.Time       `json:"finished_at,omitzero"`
	Failures    int             `json:"failures"`
	Lost        int             `json:"lost"`
	Errors      []JobError      `json:"errors,omitempty"`
	Progress    json.RawMessage `json:"progress,omitempty"`
	Result      json.RawMessage `json:"result,omitempty"`
	Trimmed     bool            `json:"trimmed,omitempty"`
	Blocked     string          `json:"blocked,omitempty"`
	// Why says why it waits, and Behind for which job. Lists leave both out.
	Why    string `json:"why,omitempty"`
	Behind string `json:"behind,omitempty"`
}

// A JobError is why an attempt failed.
type JobError struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Node    string    `json:"node"`
	Text    string    `json:"text"`
}

// JobOf converts a job. Its state says whether it is corrupt.
func JobOf(j scheduler.JobInfo, _ error) Job {
	job := Job{
		ID:          j.ID,
		State:       j.State,
		Incarnation: j.Incarnation,
		Work:        workOf(j.Job).Masked(mask.ForScreen),
		Merging:     mergingOf(j.Job),
		Batch:       j.Batch,
		Schedule:    j.Schedule,
		Worker:      j.Worker,
		EnqueuedAt:  j.EnqueuedAt,
		ScheduledAt: j.ScheduledAt,
		DueAt:       j.DueAt,
		StartedAt:   j.StartedAt,
		FinishedAt:  j.FinishedAt,
		Failures:    j.Failures,
		Lost:        j.Lost,
		Progress:    asJSON(j.Progress),
		Result:      asJSON(j.Result),
		Trimmed:     j.Trimmed,
		Blocked:     j.Blocked,
	}
	for _, e := range j.Errors {
		job.Errors = append(job.Errors, JobError(e))
	}
	return job
}

// asJSON quotes a stored value that is damaged or too deep, which would fail a whole listing.
func asJSON(stored []byte) json.RawMessage {
	if len(stored) > 0 && !isShowable(stored) {
		stored, _ = json.Marshal(string(stored)) // any string can be written
	}
	return stored
}

func isShowable(stored []byte) bool {
	return check.DepthOf(stored) <= check.MaxDepth && json.Valid(stored)
}

// States is the states of a job, in the order of its life.
func States() []scheduler.State {
	return []scheduler.State{
		scheduler.Scheduled, scheduler.Ready, scheduler.Running, scheduler.Waiting,
		scheduler.Succeeded, scheduler.Failed, scheduler.Cancelled, scheduler.Expired, scheduler.Corrupt,
	}
}

// ParseStates checks the names of states.
func ParseStates(names []string) (states []scheduler.State, err error) {
	for _, name := range names {
		if !slices.Contains(States(), scheduler.State(name)) {
			return nil, check.Invalid(fmt.Errorf("the state is %.40q, and must be one of %q", name, States()))
		}
		states = append(states, scheduler.State(name))
	}
	return states, nil
}

// DeadLetters is scheduler.DeadLetters.
type DeadLetters struct {
	Kind    string    `json:"kind"`
	Cause   string    `json:"cause"`
	Count   int       `json:"count"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	LastJob string    `json:"last_job"`
}

// DeadLettersOf converts groups.
func DeadLettersOf(groups []scheduler.DeadLetters) []DeadLetters {
	converted := make([]DeadLetters, len(groups))
	for i, g := range groups {
		converted[i] = DeadLetters(g)
	}
	return converted
}

// ReceiptsOf converts the receipts of jobs.
func ReceiptsOf(receipts ...scheduler.Receipt) []Receipt {
	converted := make([]Receipt, len(receipts))
	for i, r := range receipts {
		converted[i] = Receipt{ID: r.ID, Outcome: r.Outcome.String()}
	}
	return converted
}
