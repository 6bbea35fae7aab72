package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// The limits of one run.
const (
	MaxSteps = 10_000
	MaxBytes = 16 << 20
)

// A history is a run's steps, as this attempt has read and written them.
type history struct {
	journal Journal

	mu      sync.Mutex
	stored  map[string]schema.Step // by name, with those that are void
	notes   schema.RunNotes
	lastSeq int32
	bytes   int
}

func newHistory(journal Journal, stored []schema.Step) *history {
	h := &history{journal: journal, stored: make(map[string]schema.Step, len(stored))}
	for i := range stored {
		h.put(&stored[i])
	}
	return h
}

func (h *history) put(s *schema.Step) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if old, ok := h.stored[s.Name]; ok {
		h.bytes -= old.Size()
	}
	h.stored[s.Name] = *s
	h.bytes += s.Size()
	h.lastSeq = max(h.lastSeq, s.Seq)
	if s.Notes != nil {
		h.notes = *s.Notes
	}
}

// find returns the named step, or a new one that is pending.
func (h *history) find(name string, kind schema.StepKind) (s schema.Step, recorded bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, recorded = h.stored[name]
	if _, void := slices.BinarySearch(h.notes.Void, s.Seq); recorded && !void {
		return s, true
	}
	h.lastSeq++
	s.Name = name
	s.StepRecord = schema.StepRecord{Kind: kind, State: schema.Pending, Seq: h.lastSeq}
	return s, false
}

// checkRoom fails if the run may not begin a step that has never been stored.
func (h *history) checkRoom() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	const remedy = "have a loop continue as a fresh run, or move work to children"
	switch {
	case len(h.stored) >= MaxSteps:
		return fmt.Errorf("the run is %w: it has %d steps; %s", check.ErrTooLarge, MaxSteps, remedy)
	case h.bytes >= MaxBytes:
		return fmt.Errorf("the run is %w: its steps take %d MiB; store large results elsewhere, %s", check.ErrTooLarge, MaxBytes>>20, remedy)
	}
	return nil
}

// live is [schema.LiveSteps].
func (h *history) live() ([]schema.Step, schema.RunNotes) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return schema.LiveSteps(slices.Collect(maps.Values(h.stored)))
}

func (h *history) size() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.bytes
}

func (h *history) save(ctx context.Context, e *Entry) error {
	if err := h.journal.Save(ctx, e); err != nil {
		return err
	}
	e.Step.Writes++
	h.put(e.Step)
	return nil
}

func (h *history) saveNotes(ctx context.Context, notes schema.RunNotes) error {
	h.mu.Lock()
	s := schema.Step{Name: schema.NotesStep, Writes: h.stored[schema.NotesStep].Writes}
	h.mu.Unlock()
	s.Notes = &notes
	return h.save(ctx, &Entry{Step: &s})
}
