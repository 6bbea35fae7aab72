package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// The operations on the runs of workflows.
var (
	WorkflowsStart     = write[NewJob, Receipt]("workflows/start", "Start a run").large()
	WorkflowsGet       = read[JobLookup, Run]("workflows/get", "Show a run, its steps, and what it waits for")
	WorkflowsStep      = read[StepName, Step]("workflows/step", "Show one step of a run, with its result, however large")
	WorkflowsWait      = read[JobWait, Run]("workflows/wait", "Wait for a run's outcome")
	WorkflowsList      = list[JobQuery, Job]("workflows/list", "List runs").after(afterJob)
	WorkflowsCancel    = write[RunCancel, Nothing]("workflows/cancel", "Cancel a run and its children, and have it run its undo steps")
	WorkflowsRetry     = write[RunRetry, Nothing]("workflows/retry", "Have a run go on from its failed step")
	WorkflowsRetryPlan = read[RunRetry, RetryPlan]("workflows/retry-plan", "Say which undos and steps a retry would run")
)

// A RunCancel cancels a run.
type RunCancel struct {
	JobRef
	Force bool `json:"force,omitempty" doc:"end the run at once, without its undo steps"`
}

// A RunRetry retries one.
type RunRetry struct {
	JobRef
	FromStep string `json:"from_step,omitempty" doc:"run this step again, and every step that began after it; their undos run first"`
}

// A Run is a workflow's run, with its steps.
type Run struct {
	Job
	Ending  scheduler.State `json:"ending,omitempty"`
	Version int             `json:"version,omitempty"`
	Undos   []string        `json:"undos,omitempty"`
	Steps   []Step          `json:"steps"`
	Signals []Signal        `json:"signals"`
}

// A StepName names one.
type StepName struct {
	JobLookup
	Step string `json:"step" required:"true" doc:"the step's name"`
}

// A Step is a recorded one.
type Step struct {
	Name       string            `json:"name"`
	Kind       workflow.StepKind `json:"kind"`
	State      scheduler.State   `json:"state"`
	StartedAt  time.Time         `json:"started_at"`
	FinishedAt time.Time         `json:"finished_at,omitzero"`
	Until      time.Time         `json:"until,omitzero"`
	Attempts   int               `json:"attempts,omitempty"`
	Result     json.RawMessage   `json:"result,omitempty" private:"true"`
	Error      string            `json:"error,omitempty" private:"true"`
	Signals    []string          `json:"signals,omitempty"`
	Child      string            `json:"child,omitempty"`
	ChildQueue string            `json:"child_queue,omitempty"`
	Unused     bool              `json:"unused,omitempty"`
	// Omitted says why its result is left out.
	Omitted string `json:"omitted,omitempty" go:"-"`
}

// Need says what a waiting step waits for.
func (s Step) Need() string {
	what := fmt.Sprintf("attempt %d", s.Attempts+1)
	switch s.Kind {
	case workflow.SleepStep:
		what = "the end of its sleep"
	case workflow.SignalStep:
		what = "signal " + strings.Join(s.Signals, " or ")
	case workflow.ChildStep:
		what = fmt.Sprintf("job %q in queue %q", s.Child, s.ChildQueue)
	case workflow.UndoStep:
		if s.Child != "" {
			what = fmt.Sprintf("job %q in queue %q", s.Child, s.ChildQueue)
		}
	case workflow.BatchStep:
		what = fmt.Sprintf("batch %q in queue %q", s.Child, s.ChildQueue)
	}
	what += fmt.Sprintf(", in step %q", s.Name)
	if !s.Until.IsZero() {
		what += ", until " + s.Until.Format(time.RFC3339)
	}
	return what
}

// A Signal is one that a run has not received.
type Signal struct {
	Name      string          `json:"name"`
	RequestID string          `json:"request_id,omitempty"`
	SentAt    time.Time       `json:"sent_at"`
	Payload   json.RawMessage `json:"data,omitempty" private:"true"`
	Omitted   string          `json:"omitted,omitempty" go:"-"`
}

// A RetryPlan is what a retry of a run would do.
type RetryPlan struct {
	Undos      []string        `json:"undos"`
	Ending     scheduler.State `json:"ending,omitempty"`
	Steps      []RetriedStep   `json:"steps"`
	Incomplete bool            `json:"incomplete,omitempty"`
}

// A RetriedStep is one that would run again.
type RetriedStep struct {
	Name    string            `json:"name"`
	Kind    workflow.StepKind `json:"kind"`
	Resumes bool              `json:"resumes"`
	NewID   bool              `json:"new_id"`
}
