package workflow

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/scheduler"
)

// Info is a stored run.
type Info struct {
	scheduler.JobInfo
	// Ending is the outcome that the run will have once its undo steps have run, or empty.
	Ending scheduler.State
	// Steps is in the order in which they began. A step is recorded when its first attempt ends, or when it
	// starts to wait. Those that a retry has set aside are left out.
	Steps []StepInfo
	// Signals is those that the run has not received, oldest first.
	Signals []SignalInfo
}

// A StepKind says what a step does.
type StepKind string

// The kinds of step.
const (
	DoStep     StepKind = "do"
	UndoStep   StepKind = "undo"
	SleepStep  StepKind = "sleep"
	SignalStep StepKind = "signal"
	ChildStep  StepKind = "child"
	BatchStep  StepKind = "batch"
)

// StepInfo is a recorded step. Times are in UTC, and zero if they have not come.
type StepInfo struct {
	Name string
	Kind StepKind
	// State is [scheduler.Waiting], [scheduler.Succeeded] or [scheduler.Failed]; or [scheduler.Cancelled] for a
	// step that was waiting when its run ended.
	State                 scheduler.State
	StartedAt, FinishedAt time.Time
	// Until is the end of its sleep, its timeout or its back-off.
	Until    time.Time
	Attempts int
	Result   json.RawMessage
	// Error is that of its last failed attempt, even if a later one has succeeded.
	Error string
	// Signals is those that it waits for, and then the one that it received.
	Signals []string
	// Child is the id of its job or the name of its batch, and ChildQueue the queue of that.
	Child, ChildQueue string
	// Unused says that the run ended without its code asking for this step, which was dropped or renamed.
	Unused bool
}

// SignalInfo is a signal in a run's inbox.
type SignalInfo struct {
	Name    string
	SentAt  time.Time
	Payload json.RawMessage
}

// Get reads a run, with its steps. It fails with [store.ErrNotFound].
func Get(ctx context.Context, run scheduler.JobRef) (Info, error) {
	in, queue, err := open(run)
	if err != nil {
		return Info{}, wrap("get", run, err)
	}
	job, err := run.Get(ctx)
	if err != nil {
		return Info{}, err
	}
	reader := in.DB().Reader()
	record, err := queue.ReadJob(ctx, reader, run.ID)
	if err != nil {
		return Info{}, wrap("get", run, err)
	}
	stored, err := queue.ReadSteps(ctx, reader, run.ID)
	if err != nil {
		return Info{}, wrap("get", run, err)
	}
	inbox, err := queue.ReadInbox(ctx, reader, run.ID)
	if err != nil {
		return Info{}, wrap("get", run, err)
	}

	info := Info{JobInfo: job}
	if record.IsEnding() && !job.State.Final() {
		info.Ending = scheduler.State(record.Run.Ending)
	}
	info.addSteps(stored)
	for _, s := range inbox.Signals {
		if !strings.HasPrefix(s.Name, schema.Reserved) {
			info.Signals = append(info.Signals, SignalInfo{Name: s.Name, SentAt: s.Sent.Time(), Payload: s.Payload})
		}
	}
	return info, nil
}

func (info *Info) addSteps(stored []schema.Step) {
	live, notes := schema.LiveSteps(stored)
	for _, s := range live {
		step := StepInfo{
			Name:       s.Name,
			Kind:       StepKind(s.Kind),
			State:      scheduler.State(s.State),
			StartedAt:  s.Started.Time(),
			FinishedAt: s.Finished.Time(),
			Until:      s.Until.Time(),
			Attempts:   s.Attempts,
			Result:     s.Result,
			Error:      s.Error,
			Signals:    s.Signals,
		}
		_, step.Unused = slices.BinarySearch(notes.Unused, s.Seq)
		if s.Child != nil {
			step.Child = s.Child.Name
			step.ChildQueue = s.Child.Queue
		}
		// A run that is ending still waits for its children and its undos.
		abandoned := info.State.Final() || info.Ending != "" && s.Child == nil && s.Kind != schema.UndoStep
		if s.State == schema.Pending && abandoned {
			step.State = scheduler.Cancelled
		} else if s.State == schema.Pending {
			step.State = scheduler.Waiting
		}
		info.Steps = append(info.Steps, step)
	}
}
