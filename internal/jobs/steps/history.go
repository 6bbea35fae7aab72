package steps

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// The limits of one run.
const (
	MaxSteps = 10_000
	MaxBytes = 16 << 20
)

const limitRemedy = "have a loop continue as a fresh run, or move work to children"

var (
	errTooManySteps = fmt.Errorf("the run is %w: it has %d steps; %s", check.ErrTooLarge, MaxSteps, limitRemedy)
	errTooManyBytes = fmt.Errorf("the run is %w: its steps would take more than %d MiB; %s", check.ErrTooLarge, MaxBytes>>20, limitRemedy)
)

// A history is a run's steps, as this attempt has read and written them.
type history struct {
	journal Journal

	mu         sync.Mutex
	stored     map[string]schema.Step // by name, with those that are void
	notes      schema.RunNotes
	lastSeq    int32
	lastFinish stamp.Time
	// steps and bytes count what is stored, and what is on its way there. So branches cannot pass a limit together.
	steps, bytes int
	// began is stored with the next step, unless some step has it already.
	began       schema.Beginning
	beganStored bool
}

func newHistory(journal Journal, stored []schema.Step, version int) *history {
	h := &history{journal: journal, stored: make(map[string]schema.Step, len(stored))}
	for i := range stored {
		s := &stored[i]
		h.put(s)
		h.bytes += s.Size()
		if s.Notes == nil {
			h.steps++
		}
	}
	if h.steps == 0 {
		h.began.Version = version
	}
	return h
}

// put takes in a step that is stored. The caller holds the mutex.
func (h *history) put(s *schema.Step) {
	h.stored[s.Name] = *s
	h.lastSeq = max(h.lastSeq, s.Seq)
	h.lastFinish = max(h.lastFinish, s.Finished)
	if s.Notes != nil {
		h.notes = *s.Notes
	}
	if s.Began != nil {
		h.began = *s.Began
		h.beganStored = true
	}
}

// find returns the named step as it is recorded, or a new one that is pending.
func (h *history) find(name string, kind schema.StepKind) *step {
	h.mu.Lock()
	defer h.mu.Unlock()
	old, isStored := h.stored[name]
	old.Edition = max(old.Edition, h.notes.LeastEdition)
	redo := h.notes.RedoOf(old.Seq)
	if isStored && redo == 0 {
		return &step{Step: old}
	}

	s := &step{isNew: true, redo: redo, setAside: old.StepRecord}
	s.Name = name
	s.Writes = old.Writes
	h.lastSeq++
	s.StepRecord = schema.StepRecord{Kind: kind, State: schema.Pending, Seq: h.lastSeq, Edition: old.Edition, Began: old.Began}
	if redo == schema.Renew {
		s.Edition++
	}
	return s
}

func (h *history) hasSucceeded(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.stored[name]
	return s.State == schema.Succeeded && h.notes.RedoOf(s.Seq) == 0
}

func (h *history) nextSeq() int32 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastSeq++
	return h.lastSeq
}

// admit counts a step that has never been stored, or fails if the run has no room for it.
func (h *history) admit() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.steps >= MaxSteps {
		return errTooManySteps
	}
	h.steps++
	return nil
}

// all returns what is stored, in no order.
func (h *history) all() []schema.Step {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.stored))
}

// live is [schema.LiveSteps].
func (h *history) live() ([]schema.Step, schema.RunNotes) { return schema.LiveSteps(h.all()) }

func (h *history) size() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.bytes
}

// saveWithinLimit is save for the steps of a run that goes forward. It fails with errTooManyBytes.
func (h *history) saveWithinLimit(ctx context.Context, e *Entry) error {
	return h.saveUpTo(ctx, e, MaxBytes)
}

// save records an entry, whatever the run's size. A run can always be undone.
func (h *history) save(ctx context.Context, e *Entry) error { return h.saveUpTo(ctx, e, math.MaxInt) }

func (h *history) saveUpTo(ctx context.Context, e *Entry, limit int) error {
	growth, err := h.reserve(e, limit)
	if err != nil {
		return err
	}
	reserved := e.size()
	err = h.journal.Save(ctx, e)

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.bytes -= growth
		return err
	}
	e.NewResult = false
	h.bytes += e.size() - reserved
	for _, s := range e.Steps() {
		s.Writes++
		h.put(s)
	}
	return nil
}

// reserve makes an entry ready to save, and counts the bytes that it adds.
func (h *history) reserve(e *Entry, limit int) (growth int, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	growth = e.size()
	for _, s := range e.Steps() {
		if old, ok := h.stored[s.Name]; ok {
			growth -= old.Size()
		}
	}
	if growth > 0 && h.bytes+growth > limit {
		return 0, errTooManyBytes
	}
	h.bytes += growth
	if !h.beganStored && e.Step.Notes == nil {
		e.Step.Began = new(h.began)
	}
	return growth, nil
}

func (h *history) saveNotes(ctx context.Context, notes schema.RunNotes) error {
	h.mu.Lock()
	s := schema.Step{Name: schema.NotesStep, Writes: h.stored[schema.NotesStep].Writes}
	h.mu.Unlock()
	s.Notes = &notes
	return h.save(ctx, &Entry{Step: &s})
}

// version is that of the workflow under which the run began.
func (h *history) version() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.began.Version
}

// argsFit returns how the run's arguments fitted their type at first. If that is not stored yet, it is now.
func (h *history) argsFit(now *schema.Fit) *schema.Fit {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.beganStored {
		h.began.Args = now
	}
	return h.began.Args
}

// isOfFormat2 reports whether all the run's steps were stored by format 2.
func (h *history) isOfFormat2() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.beganStored
}
