// Package wire is the protocol between a gateway and a remote worker, as docs/reference/protocol.md describes it.
package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/scheduler"
)

// Version is that of the protocol.
const Version = 1

// A Type says what a message is.
type Type string

// What a gateway sends.
const (
	Welcome   Type = "welcome"
	Refused   Type = "refused"
	Move      Type = "move"
	StartJob  Type = "start_job"
	StartRun  Type = "start_run"
	StartStep Type = "start_step"
	Cancel    Type = "cancel"
	Reply     Type = "reply"
	Forget    Type = "forget"
)

// What a worker sends, after its hello.
const (
	Stop        Type = "stop"
	Busy        Type = "busy"
	Done        Type = "done"
	Log         Type = "log"
	Label       Type = "label"
	Commit      Type = "commit"
	Emit        Type = "emit"
	FinishLater Type = "finish_later"
	State       Type = "state"
	Step        Type = "step"
	Sleep       Type = "sleep"
	Receive     Type = "receive"
	Answer      Type = "answer"
	Call        Type = "call"
	CallBatch   Type = "call_batch"
	Undo        Type = "undo"
	Idle        Type = "idle"
)

// An Order is a message of the gateway's.
type Order struct {
	Type    Type            `json:"type"`
	Task    int64           `json:"task,omitempty"`
	Request int64           `json:"request,omitempty"`
	Terms   *Terms          `json:"terms,omitempty"`
	Job     *Job            `json:"job,omitempty"`
	Step    *Try            `json:"step,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	// Signal is the name of the one that was received.
	Signal string     `json:"signal,omitempty"`
	Reason Reason     `json:"reason,omitempty"`
	Error  *api.Error `json:"error,omitempty"`
	// Failure is that of a step.
	Failure *StepFailure `json:"failure,omitempty"`
}

// Terms are what a gateway tells a worker that it has let in.
type Terms struct {
	Node string `json:"node"`
	// PatienceMS is for how many milliseconds the gateway bears silence.
	PatienceMS int64 `json:"patience_ms"`
	MaxResult  int   `json:"max_result"`
}

// A Job is one attempt at a job, or at a run.
type Job struct {
	ID          string           `json:"id"`
	Kind        string           `json:"kind"`
	Queue       string           `json:"queue"`
	Tenant      string           `json:"tenant,omitempty"`
	Batch       string           `json:"batch,omitempty"`
	Schedule    string           `json:"schedule,omitempty"`
	Labels      scheduler.Labels `json:"labels,omitempty"`
	Attempt     int              `json:"attempt"`
	Token       int64            `json:"token"`
	ScheduledAt time.Time        `json:"scheduled_at"`
	Traceparent string           `json:"traceparent,omitempty"`
	Tracestate  string           `json:"tracestate,omitempty"`
	Progress    json.RawMessage  `json:"progress,omitempty"`
	EndedBatch  *api.Batch       `json:"ended_batch,omitempty"`
	Version     int              `json:"version,omitempty"`
}

// A Try is one attempt at a step.
type Try struct {
	// Run is the task whose request has the step's function.
	Run     int64  `json:"run"`
	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
}

// A StepFailure is the outcome of a step that has failed for good.
type StepFailure struct {
	Text     string `json:"text"`
	TimedOut bool   `json:"timed_out,omitempty"`
}

// A Reason says why a task is to stop.
type Reason string

// The reasons.
const (
	Cancelled Reason = "cancelled"
	TimedOut  Reason = "timeout"
	Stopping  Reason = "stopping"
	Lost      Reason = "lost"
)

// ReasonOf names the cause of a handler's context.
func ReasonOf(cause error) Reason {
	switch {
	case errors.Is(cause, scheduler.ErrCancelled):
		return Cancelled
	case errors.Is(cause, scheduler.ErrTimeout):
		return TimedOut
	case errors.Is(cause, scheduler.ErrStopping):
		return Stopping
	}
	return Lost
}

// An Envelope is the part of a worker's message that says where it goes.
type Envelope struct {
	Type Type  `json:"type"`
	Task int64 `json:"task,omitempty"`
	// Request, unless it is zero, asks for a reply that has the same number.
	Request int64 `json:"request,omitempty"`
}

// A Message is one of a worker's.
type Message struct {
	Envelope
	Name     string          `json:"name,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	Text     string          `json:"text,omitempty"`
	Level    string          `json:"level,omitempty"`
	Writes   []api.Write     `json:"writes,omitempty"`
	Failure  *Failure        `json:"failure,omitempty"`
	Continue bool            `json:"continue,omitempty"`
	Wait     *api.Duration   `json:"wait,omitempty"`
	Until    time.Time       `json:"until,omitzero"`
	Policy   api.Policy      `json:"policy,omitzero"`
	Signals  []string        `json:"signals,omitempty"`
	Job      *api.NewJob     `json:"job,omitempty"`
	Jobs     []api.NewJob    `json:"jobs,omitempty"`
	// Question is the name of the step that has received the one to answer.
	Question string `json:"question,omitempty"`
	// Seen counts the replies that a run has had.
	Seen int `json:"seen,omitempty"`
	// Count is the worker's new [api.WorkerHello.Busy].
	Count int `json:"count,omitempty"`
}

// WaitOrZero is for a message that needs a wait.
func (m *Message) WaitOrZero() time.Duration {
	return time.Duration(*cmp.Or(m.Wait, new(api.Duration)))
}

// A Failure is why a task has not succeeded, and what is to happen next.
type Failure struct {
	Text      string `json:"text"`
	Permanent bool   `json:"permanent,omitempty"`
	Snooze    bool   `json:"snooze,omitempty"`
	// Wait takes the place of the back-off, or with AtLeast only of a shorter one.
	Wait    *api.Duration `json:"wait,omitempty"`
	AtLeast bool          `json:"at_least,omitempty"`
	// Step is the one whose failure has ended a run.
	Step string `json:"step,omitempty"`
}

// FailureOf converts a handler's error.
func FailureOf(err error) *Failure {
	f := &Failure{Text: err.Error()}
	if retry := handler.AsRetryError(err); retry != nil {
		f.Permanent = retry.Permanent
		f.Snooze = retry.Snooze
		f.Wait = new(api.Duration(retry.After))
		f.AtLeast = retry.AtLeast
	}
	return f
}

// Err is the inverse of [FailureOf].
func (f *Failure) Err() error {
	err := errors.New(cmp.Or(f.Text, "the handler gave no reason"))
	if !f.Permanent && !f.Snooze && f.Wait == nil {
		return err
	}
	wait := *cmp.Or(f.Wait, new(api.Duration))
	return &handler.RetryError{Err: err, Permanent: f.Permanent, Snooze: f.Snooze && !f.Permanent, After: time.Duration(max(wait, 0)), AtLeast: f.AtLeast}
}

// Line encodes a message, whose content is known to be JSON.
func Line[M Order | Message | api.WorkerHello](message M) []byte {
	line, _ := show.JSON(message, "")
	return line
}
