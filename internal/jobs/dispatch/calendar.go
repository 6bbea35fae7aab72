package dispatch

import (
	"cmp"
	"hash/fnv"
	"math"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

const (
	// DefaultMaxMissed bounds the ticks that [schema.MissedAll] makes up.
	DefaultMaxMissed = 100
	// A lone tick that is later than this counts as missed.
	tolerance = time.Minute
)

// A Calendar is a timetable that is ready to be asked.
type Calendar struct {
	schema.Timetable
	name string
	expr cron.Expr
}

// NewCalendar parses the timetable of the named schedule. Intervals count from
// its start or, if it has none, from anchor.
func NewCalendar(name string, t schema.Timetable, anchor stamp.Time) (Calendar, error) {
	expr, err := cron.Parse(t.Cron, t.Zone)
	expr.Anchor = cmp.Or(t.Start, anchor).Time()
	return Calendar{Timetable: t, name: name, expr: expr}, err
}

func (c Calendar) from(after stamp.Time) time.Time {
	return time.UnixMicro(int64(max(after, c.Start-1)))
}

// Next returns the first instant after the given one, or none.
func (c Calendar) Next(after stamp.Time) stamp.Time {
	next := stamp.Of(c.expr.Next(c.from(after)))
	if c.End != 0 && next > c.End {
		return 0
	}
	return next
}

// Walk is [cron.Expr.Walk] between the timetable's start and end.
func (c Calendar) Walk(after, until stamp.Time, limit int64) (int64, stamp.Time) {
	n, last := c.expr.Walk(c.from(after), stamp.Earliest(until, c.End).Time(), limit)
	return n, stamp.Of(last)
}

// fireTime is when the tick of an instant becomes a job. Jitter never carries it
// past the next instant, so ticks stay in order.
func (c Calendar) fireTime(instant stamp.Time) stamp.Time {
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
func (c Calendar) due(cursor, now stamp.Time) (instant stamp.Time, skipped int64, through stamp.Time) {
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
