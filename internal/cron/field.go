package cron

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The places of the fields, in an expression that starts with seconds.
const (
	second = iota
	minute
	hour
	dayOfMonth
	month
	dayOfWeek
)

// A field says what one field of an expression takes.
type field struct {
	name     string
	min, max int
	names    []string // in full
	first    int      // the value of the first name
	wraps    bool     // a range can run past the end, as FRI-MON does
	maxStep  int      // zero for any
}

var (
	monthNames   = strings.Fields("January February March April May June July August September October November December")
	weekdayNames = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")
)

var unixFields = [6]field{
	{name: "second", max: 59},
	{name: "minute", max: 59},
	{name: "hour", max: 23},
	{name: "day-of-month", min: 1, max: 31},
	{name: "month", min: 1, max: 12, names: monthNames, first: 1},
	{name: "day-of-week", max: 7, names: weekdayNames},
}

func (f field) explain(text string, err error) error {
	return fmt.Errorf("the %s field %q: %w", f.name, text, err)
}

func (f field) value(text string) (int, error) {
	for i, name := range f.names {
		if strings.EqualFold(text, name) || strings.EqualFold(text, name[:3]) {
			return f.first + i, nil
		}
	}
	n, err := strconv.ParseUint(text, 10, 16)
	switch {
	case err != nil && f.names != nil:
		return 0, fmt.Errorf("%q is neither a number nor a name such as %s", text, strings.ToUpper(f.names[1][:3]))
	case err != nil:
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, f.min, f.max)
	case int(n) < f.min || int(n) > f.max:
		return 0, fmt.Errorf("%d is not from %d to %d", n, f.min, f.max)
	}
	return int(n), nil
}

// values returns those of one item of a list: a star, a value or a range, perhaps with a step.
func (f field) values(item string) (values []int, err error) {
	span, stepText, hasStep := strings.Cut(item, "/")
	step := 1
	if hasStep {
		step, err = field{min: 1, max: cmp.Or(f.maxStep, math.MaxUint16)}.value(stepText)
	}
	if err != nil {
		return nil, fmt.Errorf("its step: %w", err)
	}
	from, to, err := f.bounds(span, hasStep)
	if err != nil {
		return nil, err
	}
	size := f.max - f.min + 1
	if to < from {
		to += size
	}
	for n := from; n <= to; n += step {
		values = append(values, f.min+(n-f.min)%size)
	}
	return values, nil
}

func (f field) bounds(span string, hasStep bool) (from, to int, err error) {
	first, last, isRange := strings.Cut(span, "-")
	switch {
	case span == "" && !hasStep:
		return 0, 0, errors.New("a list has an empty item")
	case span == "*" || span == "?" || span == "" && f.wraps: // Quartz reads /5 as */5
		return f.min, f.max, nil
	}
	from, err = f.value(first)
	switch {
	case err != nil:
		return 0, 0, err
	case isRange:
		to, err = f.value(last)
	case hasStep:
		to = f.max
	default:
		to = from
	}
	if err == nil && to < from && !f.wraps {
		err = fmt.Errorf("the range %s runs backwards", span)
	}
	return from, to, err
}

var (
	// specialDay is the last day of the month, a day before that, or the weekday nearest to a day.
	specialDay = regexp.MustCompile(`(?i)^(L|L-\d+|LW|\d+W)$`)
	// specialWeekday is the last, or the nth, such day of the month.
	specialWeekday = regexp.MustCompile(`(?i)^(\d|[a-z]{3,9}?)(L|#L|#[1-5])$`)
)

var fullName = regexp.MustCompile(`(?i)\b(` + strings.Join(slices.Concat(monthNames, weekdayNames), "|") + `|Tues|Thurs?|Sept)\b`)

// abbreviate spells the names of months and weekdays with three letters.
func abbreviate(text string) string {
	return fullName.ReplaceAllStringFunc(text, func(name string) string { return name[:3] })
}

// problemWith says in our own words what is wrong with a field that the library has refused.
func (f field) problemWith(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		if _, err := f.values(item); err != nil && !specialDay.MatchString(item) && !specialWeekday.MatchString(item) {
			return err
		}
	}
	return errors.New("its L, W or # cannot stand here, or has a number that is out of range")
}
