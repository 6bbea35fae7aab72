package schema

import (
	"slices"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// A Position is how far a schedule has got. It is also its status.
type Position struct {
	Incarnation int64      `json:"incarnation"`
	Generation  int64      `json:"generation"`
	Through     stamp.Time `json:"through,omitempty"` // each instant up to here has fired or was skipped
	Last        stamp.Time `json:"last,omitempty"`
	Next        stamp.Time `json:"next,omitempty"`
	Ticks       int64      `json:"ticks,omitempty"`
	Skipped     int64      `json:"skipped,omitempty"`
	Outcome     State      `json:"outcome,omitempty"`
	OutcomeAt   stamp.Time `json:"outcome_at,omitempty"`
	Gaps        []Gap      `json:"gaps,omitempty"`
}

// Equal reports whether two positions are the same.
func (p *Position) Equal(q *Position) bool {
	return p.Incarnation == q.Incarnation && p.Generation == q.Generation &&
		p.Through == q.Through && p.Last == q.Last && p.Next == q.Next &&
		p.Ticks == q.Ticks && p.Skipped == q.Skipped &&
		p.Outcome == q.Outcome && p.OutcomeAt == q.OutcomeAt &&
		slices.Equal(p.Gaps, q.Gaps)
}

// A Gap is a span of time whose instants were all passed over as missed, so that none has
// had a job.
//
// A leader whose clock is far ahead leaves a position in the future, and a gap behind it.
// [Position.Through] never moves back, or an instant could fire twice. Instead a leader that
// finds its own time inside a gap fires that gap's instants, and shrinks the gap as it goes.
type Gap struct {
	After   stamp.Time `json:"after"`
	Through stamp.Time `json:"through"`
	// Skipped is what the gap added to [Position.Skipped]. Reopening takes that back.
	Skipped  int64 `json:"skipped,omitempty"`
	Reopened bool  `json:"reopened,omitempty"`
}

// A PositionVersion is what a leader must remember of a stored position to write the next.
type PositionVersion struct {
	revision int64
	unknown  lossless.Unknown
}

// DecodePosition reads a position's key. A corrupt one is zero, and can be replaced.
func DecodePosition(e kv.Entry) (Position, PositionVersion, error) {
	position, unknown, err := kv.Decode[Position](e)
	return position, PositionVersion{revision: e.Revision(), unknown: unknown}, err
}
