package schema

import (
	"slices"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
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
	// LastState is the outcome of the job of the tick at Last, once it has one.
	LastState State `json:"last_state,omitempty"`
	Gaps      []Gap `json:"gaps,omitempty"`
	// Recent is the latest stretches of ticks that fared alike, oldest first.
	Recent []Stretch `json:"recent,omitempty"`
	// Early is the instants whose ticks a calendar has moved to an earlier day, and that have fired.
	Early []stamp.Time `json:"early,omitempty"`
	// ZoneRules is the release of the zones' rules that its leader has, if its zone is not UTC.
	ZoneRules string `json:"zone_rules,omitempty"`
}

// A Fate is what became of a tick.
type Fate string

// The fates. The first three made a job.
const (
	Fired      Fate = "fired"
	Replaced   Fate = "replaced"
	Moved      Fate = "moved"
	Retried    Fate = "retried"
	Missed     Fate = "missed"
	Overlapped Fate = "overlapped"
	Blocked    Fate = "blocked"
	Repeated   Fate = "repeated"
	Paused     Fate = "paused"
)

// A Stretch is ticks in a row that had one fate.
type Stretch struct {
	Fate  Fate       `json:"fate"`
	First stamp.Time `json:"first"`
	Last  stamp.Time `json:"last"`
	Count int64      `json:"count"`
}

// maxStretches bounds a position, which is written for each tick.
const maxStretches = 10

// Note adds to [Position.Recent]. It never changes the slice that p had, which the stored position shares.
func (p *Position) Note(s Stretch) {
	kept := p.Recent
	if last := len(kept) - 1; last >= 0 && kept[last].Fate == s.Fate && kept[last].Last < s.First {
		s.First = kept[last].First
		s.Count += kept[last].Count
		kept = kept[:last]
	}
	p.Recent = append(slices.Clip(kept[max(len(kept)+1-maxStretches, 0):]), s)
}

// Equal reports whether two positions are the same.
func (p *Position) Equal(q *Position) bool {
	return p.Incarnation == q.Incarnation && p.Generation == q.Generation &&
		p.Through == q.Through && p.Last == q.Last && p.Next == q.Next &&
		p.Ticks == q.Ticks && p.Skipped == q.Skipped &&
		p.Outcome == q.Outcome && p.OutcomeAt == q.OutcomeAt && p.LastState == q.LastState &&
		p.ZoneRules == q.ZoneRules &&
		slices.Equal(p.Gaps, q.Gaps) && slices.Equal(p.Recent, q.Recent) && slices.Equal(p.Early, q.Early)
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
	latest   Stretch // of [Position.Recent]
}

// NotedIn returns what a later position has added to this one's [Position.Recent].
func (v PositionVersion) NotedIn(later *Position) []Stretch {
	added := later.Recent
	i := slices.IndexFunc(added, func(s Stretch) bool { return s.Fate == v.latest.Fate && s.First == v.latest.First })
	if i >= 0 {
		added = slices.Clone(added[i:])
		added[0].Count -= v.latest.Count
	}
	return added
}

// DecodePosition reads a position's key. A corrupt one is zero, and can be replaced.
func DecodePosition(e kv.Entry) (Position, PositionVersion, error) {
	position, unknown, err := kv.Decode[Position](e)
	version := PositionVersion{revision: e.Revision(), unknown: unknown}
	if n := len(position.Recent); n > 0 {
		version.latest = position.Recent[n-1]
	}
	return position, version, err
}
