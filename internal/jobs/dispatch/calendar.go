package dispatch

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// MaxMoveDays is how far a tick is moved to find a free day. If there is none so near, it is skipped.
const MaxMoveDays = 31

// reach is the same as a duration, with room for a change of offset.
const reach = (MaxMoveDays + 1) * 24 * time.Hour

// A calendar is the times at which a schedule must not fire: sorted, and with gaps between them.
type calendar []schema.TimeRange

func newCalendar(spec *schema.CalendarSpec, zone *time.Location) calendar {
	all := slices.Clone(spec.Ranges)
	for _, text := range spec.Dates {
		if date, err := time.Parse(time.DateOnly, text); err == nil {
			all = append(all, schema.TimeRange{From: startOfDay(date, zone), To: startOfDay(date.AddDate(0, 0, 1), zone)})
		}
	}
	slices.SortFunc(all, func(a, b schema.TimeRange) int { return cmp.Compare(a.From, b.From) })
	var merged calendar
	for _, r := range all {
		if last := len(merged) - 1; last >= 0 && r.From <= merged[last].To {
			merged[last].To = max(merged[last].To, r.To)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func startOfDay(date time.Time, zone *time.Location) stamp.Time {
	return stamp.Of(cron.FirstInstant(date, zone))
}

// from returns the ranges that end after a time.
func (c calendar) from(at stamp.Time) calendar {
	i, _ := slices.BinarySearchFunc(c, at+1, func(r schema.TimeRange, at stamp.Time) int { return cmp.Compare(r.To, at) })
	return c[i:]
}

func (c calendar) blocks(at stamp.Time) bool {
	later := c.from(at)
	return len(later) > 0 && later[0].From <= at
}

// nextFree returns the first instant of the expression, after a time, that the calendar does not block.
func (c Instants) nextFree(after stamp.Time) stamp.Time {
	for {
		next := c.nextPlain(after)
		if next == 0 || !c.calendar.blocks(next) {
			return next
		}
		after = c.calendar.from(next)[0].To - 1
	}
}

// moves yields the blocked instants from one time to another, each with where the policy moves it.
func (c Instants) moves(from, to stamp.Time) iter.Seq2[stamp.Time, stamp.Time] {
	return func(yield func(origin, moved stamp.Time) bool) {
		for _, r := range c.calendar.from(from) {
			if r.From > to {
				return
			}
			for at := c.nextPlain(max(r.From, from) - 1); at != 0 && at < min(r.To, to+1); at = c.nextPlain(at) {
				if moved := c.move(at); moved != 0 && !yield(at, moved) {
					return
				}
			}
		}
	}
}

// move returns the same time of day on the nearest day on which that is free, or none.
func (c Instants) move(at stamp.Time) stamp.Time {
	direction := 1
	if c.Blocked == schema.BlockedPrevious {
		direction = -1
	}
	wall := cron.WallTime(at.Time(), c.expr.Zone())
	for days := 1; days <= MaxMoveDays; days++ {
		moved := stamp.Of(cron.FirstInstant(wall.AddDate(0, 0, direction*days), c.expr.Zone()))
		if !c.calendar.blocks(moved) {
			return moved
		}
	}
	return 0
}

// nextWithMoves is the first of the free instants and the moved ones. Ticks that meet are one.
func (c Instants) nextWithMoves(after stamp.Time) stamp.Time {
	best := c.nextFree(after)
	for origin, moved := range c.moves(after.Add(-reach), schema.Never) {
		if best != 0 && origin > best.Add(reach) {
			break
		}
		if moved > after && moved >= c.Start && (c.End == 0 || moved <= c.End) {
			best = stamp.Earliest(best, moved)
		}
	}
	return best
}

// walkFree is [Instants.Walk] for a schedule that skips its blocked instants.
func (c Instants) walkFree(after, until stamp.Time, limit int64) (n int64, last stamp.Time) {
	last = after
	walk := func(from, to stamp.Time) {
		if count, end := c.walkPlain(from, to, limit-n); count > 0 {
			n += count
			last = end
		}
	}
	for _, r := range c.calendar.from(after) {
		if r.From > until {
			break
		}
		walk(after, r.From-1)
		after = r.To - 1
	}
	walk(after, until)
	return n, last
}

// isRepeat reports whether an instant is only here because an edit of the calendar has moved, or moved back, a tick that
// has fired. Otherwise it notes the ticks that fire early with it.
//
// A tick that is moved to a later day has fired if a tick at or after its own time had before the edit.
func (s *Schedule) isRepeat(p *schema.Position, instant stamp.Time) bool {
	if s.Calendar == "" {
		return false
	}
	early := slices.DeleteFunc(slices.Clone(p.Early), func(origin stamp.Time) bool { return origin.Add(reach) < instant })
	p.Early = nil
	if len(early) > 0 {
		p.Early = early
	}
	if s.nextPlain(instant-1) == instant {
		return slices.Contains(early, instant)
	}
	repeat := true
	for origin, moved := range s.moves(instant.Add(-reach), instant.Add(reach)) {
		if moved != instant || slices.Contains(early, origin) || origin <= min(p.Last, s.calendarEdited) {
			continue
		}
		repeat = false
		if origin > instant {
			p.Early = append(p.Early, origin)
		}
	}
	return repeat
}
