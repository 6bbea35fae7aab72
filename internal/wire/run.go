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
	Version int             `json:"version,omitempty"`
	Undos   []string        `json:"undos,omitempty"`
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
	run := Run{Job: JobOf(info.JobInfo, nil), Ending: info.Ending, Version: info.Version, Undos: info.Undos, Steps: []Step{}, Signals: []Signal{}}
	for _, s := range info.Steps {
		s.Result = asJSON(s.Result)
		run.Steps = append(run.Steps, Step(s))
	}
	for _, s := range info.Signals {
		s.Payload = asJSON(s.Payload)
		run.Signals = append(run.Signals, Signal(s))
	}
	if run.State == scheduler.Waiting && run.Blocked == "" {
		run.Why = waitsFor(run.Steps)
	}
	if err == nil && run.Why == "" {
		err = run.addWhy(ctx, ref, explain)
	}
	return run, err
}

// EndedRun is a run of which only the outcome is known, since retention has deleted it.
func EndedRun(info scheduler.JobInfo) Run {
	return Run{Job: JobOf(info, nil), Steps: []Step{}, Signals: []Signal{}}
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

// PlanRetry is [workflow.PlanRetry].
func PlanRetry(ctx context.Context, ref scheduler.JobRef, fromStep string) (RetryPlan, error) {
	planned, err := workflow.PlanRetry(ctx, ref, fromStep)
	plan := RetryPlan{Undos: append([]string{}, planned.Undos...), Ending: planned.Ending, Steps: []RetriedStep{}, Incomplete: planned.Incomplete}
	for _, s := range planned.Steps {
		plan.Steps = append(plan.Steps, RetriedStep(s))
	}
	return plan, err
}

// SendSignal sends a signal whose payload is JSON, or nothing.
func SendSignal(ctx context.Context, run scheduler.JobRef, name string, payload json.RawMessage) error {
	return workflow.NewSignal[json.RawMessage](name).Send(ctx, run, payload)
}
