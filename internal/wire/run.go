package wire

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// A Run is a workflow's run, with its steps.
type Run struct {
	Job
	Ending  scheduler.State `json:"ending,omitempty"`
	Steps   []Step          `json:"steps"`
	Signals []Signal        `json:"signals"`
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
	Result     json.RawMessage   `json:"result,omitempty"`
	Error      string            `json:"error,omitempty"`
	Signals    []string          `json:"signals,omitempty"`
	Child      string            `json:"child,omitempty"`
	ChildQueue string            `json:"child_queue,omitempty"`
	Unused     bool              `json:"unused,omitempty"`
}

// A Signal is one that a run has not received.
type Signal struct {
	Name    string          `json:"name"`
	SentAt  time.Time       `json:"sent_at"`
	Payload json.RawMessage `json:"data,omitempty"`
}

// GetRun reads a run, and says why it waits.
func GetRun(ctx context.Context, ref scheduler.JobRef, explain Explainer) (Run, error) {
	info, err := workflow.Get(ctx, ref)
	run := Run{Job: JobOf(info.JobInfo, nil), Ending: info.Ending, Steps: []Step{}, Signals: []Signal{}}
	for _, s := range info.Steps {
		s.Result = asJSON(s.Result)
		run.Steps = append(run.Steps, Step(s))
	}
	for _, s := range info.Signals {
		s.Payload = asJSON(s.Payload)
		run.Signals = append(run.Signals, Signal(s))
	}
	if run.State == scheduler.Waiting {
		run.Why = waitsFor(run.Steps)
	}
	if err == nil && run.Why == "" {
		err = run.addWhy(ctx, ref, explain)
	}
	return run, err
}

// SendSignal sends a signal whose payload is JSON, or nothing.
func SendSignal(ctx context.Context, run scheduler.JobRef, name string, payload json.RawMessage) error {
	return workflow.NewSignal[json.RawMessage](name).Send(ctx, run, payload)
}
