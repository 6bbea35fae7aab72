// Package attempt is the inside of a scheduler.Attempt, shared by the real worker
// and the one that package schedulertest provides.
package attempt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/store"
)

// A State is what a handler is given, and what it leaves behind.
type State struct {
	ID, Kind, Queue, Schedule string
	Number                    int
	Token                     int64
	ScheduledAt               time.Time
	Fence                     func() store.Write
	// Commit applies writes under the fence and, unless it is nil, saves progress.
	Commit func(ctx context.Context, progress json.RawMessage, writes []store.Write) (int64, error)

	mu    sync.Mutex
	notes Notes
}

// Notes are the parts of a [State] that a handler changes.
type Notes struct {
	Progress, Result json.RawMessage
	Staged           []store.Write
}

// Edit changes the notes.
func (s *State) Edit(change func(*Notes)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.notes)
}

// Notes returns the notes as they stand.
func (s *State) Notes() Notes {
	s.mu.Lock()
	defer s.mu.Unlock()
	notes := s.notes
	notes.Staged = slices.Clone(notes.Staged)
	return notes
}

// A Steer is an error by which a handler says what should happen next.
type Steer struct {
	Err    error
	Final  bool          // do not retry
	Snooze bool          // this was no failure
	After  time.Duration // unless Final, when to run again
}

func (s *Steer) Error() string { return s.Err.Error() }

func (s *Steer) Unwrap() error { return s.Err }

// SteerOf returns the steer in err, or nil.
func SteerOf(err error) *Steer {
	steer, _ := errors.AsType[*Steer](err)
	return steer
}

// Args decodes a job's arguments. A job without any has the zero A.
func Args[A any](data json.RawMessage) (args A, err error) {
	if len(data) > 0 {
		if err = json.Unmarshal(data, &args); err != nil {
			err = fmt.Errorf("the arguments do not decode: %w", err)
		}
	}
	return args, err
}
