package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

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

// A StepRecord is the value of a step's key. Its state is [Pending] while it waits, and then
// [Succeeded] or [Failed].
type StepRecord struct {
	Kind  StepKind `json:"kind,omitempty"`
	State State    `json:"state,omitempty"`
	// Seq is the order in which the run's steps began.
	Seq int32 `json:"seq"`
	// AfterUndo says that it began after an undo was registered.
	AfterUndo bool `json:"after_undo,omitempty"`
	// Ending, for an undo step, is the outcome that the run was on its way to.
	Ending State `json:"ending,omitempty"`

	Started  stamp.Time `json:"started,omitempty"`
	Finished stamp.Time `json:"finished,omitempty"`
	Until    stamp.Time `json:"until,omitempty"` // the end of a sleep, a timeout or a back-off
	Attempts int        `json:"attempts,omitempty"`

	Result   json.RawMessage `json:"result,omitempty"`
	Error    string          `json:"error,omitempty"`
	TimedOut bool            `json:"timed_out,omitempty"`
	// Signals is those that it waits for, and then the one that it received.
	Signals []string `json:"signals,omitempty"`
	Child   *Child   `json:"child,omitempty"`
	// Notes is all that the step named [NotesStep] has.
	Notes *RunNotes `json:"notes,omitempty"`
}

// NotesStep is the name under which a run's notes are stored, as if they were a step. Most runs have none.
const NotesStep = Reserved + "notes"

// RunNotes are what a run keeps about its steps. Each list has their [StepRecord.Seq], in order.
type RunNotes struct {
	// Pass is the last [RunState.Pass] for which Void has been worked out.
	Pass int32 `json:"pass,omitempty"`
	// Void is the steps that a retry has set aside. They count as not recorded.
	Void []int32 `json:"void,omitempty"`
	// IDPass is the last pass that did again what had succeeded. The ids of steps are made from it.
	IDPass int32 `json:"id_pass,omitempty"`
	// Undoing says that this pass only retries undo steps, on the way to that outcome.
	Undoing State `json:"undoing,omitempty"`

	// Fatal is the failed steps whose errors ended the run.
	Fatal []int32 `json:"fatal,omitempty"`
	// Unused is the steps that the code had not asked for when the run ended.
	Unused []int32 `json:"unused,omitempty"`
}

// LiveSteps returns those of a run's steps that are not void, in the order in which they began, and its notes.
func LiveSteps(stored []Step) (live []Step, notes RunNotes) {
	for i := range stored {
		if stored[i].Notes != nil {
			notes = *stored[i].Notes
		}
	}
	for _, s := range stored {
		if _, void := slices.BinarySearch(notes.Void, s.Seq); !void && s.Notes == nil {
			live = append(live, s)
		}
	}
	slices.SortFunc(live, func(a, b Step) int { return cmp.Compare(a.Seq, b.Seq) })
	return live, notes
}

// A Step is a record with its identity.
type Step struct {
	StepRecord
	Name string
	// Writes is how often its key has been written.
	Writes int64
}

// Size is about what the step takes in etcd.
func (s *Step) Size() int {
	const fields = 200
	return fields + len(s.Name) + len(s.Result) + len(s.Error)
}

// ReadSteps reads a run's steps, in no order.
func (q Queue) ReadSteps(ctx context.Context, reader *kv.Reader, id string) (steps []Step, err error) {
	span := q.stepsSpan(id)
	for e, err := range reader.Scan(ctx, span) {
		if err != nil {
			return nil, err
		}
		record, _, err := kv.Decode[StepRecord](e)
		if err != nil {
			return nil, err // to take it for absent would run the step again
		}
		name, _ := kv.Name(e.Key, span.Key)
		steps = append(steps, Step{StepRecord: record, Name: name, Writes: e.Version})
	}
	return steps, nil
}

// ErrStepRecorded is the refusal of a write from [Queue.RecordStep] that has been applied before.
var ErrStepRecorded = errors.New("the step has been recorded")

// RecordStep is the write that stores a step. Commit it under the fence of the run's attempt, with
// whatever the step stages. It is safe to repeat.
func (q Queue) RecordStep(id string, s *Step) kv.Write {
	key := q.stepsSpan(id).Key + kv.Escape(s.Name)
	return kv.Write{
		Verb:   "record step",
		Name:   s.Name,
		Guards: []kv.Guard{kv.WrittenFewerThan(key, s.Writes+1).Or(ErrStepRecorded)},
		Ops:    []kv.Op{{Key: key, Value: lossless.EncodeFlat(&s.StepRecord, nil, s.Size())}},
	}
}
