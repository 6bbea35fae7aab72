// Package cron turns an expression into instants.
//
// A library parses the fields and matches them in UTC. Zones, macros, intervals
// and daylight saving are handled here.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // so that zones work in a bare container

	fields "github.com/netresearch/go-cron"

	"github.com/tenure/tenure/internal/check"
)

const (
	// MinInterval is the shortest interval of "@every".
	MinInterval = 100 * time.Millisecond
	// searchYears covers the longest gap there is: between two leap days on the
	// same weekday, across a century.
	searchYears = 41
	// star marks, in the library's bit sets, a field that does not restrict.
	star = 1 << 63
)

var lastWeekday = regexp.MustCompile(`(?i)([0-7]|[a-z]{3})L(,|$)`)

// An Expr is a parsed expression.
type Expr struct {
	// Anchor is an instant of an "@every" expression, which has no others to
	// count from.
	Anchor time.Time

	every time.Duration
	match *fields.SpecSchedule
	zone  *time.Location
	fixed bool // it names a time of day, and does not just follow the clock
}

// Parse reads an expression for an IANA zone, or UTC if zone is empty. A
// "CRON_TZ=" or "TZ=" prefix overrides the zone.
func Parse(text, zone string) (Expr, error) {
	e, err := parse(text, zone)
	if err != nil {
		return Expr{}, fmt.Errorf("cron expression %.300q: %w", text, err)
	}
	return e, nil
}

func parse(text, zone string) (e Expr, err error) {
	if err := check.Name("it", text); err != nil {
		return e, err
	}
	words := strings.Fields(text)
	if len(words) > 0 {
		if name, ok := strings.CutPrefix(strings.TrimPrefix(words[0], "CRON_"), "TZ="); ok {
			zone = name
			words = words[1:]
			if name == "" {
				return e, errors.New("the zone prefix names no zone")
			}
		}
	}
	e.zone, err = time.LoadLocation(cmp.Or(zone, "UTC"))
	if err != nil || zone == "Local" {
		return e, fmt.Errorf("zone %.64q is not an IANA zone, such as Europe/Berlin", zone)
	}
	switch {
	case len(words) > 0 && words[0] == "@every":
		e.every, err = parseInterval(words[1:])
		return e, err
	case len(words) == 1 && strings.HasPrefix(words[0], "@"):
		words = strings.Fields(macro(words[0]))
		if len(words) == 0 {
			return e, errors.New("no such macro: use @yearly, @monthly, @weekly, @daily, @hourly or @every")
		}
	}
	switch len(words) {
	case 5:
		words = append([]string{"0"}, words...)
	case 6:
	default:
		return e, fmt.Errorf("it has %d fields, and must have 5, or 6 with seconds first", len(words))
	}
	e.match, err = parseFields(words)
	if err != nil {
		return e, err
	}
	e.fixed = !isStar(words[1]) && !isStar(words[2])
	if e.Next(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return e, errors.New("it never fires")
	}
	return e, nil
}

func macro(name string) string {
	switch strings.ToLower(name) {
	case "@yearly", "@annually":
		return "0 0 1 1 *"
	case "@monthly":
		return "0 0 1 * *"
	case "@weekly":
		return "0 0 * * 0"
	case "@daily", "@midnight":
		return "0 0 * * *"
	case "@hourly":
		return "0 * * * *"
	}
	return ""
}

func parseInterval(words []string) (time.Duration, error) {
	every, err := time.ParseDuration(strings.Join(words, " "))
	switch {
	case err != nil:
		return 0, fmt.Errorf("@every needs one duration, such as 90s or 36h: %w", err)
	case every%time.Millisecond != 0:
		return 0, errors.New("the interval must be whole milliseconds")
	}
	return every, check.AtLeast("the interval", every, MinInterval)
}

// isStar follows Vixie cron: a field is a star if it starts with one.
func isStar(field string) bool { return field[0] == '*' || field[0] == '?' }

func parseFields(words []string) (*fields.SpecSchedule, error) {
	// Each field is tried alone first, so that the error can name it.
	for i, name := range [...]string{"second", "minute", "hour", "day-of-month", "month", "day-of-week"} {
		alone := []string{"*", "*", "*", "*", "*", "*"}
		alone[i] = words[i]
		if _, err := match(alone); err != nil {
			return nil, fmt.Errorf("the %s field %q: %w", name, words[i], err)
		}
	}
	spec, err := match(words)
	if err != nil {
		return nil, fmt.Errorf("the day-of-month and month fields: %w", err)
	}
	// The two day fields are ORed unless one of them is a star.
	spec.Dom &^= star
	spec.Dow &^= star
	if isStar(words[3]) || isStar(words[5]) {
		spec.DowOrDom = false
	}
	return spec, nil
}

func match(words []string) (*fields.SpecSchedule, error) {
	for item := range strings.SplitSeq(strings.Join(words, ","), ",") {
		switch {
		case item == "":
			return nil, errors.New("a list has an empty item")
		case isStar(item) && len(item) > 1 && item[1] != '/':
			return nil, errors.New("only a step can follow a star")
		case strings.ContainsAny(item, "=@"):
			return nil, errors.New("it is not a number, a name, a range or a step")
		}
	}
	// The library spells the last Friday 5#L, and Quartz 5L.
	words = append(words[:5:5], lastWeekday.ReplaceAllString(words[5], "$1#L$2"))
	parser := fields.MustNewParser(fields.Second | fields.Minute | fields.Hour | fields.Dom | fields.Month | fields.Dow |
		fields.DowOrDom | fields.StepWildcard | fields.LenientSteps | fields.StrictDays | fields.Extended)
	parsed, err := parser.WithMaxSearchYears(searchYears).Parse(strings.Join(words, " "))
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*fields.SpecSchedule)
	if !ok {
		return nil, errors.New("it is not a set of fields")
	}
	spec.Location = time.UTC
	return spec, nil
}
