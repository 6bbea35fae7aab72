package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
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
	AnswerStep StepKind = "answer"
)

// Registered is the state of an undo that the run owes if it does not succeed, and has not begun.
const Registered State = "registered"

// A StepRecord is the value of a step's key. Its state is [Pending] while it runs or waits, and then
// [Succeeded] or [Failed]. An undo is [Registered] before that.
type StepRecord struct {
	Kind  StepKind `json:"kind,omitempty"`
	State State    `json:"state,omitempty"`
	// Seq is the order in which the run's steps began.
	Seq int32 `json:"seq"`
	// Edition is part of the step's id. It grows each time that a retry renews the step.
	Edition int32 `json:"edition,omitempty"`
	// Undo names the last undo that was registered on the way to this step.
	Undo string `json:"undo,omitempty"`
	// Next says that no other step came between that undo and this one.
	Next bool `json:"next,omitempty"`
	// AfterUndo is all that format 2 stored of that: there was such an undo.
	AfterUndo bool `json:"after_undo,omitempty"`

	// These are for an undo. Before names the step that came next, and Order is its place among the run's undos.
	Before string `json:"before,omitempty"`
	Order  int32  `json:"order,omitempty"`
	// Job is what it enqueues, unless it is a function.
	Job *Template `json:"job,omitempty"`
	// Pass is the [RunState.Pass] in which it last began, and Ending the outcome that the run was then on its way to.
	Pass   int32 `json:"pass,omitempty"`
	Ending State `json:"ending,omitempty"`

	Started  stamp.Time `json:"started,omitempty"`
	Finished stamp.Time `json:"finished,omitempty"`
	Until    stamp.Time `json:"until,omitempty"` // the end of a sleep, a timeout or a back-off
	Attempts int        `json:"attempts,omitempty"`

	Result json.RawMessage `json:"result,omitempty"`
	// Fit is how the result fitted its Go type when it was recorded.
	Fit      *Fit   `json:"fit,omitempty"`
	Error    string `json:"error,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// Signals is those that it waits for, and then the one that it received.
	Signals []string `json:"signals,omitempty"`
	// Request is the id of the question that it has received.
	Request string `json:"request,omitempty"`
	// Streamed is the number of its first chunk, if it has succeeded with any.
	Streamed int64  `json:"streamed,omitempty"`
	Child    *Child `json:"child,omitempty"`

	// Began is stored with the run's first step, so that it costs no commit.
	Began *Beginning `json:"began,omitempty"`
	// Notes is all that the step named [NotesStep] has.
	Notes *RunNotes `json:"notes,omitempty"`
}

// A Beginning is what a run remembers of the code under which it began.
type Beginning struct {
	Version int `json:"version,omitempty"`
	// Args is how its arguments fitted their Go type.
	Args *Fit `json:"args,omitempty"`
}

// A Fit compares some JSON with the Go type that reads it. Each list has the paths of fields, in order.
type Fit struct {
	// Extra is in the JSON, with a value, and not in the type. Missing is the reverse.
	Extra   []string `json:"extra,omitempty"`
	Missing []string `json:"missing,omitempty"`
}

// NotesStep is the name under which a run's notes are stored, as if they were a step. Most runs have none.
const NotesStep = Reserved + "notes"

// RunNotes are what a run keeps about its steps. Each list has their [StepRecord.Seq], in order.
type RunNotes struct {
	// Pass is the last [RunState.Pass] whose retry has been carried out.
	Pass int32 `json:"pass,omitempty"`
	// Undoing says that this pass only finishes undo steps, on the way to that outcome.
	Undoing State `json:"undoing,omitempty"`

	// Void is the steps that a retry has set aside. They count as not recorded. Of those, Repeated are
	// to [Repeat], Renewed are to [Renew], and the others are to [Resume].
	Void     []int32 `json:"void,omitempty"`
	Repeated []int32 `json:"repeated,omitempty"`
	Renewed  []int32 `json:"renewed,omitempty"`

	// Fatal is the failed steps whose errors ended the run.
	Fatal []int32 `json:"fatal,omitempty"`
	// Unused is the steps that the code had not asked for when the run ended.
	Unused []int32 `json:"unused,omitempty"`

	// These are for a run that began in format 2. LeastEdition is the [StepRecord.Edition] that all its steps had
	// then. Adopted says that the undos which it had registered by then have been found, and recorded.
	LeastEdition int32 `json:"id_pass,omitempty"`
	Adopted      bool  `json:"adopted,omitempty"`
}

// RedoOf says how a step is to be done again. It is zero unless the step is void.
func (n *RunNotes) RedoOf(seq int32) Redo {
	has := func(list []int32) bool {
		_, found := slices.BinarySearch(list, seq)
		return found
	}
	switch {
	case !has(n.Void):
		return 0
	case has(n.Renewed):
		return Renew
	case has(n.Repeated):
		return Repeat
	}
	return Resume
}

// SortSteps returns a run's steps in the order in which they began, and its notes.
func SortSteps(stored []Step) (steps []Step, notes RunNotes) {
	for _, s := range stored {
		if s.Notes != nil {
			notes = *s.Notes
		} else {
			steps = append(steps, s)
		}
	}
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Compare(a.Seq, b.Seq) })
	return steps, notes
}

// LiveSteps is [SortSteps] without those that are void.
func LiveSteps(stored []Step) (live []Step, notes RunNotes) {
	live, notes = SortSteps(stored)
	return slices.DeleteFunc(live, func(s Step) bool { return notes.RedoOf(s.Seq) != 0 }), notes
}

// OwedUndos returns those of the live steps that are undos and have not succeeded, in the order in which they run.
func OwedUndos(live []Step) []Step {
	owed := slices.DeleteFunc(slices.Clone(live), func(s Step) bool { return s.Kind != UndoStep || s.State == Succeeded })
	order := func(s Step) int32 { return cmp.Or(s.Order, math.MaxInt32-s.Seq) } // format 2 stored only those that had begun
	slices.SortFunc(owed, func(a, b Step) int { return cmp.Or(cmp.Compare(order(b), order(a)), cmp.Compare(b.Seq, a.Seq)) })
	return owed
}

// HasUnrecordedUndos reports whether format 2 left a run with undos that only its code can name.
func HasUnrecordedUndos(live []Step, notes RunNotes) bool {
	return !notes.Adopted && slices.ContainsFunc(live, func(s Step) bool { return s.AfterUndo })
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
	size := fields + len(s.Name) + len(s.Undo) + len(s.Before) + len(s.Result) + len(s.Error) + s.Job.Size()
	if s.Fit != nil {
		for _, path := range slices.Concat(s.Fit.Extra, s.Fit.Missing) {
			size += len(path)
		}
	}
	return size
}

// MayHaveLiveChild reports whether the step has started a job or a batch, and has not seen it succeed.
func (s *Step) MayHaveLiveChild() bool { return s.Child != nil && s.State != Succeeded }

// AwaitsChild reports whether the step has started a job or a batch, and has not had its report.
func (s *Step) AwaitsChild() bool { return s.Child != nil && s.State == Pending }

// ReadSteps reads a run's steps, in no order.
func (q Queue) ReadSteps(ctx context.Context, reader *kv.Reader, id string) ([]Step, error) {
	entries, err := seq.Collect(reader.Scan(ctx, q.stepsSpan(id)), 0)
	if err != nil {
		return nil, err
	}
	return q.decodeSteps(id, entries)
}

func (q Queue) decodeSteps(id string, entries []kv.Entry) (steps []Step, _ error) {
	span := q.stepsSpan(id)
	for _, e := range entries {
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
	var put kv.Op
	if s.Job == nil {
		put = kv.Op{Key: key, Value: lossless.EncodeFlat(&s.StepRecord, nil, s.Size())}
	} else {
		put = kv.Encode(key, s.StepRecord, nil) // a template is not flat
	}
	return kv.Write{
		Verb:   "record step",
		Name:   s.Name,
		Guards: []kv.Guard{kv.WrittenFewerThan(key, s.Writes+1).Or(ErrStepRecorded)},
		Ops:    []kv.Op{put},
	}
}

// PutState is the write of a run's state, which is its job's progress. Commit it with a step.
func (q Queue) PutState(id string, state json.RawMessage) kv.Write {
	return kv.Write{Verb: "save the state of run", Name: id, Ops: []kv.Op{{Key: q.partKey(id, progressPart), Value: state}}}
}
