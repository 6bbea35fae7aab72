package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// Info is a stored run.
type Info struct {
	scheduler.JobInfo
	// Ending is the outcome that the run will have once its undo steps have run, or empty.
	Ending scheduler.State
	// Version is that of the workflow under which it began.
	Version int
	// Undos is the names of the undos that it has registered and that have not succeeded, in the order in which they would run.
	// It is empty for a run that has succeeded.
	Undos []string
	// Steps is in the order in which they began. A step is among them once it has run for a tenth of a second, has ended an
	// attempt, or waits. Those that a retry has set aside are left out.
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
	AnswerStep StepKind = "answer"
)

// StepInfo is a recorded step. Times are in UTC, and zero if they have not come.
type StepInfo struct {
	Name string
	Kind StepKind
	// State is [scheduler.Running], [scheduler.Waiting], [scheduler.Succeeded] or [scheduler.Failed]; or
	// [scheduler.Cancelled] for a step that had no outcome when its run ended.
	State                 scheduler.State
	StartedAt, FinishedAt time.Time
	// Until is the end of its sleep, its timeout or its back-off.
	Until    time.Time
	Attempts int
	Result   json.RawMessage
	// Omitted says why its result is left out, or is nil.
	Omitted error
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
	Name string
	// RequestID is empty unless it has one, as each question does.
	RequestID string
	SentAt    time.Time
	Payload   json.RawMessage
	// Omitted says why its payload is left out, or is nil.
	Omitted error
}

// Get reads a run, with its steps. Of the large results of its steps, and of its large signals, it reads 16 MiB in all: see [GetStep].
// It fails with [store.ErrNotFound].
func Get(ctx context.Context, run scheduler.JobRef) (Info, error) {
	return get(ctx, run, "")
}

// GetStep reads one step, with its result. It fails with [store.ErrNotFound], and if the result cannot be read.
func GetStep(ctx context.Context, run scheduler.JobRef, name string) (StepInfo, error) {
	if err := check.Name("the step's name", name); err != nil {
		return StepInfo{}, wrap("get a step of", run, err)
	}
	info, err := get(ctx, run, name)
	switch {
	case err != nil:
		return StepInfo{}, err
	case len(info.Steps) == 0:
		return StepInfo{}, wrap("get a step of", run, fmt.Errorf("step %q: %w", name, store.ErrNotFound))
	}
	return info.Steps[0], wrap("get a step of", run, info.Steps[0].Omitted)
}

// get reads all of the run, or only the content of the step that is named.
func get(ctx context.Context, run scheduler.JobRef, only string) (Info, error) {
	q, err := open(run)
	if err != nil {
		return Info{}, wrap("get", run, err)
	}
	ofJob := ctx
	if only != "" {
		ofJob = payload.WithoutBlobs(ctx)
	}
	job, err := run.Get(ofJob)
	if err != nil {
		return Info{}, err
	}
	record, stored, signals, err := readRun(ctx, q, run.ID, job.Incarnation)
	if err != nil {
		return Info{}, wrap("get", run, err)
	}

	info := Info{JobInfo: job}
	if record.IsEnding() && !job.State.Final() {
		info.Ending = scheduler.State(record.Run.Ending)
	}
	info.addSteps(stored)
	if only != "" {
		info.Steps = slices.DeleteFunc(info.Steps, func(s StepInfo) bool { return s.Name != only })
		signals = nil
	}

	ctx = payload.WithBudgetAtMost(ctx, payload.MaxSize)
	for i := range info.Steps {
		s := &info.Steps[i]
		o := payload.Of(q.DB).Opener(ctx, job.Tenant)
		s.Result = o.Value(s.Result)
		s.Omitted = o.Err
		s.Error = o.Text(s.Error)
	}
	for _, s := range signals {
		if !strings.HasPrefix(s.Name, schema.Reserved) {
			o := payload.Of(q.DB).Opener(ctx, job.Tenant)
			content := o.Value(s.Payload)
			info.Signals = append(info.Signals, SignalInfo{Name: s.Name, RequestID: s.Request, SentAt: s.Sent.Time(), Payload: content, Omitted: o.Err})
		}
	}
	return info, nil
}

// readRun reads the record last. So if retention has removed the run meanwhile, all of it comes from the archive.
func readRun(ctx context.Context, q *engine.Queue, id string, incarnation int64) (schema.Job, []schema.Step, []schema.Signal, error) {
	reader := q.DB.Reader()
	stored, badSteps := q.Stored.ReadSteps(ctx, reader, id)
	inbox, badInbox := q.Stored.ReadInbox(ctx, reader, id)
	if err := cmp.Or(badSteps, badInbox); err != nil {
		return schema.Job{}, nil, nil, err
	}
	record, err := q.Stored.ReadJob(ctx, reader, id)
	archived, err := q.Instead(ctx, &record, err, incarnation, history.WithMany)
	if archived == nil || err != nil {
		return record, stored, inbox.Signals, err
	}
	stored, err = archived.Steps()
	return archived.Job, stored, archived.Signals(), err
}

func (info *Info) addSteps(stored []schema.Step) {
	live, notes := schema.LiveSteps(stored)
	for _, s := range stored {
		if s.Began != nil {
			info.Version = s.Began.Version
		}
	}
	if info.State != scheduler.Succeeded {
		for _, undo := range schema.OwedUndos(live) {
			info.Undos = append(info.Undos, undo.Name)
		}
	}
	for _, s := range live {
		if s.State == schema.Registered {
			continue
		}
		step := StepInfo{
			Name:       s.Name,
			Kind:       StepKind(s.Kind),
			State:      info.stateOf(&s),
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
		info.Steps = append(info.Steps, step)
	}
}

func (info *Info) stateOf(s *schema.Step) scheduler.State {
	// A run that is ending still waits for its children and its undos.
	abandoned := info.State.Final() || info.Ending != "" && s.Child == nil && s.Kind != schema.UndoStep
	callsFunction := s.Kind == schema.DoStep || s.Kind == schema.UndoStep && s.Job == nil
	switch {
	case s.State != schema.Pending:
		return scheduler.State(s.State)
	case abandoned:
		return scheduler.Cancelled
	case callsFunction && s.Until == 0 && info.State == scheduler.Running:
		return scheduler.Running
	}
	return scheduler.Waiting
}
