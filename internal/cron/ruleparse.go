package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxCount is the largest COUNT of a rule.
const maxCount = 10_000

// defaultStart, a Monday and the first of a year, is the start of a rule for which that matters no more than for cron.
var defaultStart = time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC)

var ruleStart = regexp.MustCompile(`(?i)^(DTSTART[:;]|RRULE:|FREQ=)`)

// parseRule reads "RRULE:…", perhaps with a "DTSTART…" beside it. start stands in for that.
func (e *Expr) parseRule(words []string, start time.Time) (err error) {
	var text string
	var wallStart time.Time
	if !start.IsZero() {
		wallStart = WallTime(start, e.zone)
	}
	for _, word := range words {
		upper := strings.ToUpper(word)
		switch {
		case strings.HasPrefix(upper, "DTSTART"):
			wallStart, err = e.parseRuleStart(word)
		case text == "" && strings.Contains(upper, "FREQ="):
			text = strings.TrimPrefix(upper, "RRULE:")
		default:
			err = fmt.Errorf("%.40q is not supported: a rule is one RRULE, without spaces, and perhaps a DTSTART; put dates to leave out in a calendar", word)
		}
		if err != nil {
			return err
		}
	}
	e.rule, err = newRule(text, wallStart.Truncate(time.Second), e.zone)
	if err == nil {
		e.fixed = e.rule.frequency >= daily
	}
	return err
}

func (e *Expr) parseRuleStart(word string) (time.Time, error) {
	parameters, value, _ := strings.Cut(word, ":")
	for parameter := range strings.SplitSeq(parameters, ";") {
		if name, zone, _ := strings.Cut(parameter, "="); strings.EqualFold(name, "TZID") {
			if err := e.loadZone(strings.Trim(zone, `"`)); err != nil {
				return time.Time{}, err
			}
		}
	}
	if strings.HasSuffix(strings.ToUpper(value), "Z") {
		e.zone = time.UTC
	}
	return parseRuleTime("DTSTART", value, e.zone)
}

func parseRuleTime(name, text string, zone *time.Location) (time.Time, error) {
	if at, err := time.Parse("20060102T150405Z", strings.ToUpper(text)); err == nil {
		return WallTime(at, zone), nil
	}
	for _, layout := range []string{"20060102T150405", "20060102"} {
		if at, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is %.40q, and must be a time such as 20270104T090000", name, text)
}

// A ruleParser has what a rule's text says beyond the rule itself.
type ruleParser struct {
	rule
	zone    *time.Location
	count   int
	seconds []int
}

func newRule(text string, start time.Time, zone *time.Location) (*rule, error) {
	p := ruleParser{rule: rule{interval: 1, start: start, weekStart: time.Monday}, zone: zone}
	var seen []string
	for part := range strings.SplitSeq(strings.TrimSuffix(text, ";"), ";") {
		name, value, _ := strings.Cut(part, "=")
		if slices.Contains(seen, name) {
			return nil, fmt.Errorf("it has %s twice", name)
		}
		seen = append(seen, name)
		if err := p.set(name, value); err != nil {
			return nil, fmt.Errorf("its %.20s: %w", cmp.Or(name, "RRULE"), err)
		}
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	p.fillFromStart()
	return &p.rule, p.checkTimes()
}

func (p *ruleParser) set(name, value string) (err error) {
	switch name {
	case "FREQ":
		p.frequency = frequency(slices.Index([]string{"MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"}, value) + 1)
		if p.frequency == 0 {
			err = errors.New("it must be YEARLY, MONTHLY, WEEKLY, DAILY, HOURLY or MINUTELY; for seconds, use cron or @every")
		}
	case "INTERVAL":
		p.interval, err = field{min: 1, max: 10_000}.value(value)
	case "COUNT":
		p.count, err = field{min: 1, max: maxCount}.value(value)
	case "UNTIL":
		if len(value) == len("20270104") {
			value += "T235959"
		}
		p.until, err = parseRuleTime("it", value, p.zone)
	case "WKST":
		p.weekStart, err = parseWeekday(value)
	case "BYDAY":
		p.weekdays, err = parseWeekdays(value)
	case "BYSECOND":
		p.seconds, err = parseNumbers(value, 0, 59)
	case "BYMINUTE":
		p.minutes, err = parseNumbers(value, 0, 59)
	case "BYHOUR":
		p.hours, err = parseNumbers(value, 0, 23)
	case "BYMONTH":
		p.months, err = parseNumbers(value, 1, 12)
	case "BYMONTHDAY":
		p.monthDays, err = parseNumbers(value, -31, 31)
	case "BYYEARDAY":
		p.yearDays, err = parseNumbers(value, -366, 366)
	case "BYWEEKNO":
		p.weeks, err = parseNumbers(value, -53, 53)
	case "BYSETPOS":
		p.positions, err = parseNumbers(value, -366, 366)
	default:
		err = errors.New("RFC 5545 has no such part")
	}
	return err
}

// parseNumbers takes no zero if it takes negative numbers, which count from the end.
func parseNumbers(text string, least, most int) (numbers []int, _ error) {
	for item := range strings.SplitSeq(text, ",") {
		n, err := strconv.Atoi(item)
		if err != nil || n < least || n > most || n == 0 && least < 0 {
			return nil, fmt.Errorf("%.20q is not one of its numbers, which are from %d to %d", item, least, most)
		}
		numbers = append(numbers, n)
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

func parseWeekday(text string) (time.Weekday, error) {
	i := slices.Index([]string{"SU", "MO", "TU", "WE", "TH", "FR", "SA"}, text)
	if i < 0 {
		return 0, fmt.Errorf("%.20q is not a weekday such as MO", text)
	}
	return time.Weekday(i), nil
}

func parseWeekdays(text string) (days []nthWeekday, _ error) {
	for item := range strings.SplitSeq(text, ",") {
		name := strings.TrimLeft(item, "+-0123456789")
		weekday, err := parseWeekday(name)
		nth := []int{0}
		if err == nil && name != item {
			nth, err = parseNumbers(strings.TrimSuffix(item, name), -53, 53)
		}
		if err != nil {
			return nil, err
		}
		days = append(days, nthWeekday{weekday: weekday, nth: nth[0]})
	}
	return days, nil
}

func (p *ruleParser) check() error {
	numbered := slices.ContainsFunc(p.weekdays, func(d nthWeekday) bool { return d.nth != 0 })
	switch {
	case p.frequency == 0:
		return errors.New("it has no FREQ")
	case p.count != 0 && !p.until.IsZero():
		return errors.New("it has both COUNT and UNTIL")
	case p.start.IsZero() && (p.interval > 1 || p.count != 0):
		return errors.New("its INTERVAL or COUNT needs a time to count from: give the schedule a start, or put DTSTART:20270104T090000 before it")
	case len(p.seconds) > 1:
		return errors.New("a rule fires at most once a minute, and BYSECOND has several values: use cron")
	case numbered && (p.frequency < monthly || p.weeks != nil):
		return errors.New("a numbered BYDAY needs FREQ=MONTHLY or YEARLY, and no BYWEEKNO")
	case p.weeks != nil && p.frequency != yearly:
		return errors.New("BYWEEKNO needs FREQ=YEARLY")
	}
	return nil
}

// fillFromStart takes what the rule leaves open from its start.
func (p *ruleParser) fillFromStart() {
	if p.start.IsZero() {
		p.start = defaultStart
	}
	if p.monthDays == nil && p.yearDays == nil && p.weekdays == nil {
		switch {
		case p.frequency == weekly || p.weeks != nil:
			p.weekdays = []nthWeekday{{weekday: p.start.Weekday()}}
		case p.frequency == yearly && p.months == nil:
			p.months = []int{int(p.start.Month())}
			p.monthDays = []int{p.start.Day()}
		case p.frequency >= monthly:
			p.monthDays = []int{p.start.Day()}
		}
	}
	fill := func(given []int, upTo frequency, cycle, ofStart int) []int {
		switch {
		case given != nil:
			return given
		case p.frequency <= upTo:
			return valuesOf(1<<cycle - 1)
		}
		return []int{ofStart}
	}
	p.hours = fill(p.hours, hourly, 24, p.start.Hour())
	p.minutes = fill(p.minutes, minutely, 60, p.start.Minute())
	p.second = fill(p.seconds, 0, 60, p.start.Second())[0]
}

// checkTimes refuses a rule whose times cannot be found with bounded work, and turns a COUNT into an UNTIL.
func (p *ruleParser) checkTimes() error {
	// Enough for leap years and weekdays to have come round, in a rule that is rare for their sake.
	const sample = 8
	const furthest = 400 // years
	at := p.start.Add(-1)
	for i := range cmp.Or(p.count, sample) {
		at = p.next(at)
		switch {
		case at.IsZero() && i == 0:
			return fmt.Errorf("%w, or not within a century", ErrNever)
		case at.IsZero() && p.until.IsZero():
			return errors.New("its times are too rare to be found")
		case at.IsZero():
			return nil
		case at.Year() > p.start.Year()+furthest:
			return fmt.Errorf("its times are too rare, or its COUNT too high: they run on for over %d years", furthest)
		}
	}
	if p.count != 0 {
		p.until = at
	}
	return nil
}
