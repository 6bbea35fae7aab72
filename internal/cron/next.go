package cron

import (
	"math/bits"
	"slices"
	"time"
)

// Next returns the first instant strictly after the given one, in UTC, or the
// zero time if there is none.
//
// Across a change of a zone's offset, a fixed time that is skipped fires once, at
// the first instant after the gap, and one that repeats fires the first time
// only. An expression whose minute or hour starts with a star follows real time.
// The rule needs no memory of earlier ticks, so any leader gets the same answer.
func (e Expr) Next(after time.Time) time.Time {
	after = after.UTC()
	if e.IsManual() {
		return time.Time{}
	}
	if e.every > 0 {
		past := (after.UnixMicro() - e.Anchor.UnixMicro()) % e.every.Microseconds()
		if past < 0 {
			past += e.every.Microseconds()
		}
		return after.Truncate(time.Microsecond).Add(e.every - time.Duration(past)*time.Microsecond)
	}
	// Within one period of the zone, wall time is UTC plus a constant.
	horizon := e.horizon(after)
	for p := e.period(after); after.Before(horizon); p = e.period(p.end) {
		from := after.Add(p.offset)
		if e.fixed && !p.start.IsZero() {
			// Wall times up to here have been seen under the previous offset.
			if seen := p.start.Add(e.period(p.start.Add(-1)).offset - 1); seen.After(from) {
				from = seen
			}
		}
		wall := e.nextWall(from)
		switch at := wall.Add(-p.offset); {
		case wall.IsZero():
			return wall
		case p.end.IsZero() || at.Before(p.end):
			return at
		case e.fixed && wall.Before(p.end.Add(e.period(p.end).offset)):
			return p.end
		}
		after = p.end.Add(-1)
	}
	return time.Time{}
}

// horizon is how far to search.
func (e Expr) horizon(after time.Time) time.Time {
	if e.rule != nil || e.years != nil {
		return after.AddDate(400, 0, 0) // nextWall says when there is no more
	}
	return after.AddDate(searchYears, 0, 0)
}

// nextWall is [Expr.Next] on wall-clock times.
func (e Expr) nextWall(after time.Time) time.Time {
	if e.rule != nil {
		return e.rule.next(after)
	}
	for {
		wall := e.match.Next(after)
		i, allowed := slices.BinarySearch(e.years, wall.Year())
		switch {
		case e.years == nil || allowed || wall.IsZero():
			return wall
		case i == len(e.years):
			return time.Time{}
		}
		after = time.Date(e.years[i], time.January, 1, 0, 0, -1, 0, time.UTC)
	}
}

// WallTime returns what a zone's clocks show at an instant, as if that were in UTC.
func WallTime(at time.Time, zone *time.Location) time.Time {
	_, offset := at.In(zone).Zone()
	return at.UTC().Add(time.Duration(offset) * time.Second)
}

// FirstInstant is the inverse of [WallTime], by the rule that [Expr.Next] has for a fixed time.
func FirstInstant(wall time.Time, zone *time.Location) time.Time {
	e := Expr{zone: zone}
	for p := e.period(wall.Add(-day)); ; p = e.period(p.end) {
		switch at := wall.Add(-p.offset); {
		case at.Before(p.start):
			return p.start
		case p.end.IsZero() || at.Before(p.end):
			return at
		}
	}
}

// A period is a stretch of time with one offset. A zero bound is open.
type period struct {
	start, end time.Time
	offset     time.Duration
}

func (e Expr) period(at time.Time) period {
	local := at.In(e.zone)
	_, offset := local.Zone()
	start, end := local.ZoneBounds()
	if !end.IsZero() && !end.After(at) {
		end = at.Add(time.Hour) // ZoneBounds does this on the last day of a leap year
	}
	return period{start: start.UTC(), end: end.UTC(), offset: time.Duration(offset) * time.Second}
}

// Walk passes the instants in (after, until], at most limit of them, and returns
// how many it passed and the last. If there was none, last is after. It takes
// whole minutes and hours at a stride, so a long outage is counted quickly.
func (e Expr) Walk(after, until time.Time, limit int64) (n int64, last time.Time) {
	last = after
	for n < limit {
		next := e.Next(last)
		if next.IsZero() || next.After(until) {
			break
		}
		count, end := e.stride(last, next, until, limit-n)
		n += count
		last = end
	}
	return n, last
}

// stride returns how many instants, from next on, can be passed at once, and the
// last of them.
func (e Expr) stride(last, next, until time.Time, limit int64) (int64, time.Time) {
	if e.every > 0 {
		more := min(limit-1, int64(until.Sub(next)/e.every))
		return more + 1, next.Add(time.Duration(more) * e.every)
	}
	if e.rule != nil {
		return 1, next // it fires at most once a minute
	}
	p := e.period(next)
	seconds := e.match.Second &^ star
	minutes := e.match.Minute &^ star
	perMinute := int64(bits.OnesCount64(seconds))
	lastSecond := time.Duration(bits.Len64(seconds)-1) * time.Second
	for _, unit := range [...]struct {
		length, last time.Duration
		count        int64
	}{
		{
			length: time.Hour,
			last:   time.Duration(bits.Len64(minutes)-1)*time.Minute + lastSecond,
			count:  perMinute * int64(bits.OnesCount64(minutes)),
		},
		{length: time.Minute, last: lastSecond, count: perMinute},
	} {
		start := next.Add(p.offset).Truncate(unit.length).Add(-p.offset)
		end := start.Add(unit.last)
		// Just after a change of offset, fixed times are skipped or merged.
		steady := start.After(p.start.Add(3*time.Hour)) && (p.end.IsZero() || end.Before(p.end))
		if steady && last.Before(start) && !end.After(until) && unit.count <= limit {
			return unit.count, end
		}
	}
	return 1, next
}
