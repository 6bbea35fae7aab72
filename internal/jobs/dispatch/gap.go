package dispatch

import (
	"math"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// maxGaps bounds a position. Most gaps are outages, and are never reopened.
const maxGaps = 4

// addGap never changes the slice that p had, which the stored position shares.
func addGap(p *schema.Position, g schema.Gap) {
	if !g.Through.FarAfter(g.After) {
		return
	}
	gaps := slices.Clone(p.Gaps)
	if len(gaps) >= maxGaps {
		oldest := max(slices.IndexFunc(gaps, func(g schema.Gap) bool { return !g.Reopened }), 0)
		gaps = slices.Delete(gaps, oldest, oldest+1)
	}
	gaps = append(gaps, g)
	p.Gaps = gaps
}

// isOpen reports whether a leader at the given time may fire the gap's instants.
func isOpen(p *schema.Position, g schema.Gap, now stamp.Time) bool {
	ahead := p.Through.FarAfter(now) || g.Reopened && p.Through > now
	return ahead && !now.FarAfter(g.Through)
}

// Passed reports whether an instant has fired, or never will.
func Passed(p *schema.Position, instant, now stamp.Time) bool {
	return instant <= p.Through && !slices.ContainsFunc(p.Gaps, func(g schema.Gap) bool {
		return g.After < instant && instant <= g.Through && isOpen(p, g, now)
	})
}

// openGap returns the index of the first open gap that has an instant left, or -1.
func (s *Schedule) openGap(p *schema.Position, now stamp.Time) int {
	return slices.IndexFunc(p.Gaps, func(g schema.Gap) bool {
		if !isOpen(p, g, now) {
			return false
		}
		next := s.Next(max(g.After, s.Since))
		return next != 0 && next <= g.Through
	})
}

// Cursor is the time after which the schedule's next instant comes.
func (s *Schedule) Cursor(p *schema.Position, now stamp.Time) stamp.Time {
	if i := s.openGap(p, now); i >= 0 {
		return max(p.Gaps[i].After, s.Since)
	}
	return p.Through
}

// passDue moves past the instants that are due, and returns the one to fire, or none.
func (s *Schedule) passDue(p *schema.Position, now stamp.Time) stamp.Time {
	if i := s.openGap(p, now); i >= 0 {
		return s.passDueInGap(p, i, now)
	}
	instant, skipped, through := s.due(p.Through, now)
	if skipped > 0 {
		gap := schema.Gap{After: p.Through, Through: through, Skipped: skipped}
		if instant != 0 {
			gap.Through = instant - 1
		}
		addGap(p, gap)
	}
	s.noteUnfired(p, through, instant, skipped)
	p.Through = through
	p.Skipped += skipped
	return instant
}

func (s *Schedule) passDueInGap(p *schema.Position, i int, now stamp.Time) stamp.Time {
	gap := p.Gaps[i]
	within := s.Instants
	within.End = stamp.Earliest(within.End, gap.Through)
	cursor := max(gap.After, s.Since)
	instant, skipped, through := within.due(cursor, now)
	if through == cursor {
		return 0
	}
	p.Gaps = slices.Clone(p.Gaps)
	p.Gaps[i] = schema.Gap{After: through, Through: gap.Through, Reopened: true}
	p.Skipped += skipped - gap.Skipped
	return instant
}

// noteUnfired records why the instants that the position is about to pass made no job, but for the one that is to fire.
func (s *Schedule) noteUnfired(p *schema.Position, through, instant stamp.Time, missed int64) {
	if missed > 0 {
		_, last := s.Walk(p.Through, through, missed)
		p.Note(schema.Stretch{Fate: schema.Missed, First: s.Next(p.Through), Last: last, Count: missed})
	}
	if instant != 0 || missed > 0 {
		s.noteBlocked(p, through)
	}
}

// noteBlocked records the instants that the calendar has blocked, from the position up to a time.
func (s *Schedule) noteBlocked(p *schema.Position, through stamp.Time) {
	for _, r := range s.calendar.from(p.Through) {
		if r.From > through {
			break
		}
		after := max(r.From-1, p.Through)
		if count, last := s.walkPlain(after, min(r.To-1, through), math.MaxInt64); count > 0 {
			p.Note(schema.Stretch{Fate: schema.Blocked, First: s.nextPlain(after), Last: last, Count: count})
		}
	}
}

// notePaused records the instants of the latest pause, from the position up to a time, and those that were blocked just before it.
func (s *Schedule) notePaused(p *schema.Position, through stamp.Time) {
	if s.pause.From == 0 {
		return
	}
	if p.Through != 0 && p.Through >= s.calendarEdited && p.Through < s.pause.From {
		s.noteBlocked(p, s.pause.From)
	}
	after := max(s.pause.From, p.Through)
	through = stamp.Earliest(through, s.pause.To)
	if through <= after {
		return
	}
	if count, last := s.Walk(after, through, math.MaxInt64); count > 0 {
		p.Note(schema.Stretch{Fate: schema.Paused, First: s.Next(after), Last: last, Count: count})
	}
}

// Recent is [schema.Position.Recent], with the ticks that have passed since in a pause or on the calendar. The leader notes those only
// when it next moves the position.
func (s *Schedule) Recent(p schema.Position, now stamp.Time) []schema.Stretch {
	s.notePaused(&p, now)
	p.Through = max(p.Through, s.Since)
	if !s.Paused && (s.MaxTicks == 0 || p.Ticks < s.MaxTicks) {
		s.noteBlocked(&p, now)
	}
	return p.Recent
}
