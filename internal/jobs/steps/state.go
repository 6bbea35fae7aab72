package steps

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"

	"github.com/tenure/tenure/internal/jobs/handler"
)

// A state is what the function has last published, until that has been saved. It goes with the next step that is recorded, and so costs no commit.
type state struct {
	// saving is held during a save that has it, so that no older one lands later.
	saving sync.Mutex

	mu      sync.Mutex
	unsaved json.RawMessage
	setIn   *branch
}

// SetState publishes a value. While the function is only called to find its undos, that does nothing.
func (r *Run) SetState(ctx context.Context, value json.RawMessage) {
	b, isInStep := ctx.Value(branchKey{}).(*branch)
	isInStep = isInStep && b.step != ""
	if r.mode != advancing && !isInStep {
		return
	}
	if !isInStep {
		b = r.branchOf(ctx)
	}
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.unsaved = value
	r.state.setIn = b
}

// passed notes that a branch has come to a step which an earlier attempt has finished. What was set on the way there is old.
func (s *state) passed(b *branch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsaved != nil && (b.isWithin(s.setIn) || s.setIn.isWithin(b)) {
		s.unsaved = nil
	}
}

// with calls save with the value that is to be saved, or with nil.
func (s *state) with(call *handler.Call, save func(json.RawMessage) error) error {
	if s.peek() == nil {
		return save(nil)
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	value := s.peek()
	if err := save(value); err != nil || value == nil {
		return err
	}
	call.Edit(func(o *handler.Output) { o.Progress = value })
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes.Equal(s.unsaved, value) {
		s.unsaved = nil
	}
	return nil
}

func (s *state) peek() json.RawMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unsaved
}

// saveState is for what was set after the last step.
func (a *attempt) saveState() error {
	return a.state.with(a.Call, func(value json.RawMessage) error {
		if value == nil || bytes.Equal(value, a.Call.Output().Progress) {
			return nil
		}
		_, err := a.Call.Committer.Commit(a.ctx, value, nil)
		return err
	})
}
