package cron

import (
	"slices"
	"sort"
	"time"
)

// A frequency is a rule's FREQ.
type frequency int

const (
	minutely frequency = iota + 1
	hourly
	daily
	weekly
	monthly
	yearly
)

func (f frequency) unit() string {
	return [...]string{"", "minute", "hour", "day", "week", "month", "year"}[f]
}

// A rule is a recurrence rule of RFC 5545, on wall-clock times, which are held as if they were in UTC.
//
// It finds its next time from any point, by going straight to the period that has that point. A library would walk
// from the rule's start, and could not be stopped on a rule that never fires.
type rule struct {
	frequency    frequency
	interval     int
	start, until time.Time
	weekStart    time.Weekday

	// These are sorted. The lists for days are nil if they do not restrict.
	months, weeks, yearDays, monthDays []int
	weekdays                           []nthWeekday
	hours, minutes                     []int
	second                             int
	positions                          []int
}

// An nthWeekday is each such day if nth is zero.
type nthWeekday struct {
	weekday time.Weekday
	nth     int
}

const (
	day = 24 * time.Hour
	// searchSteps bounds the days, hours or minutes that one search looks at. It covers a century of days.
	searchSteps = 40_000
)

// next returns the first time after the given one, or the zero time.
func (r *rule) next(after time.Time) time.Time {
	after = slices.MaxFunc([]time.Time{after, r.start.Add(-1)}, time.Time.Compare)
	n := r.periodOf(after.Add(1))
	for steps := 0; steps < searchSteps; {
		from, to := r.period(n)
		if !r.until.IsZero() && from.After(r.until) {
			break
		}
		steps += max(int(to.Sub(from)/day), 1)
		if at := r.firstIn(from, to, after); !at.IsZero() {
			if !r.until.IsZero() && at.After(r.until) {
				break
			}
			return at
		}
		n = max(n+1, r.periodOf(r.skipFrom(from)))
	}
	return time.Time{}
}

// skipFrom passes over the rest of a day or an hour in which a frequent rule cannot fire.
func (r *rule) skipFrom(at time.Time) time.Time {
	switch {
	case r.frequency >= daily:
		return at
	case !r.hasDay(at):
		return at.Truncate(day).Add(day)
	case !slices.Contains(r.hours, at.Hour()):
		return at.Truncate(time.Hour).Add(time.Hour)
	}
	return at
}

// origin is the start of the first period, and its length in seconds unless it is counted in months.
func (r *rule) origin() (start time.Time, seconds int64) {
	switch r.frequency {
	case minutely:
		return r.start.Truncate(time.Minute), 60
	case hourly:
		return r.start.Truncate(time.Hour), 3600
	case daily:
		return r.start.Truncate(day), 86400
	case weekly:
		return r.startOfWeek(r.start), 7 * 86400
	case monthly:
		return time.Date(r.start.Year(), r.start.Month(), 1, 0, 0, 0, 0, time.UTC), 0
	}
	return time.Date(r.start.Year(), time.January, 1, 0, 0, 0, 0, time.UTC), 0
}

func (r *rule) monthsPerPeriod() int {
	if r.frequency == yearly {
		return 12
	}
	return 1
}

// periodOf returns the number of the last period that starts no later than the given time.
func (r *rule) periodOf(at time.Time) int {
	origin, seconds := r.origin()
	if seconds != 0 {
		return int((at.Unix() - origin.Unix()) / seconds / int64(r.interval))
	}
	months := 12*(at.Year()-origin.Year()) + int(at.Month()-origin.Month())
	return months / r.monthsPerPeriod() / r.interval
}

func (r *rule) period(n int) (from, to time.Time) {
	origin, seconds := r.origin()
	if seconds != 0 {
		from = time.Unix(origin.Unix()+int64(n)*int64(r.interval)*seconds, 0).UTC()
		return from, from.Add(time.Duration(seconds) * time.Second)
	}
	from = origin.AddDate(0, n*r.interval*r.monthsPerPeriod(), 0)
	return from, from.AddDate(0, r.monthsPerPeriod(), 0)
}

// firstIn returns the period's first time after the given one, or the zero time.
func (r *rule) firstIn(from, to, after time.Time) time.Time {
	hours := r.hours
	minutes := r.minutes
	if r.frequency <= hourly {
		hours = only(hours, from.Hour())
	}
	if r.frequency == minutely {
		minutes = only(minutes, from.Minute())
	}
	var days []time.Time
	for at := from.Truncate(day); at.Before(to); at = at.Add(day) {
		if r.hasDay(at) {
			days = append(days, at)
		}
	}
	perDay := len(hours) * len(minutes)
	count := len(days) * perDay
	nth := func(i int) time.Time {
		seconds := 3600*hours[i%perDay/len(minutes)] + 60*minutes[i%len(minutes)] + r.second
		return days[i/perDay].Add(time.Duration(seconds) * time.Second)
	}
	first := sort.Search(count, func(i int) bool { return nth(i).After(after) })
	if r.positions != nil {
		first = firstPosition(r.positions, first, count)
	}
	if first == count {
		return time.Time{}
	}
	return nth(first)
}

func only(values []int, value int) []int {
	if i, found := slices.BinarySearch(values, value); found {
		return values[i : i+1]
	}
	return nil
}

// firstPosition returns the least index from least on that BYSETPOS chooses among count times, or count.
func firstPosition(positions []int, least, count int) int {
	first := count
	for _, position := range positions {
		i := position - 1
		if position < 0 {
			i = count + position
		}
		if i >= least {
			first = min(first, i)
		}
	}
	return first
}

// among reports whether the nth of so many is in a list, which can also count from the end.
func among(list []int, nth, count int) bool {
	return list == nil || slices.Contains(list, nth) || slices.Contains(list, nth-count-1)
}

func (r *rule) hasDay(at time.Time) bool {
	if !among(r.months, int(at.Month()), 12) {
		return false
	}
	inMonth := time.Date(at.Year(), at.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
	inYear := time.Date(at.Year(), time.December, 31, 0, 0, 0, 0, time.UTC).YearDay()
	if !among(r.monthDays, at.Day(), inMonth) || !among(r.yearDays, at.YearDay(), inYear) || !r.hasWeek(at) {
		return false
	}
	nth, count := at.Day(), inMonth
	if r.frequency == yearly && r.months == nil {
		nth, count = at.YearDay(), inYear
	}
	return r.weekdays == nil || slices.ContainsFunc(r.weekdays, func(d nthWeekday) bool {
		return d.weekday == at.Weekday() && (d.nth == 0 || d.nth == (nth+6)/7 || d.nth == -((count-nth)/7+1))
	})
}

// hasWeek numbers a week within the year that has four of its days.
func (r *rule) hasWeek(at time.Time) bool {
	if r.weeks == nil {
		return true
	}
	fourth := r.startOfWeek(at).Add(3 * day)
	inYear := time.Date(fourth.Year(), time.December, 31, 0, 0, 0, 0, time.UTC).YearDay()
	nth := (fourth.YearDay() + 6) / 7
	return among(r.weeks, nth, nth+(inYear-fourth.YearDay())/7)
}

func (r *rule) startOfWeek(at time.Time) time.Time {
	return at.Truncate(day).AddDate(0, 0, -int((at.Weekday()-r.weekStart+7)%7))
}
