package dispatch

import (
	"cmp"
	"hash/fnv"
	"math"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/jobs/schema"
)

const (
	// DefaultMaxMissed bounds the ticks that [schema.MissedAll] makes up.
	DefaultMaxMissed = 100
	// A lone tick that is later than this counts as missed.
	tolerance = time.Minute
)

// Instants is a timetable that is ready to be asked.
type Instants struct {
	schema.Timetable
	name     string
	expr     cron.Expr
	calendar calendar
}

// NewInstants parses the timetable of the named schedule. Intervals count from
// its start or, if it has none, from anchor.
func NewInstants(name string, t schema.Timetable, anchor stamp.Time) (Instants, error) {
	expr, err := cron.Spec{Text: t.Cron, Zone: t.Zone, Dialect: t.Dialect, Start: t.Start.Time()}.Parse()
	expr.Anchor = cmp.Or(t.Start, anchor).Time()
	return Instants{Timetable: t, name: name, expr: expr}, err
}

// Expr is the timetable's expression.
func (c Instants) Expr() cron.Expr { return c.expr }

// WithCalendar returns the instants that are left once a calendar has blocked, or moved, some.
func (c Instants) WithCalendar(spec *schema.CalendarSpec) Instants {
	c.calendar = newCalendar(spec, c.expr.Zone())
	return c
}

func (c Instants) movesTicks() bool {
	return c.calendar != nil && (c.Blocked == schema.BlockedNext || c.Blocked == schema.BlockedPrevious)
}

// Next returns the first instant after the given one, or none.
func (c Instants) Next(after stamp.Time) stamp.Time {
	if c.movesTicks() {
		return c.nextWithMoves(after)
	}
	return c.nextFree(after)
}

// Walk is [cron.Expr.Walk] for the instants of [Instants.Next].
func (c Instants) Walk(after, until stamp.Time, limit int64) (n int64, last stamp.Time) {
	if !c.movesTicks() {
		return c.walkFree(after, until, limit)
	}
	last = after
	for next := c.Next(last); n < limit && next != 0 && next <= until; next = c.Next(last) {
		n++
		last = next
	}
	return n, last
}

func (c Instants) from(after stamp.Time) time.Time {
	return time.UnixMicro(int64(max(after, c.Start-1)))
}

// nextPlain is [Instants.Next] without the calendar.
func (c Instants) nextPlain(after stamp.Time) stamp.Time {
	next := stamp.Of(c.expr.Next(c.from(after)))
	if c.End != 0 && next > c.End {
		return 0
	}
	return next
}

// walkPlain is [cron.Expr.Walk] between the timetable's start and end.
func (c Instants) walkPlain(after, until stamp.Time, limit int64) (int64, stamp.Time) {
	n, last := c.expr.Walk(c.from(after), stamp.Earliest(until, c.End).Time(), limit)
	return n, stamp.Of(last)
}

// fireTime is when the tick of an instant becomes a job. Jitter never carries it
// past the next instant, so ticks stay in order.
func (c Instants) fireTime(instant stamp.Time) stamp.Time {
	if c.Jitter <= 0 || instant == 0 {
		return instant
	}
	room := c.Jitter
	if next := c.Next(instant); next != 0 {
		room = min(room, next.Sub(instant))
	}
	return instant.Add(spread(c.name, int64(instant), room))
}

// due applies the policy on missed ticks to those after cursor. It returns the
// instant to fire now, or none; how many to pass over; and the new cursor.
func (c Instants) due(cursor, now stamp.Time) (instant stamp.Time, skipped int64, through stamp.Time) {
	first := c.Next(cursor)
	if first == 0 || c.fireTime(first) > now {
		return 0, 0, cursor
	}
	n, last := c.Walk(cursor, now, math.MaxInt64)
	if c.fireTime(last) > now {
		n--
	}
	keep := int64(1)
	switch {
	case c.Missed == schema.MissedAll:
		keep = min(n, cmp.Or(c.MaxMissed, DefaultMaxMissed))
	case c.Missed == schema.MissedSkip && (n > 1 || now.Sub(c.fireTime(first)) > tolerance):
		keep = 0
	}
	skipped, through = c.Walk(cursor, now, n-keep)
	if keep == 0 {
		return 0, skipped, through
	}
	instant = c.Next(through)
	return instant, skipped, instant
}

// spread is a duration below limit that looks random, and is the same on every
// node for the same name and number.
func spread(name string, n int64, limit time.Duration) time.Duration {
	h := fnv.New64a()
	_, _ = h.Write(append(strconv.AppendInt(nil, n, 10), name...)) // never fails
	x := h.Sum64() * 0x9e3779b97f4a7c15
	return time.Duration((x ^ x>>32) % uint64(max(limit, 1)))
}
