package dispatch

import (
	"slices"

	"github.com/tenure/tenure/internal/stamp"
)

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

// maxGaps bounds a position. Most gaps are outages, and are never reopened.
const maxGaps = 4

// addGap never changes the slice that p had, which the stored position shares.
func (p *Position) addGap(g Gap) {
	if !g.Through.FarAfter(g.After) {
		return
	}
	gaps := slices.Clone(p.Gaps)
	if len(gaps) >= maxGaps {
		oldest := max(slices.IndexFunc(gaps, func(g Gap) bool { return !g.Reopened }), 0)
		gaps = slices.Delete(gaps, oldest, oldest+1)
	}
	gaps = append(gaps, g)
	p.Gaps = gaps
}

// isOpen reports whether a leader at the given time may fire the gap's instants.
func (p *Position) isOpen(g Gap, now stamp.Time) bool {
	ahead := p.Through.FarAfter(now) || g.Reopened && p.Through > now
	return ahead && !now.FarAfter(g.Through)
}

// Passed reports whether an instant has fired, or never will.
func (p *Position) Passed(instant, now stamp.Time) bool {
	return instant <= p.Through && !slices.ContainsFunc(p.Gaps, func(g Gap) bool {
		return g.After < instant && instant <= g.Through && p.isOpen(g, now)
	})
}

// openGap returns the index of the first open gap that has an instant left, or -1.
func (p *Position) openGap(spec *Schedule, now stamp.Time) int {
	return slices.IndexFunc(p.Gaps, func(g Gap) bool {
		if !p.isOpen(g, now) {
			return false
		}
		next := spec.Next(max(g.After, spec.Since))
		return next != 0 && next <= g.Through
	})
}

// Cursor is the time after which the schedule's next instant comes.
func (p *Position) Cursor(spec *Schedule, now stamp.Time) stamp.Time {
	if i := p.openGap(spec, now); i >= 0 {
		return max(p.Gaps[i].After, spec.Since)
	}
	return p.Through
}

// passDue moves past the instants that are due, and returns the one to fire, or none.
func (p *Position) passDue(spec *Schedule, now stamp.Time) stamp.Time {
	if i := p.openGap(spec, now); i >= 0 {
		return p.passDueInGap(i, spec, now)
	}
	instant, skipped, through := spec.due(p.Through, now)
	if skipped > 0 {
		gap := Gap{After: p.Through, Through: through, Skipped: skipped}
		if instant != 0 {
			gap.Through = instant - 1
		}
		p.addGap(gap)
	}
	p.Through = through
	p.Skipped += skipped
	return instant
}

func (p *Position) passDueInGap(i int, spec *Schedule, now stamp.Time) stamp.Time {
	gap := p.Gaps[i]
	within := spec.Calendar
	within.End = stamp.Earliest(within.End, gap.Through)
	cursor := max(gap.After, spec.Since)
	instant, skipped, through := within.due(cursor, now)
	if through == cursor {
		return 0
	}
	p.Gaps = slices.Clone(p.Gaps)
	p.Gaps[i] = Gap{After: through, Through: gap.Through, Reopened: true}
	p.Skipped += skipped - gap.Skipped
	return instant
}
