// Package cron turns an expression into instants.
//
// A library matches the fields in UTC. Zones, macros, intervals, dialects, recurrence rules and daylight
// saving are handled here. A stored expression keeps its meaning in every release.
package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	fields "github.com/netresearch/go-cron"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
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

// Manual is the expression of a schedule that has no ticks, and is only triggered by hand.
const Manual = "@manual"

// ErrNever is the error of any other expression that has no instant.
var ErrNever = errors.New("it never fires")

var lastWeekday = regexp.MustCompile(`(?i)([0-7]|[a-z]{3})L(,|$)`)

// A Spec is an expression, and what is needed to read it.
type Spec struct {
	Text string
	// Zone is an IANA zone, or empty for UTC. A "CRON_TZ=" or "TZ=" prefix, or the zone of a rule's DTSTART, overrides it.
	Zone    string
	Dialect string
	// Start is what a recurrence rule counts from, if it has no DTSTART.
	Start time.Time
}

// An Expr is a parsed expression.
type Expr struct {
	// Anchor is an instant of an "@every" expression, which has no others to
	// count from.
	Anchor time.Time
	// ZoneErr says that the zone is not built in, and comes from this host's files.
	ZoneErr error

	// It has one of these three, unless it is [Manual].
	every time.Duration
	rule  *rule
	match *fields.SpecSchedule

	fields []string // of match, seconds first
	years  []int    // sorted; nil for all
	zone   *time.Location
	fixed  bool // it names a time of day, and does not just follow the clock

	written    []string // the fields, if no dialect was named
	hadSeconds bool
}

// Zone is the zone in which the expression is read.
func (e Expr) Zone() *time.Location { return e.zone }

// Parse is [Spec.Parse] without a dialect.
func Parse(text, zone string) (Expr, error) { return Spec{Text: text, Zone: zone}.Parse() }

// Parse reads the expression.
func (s Spec) Parse() (Expr, error) {
	var e Expr
	if err := e.parse(s); err != nil {
		return Expr{}, fmt.Errorf("cron expression %.300q: %w", s.Text, err)
	}
	return e, nil
}

func (e *Expr) parse(s Spec) error {
	if err := check.Name("it", s.Text); err != nil {
		return err
	}
	words := strings.Fields(s.Text)
	if len(words) > 0 {
		if name, ok := strings.CutPrefix(strings.TrimPrefix(words[0], "CRON_"), "TZ="); ok {
			s.Zone = name
			words = words[1:]
			if name == "" {
				return errors.New("the zone prefix names no zone")
			}
		}
	}
	if err := e.loadZone(s.Zone); err != nil {
		return err
	}
	text := strings.Join(words, " ")
	call := awsCall.FindStringSubmatch(text)
	switch {
	case strings.EqualFold(text, Manual):
		return nil
	case call != nil && (s.Dialect == "" || s.Dialect == Tenure || s.Dialect == AWS):
		return e.parseAWSCall(call[1], call[2])
	case s.Dialect != "" && s.Dialect != Tenure:
		return e.parseDialect(s.Dialect, words)
	case ruleStart.MatchString(text):
		return e.parseRule(words, s.Start)
	}
	if err := e.parseOwn(words); err != nil {
		return fmt.Errorf("%w%s", err, advise(words))
	}
	if s.Dialect == Tenure {
		e.written = nil
	}
	return nil
}

// parseOwn reads Tenure's own dialect.
func (e *Expr) parseOwn(words []string) error {
	switch {
	case len(words) > 0 && words[0] == "@every":
		return e.parseInterval(strings.Join(words[1:], " "))
	case len(words) == 1 && strings.HasPrefix(words[0], "@"):
		words = strings.Fields(macro(words[0]))
		if len(words) == 0 {
			return errors.New("no such macro: use @yearly, @monthly, @weekly, @daily, @hourly, @every or @manual")
		}
	}
	e.hadSeconds = len(words) == 6
	switch len(words) {
	case 5:
		words = append([]string{"0"}, words...)
	case 6:
		words = slices.Clone(words)
	default:
		return fmt.Errorf("it has %d fields, and must have 5, or 6 with seconds first", len(words))
	}
	for _, i := range []int{month, dayOfWeek} {
		words[i] = abbreviate(words[i])
	}
	e.written = words
	e.fixed = !isStar(words[minute]) && !isStar(words[hour])
	// The two day fields are ORed unless one of them is a star.
	return e.setFields(words, !isStar(words[dayOfMonth]) && !isStar(words[dayOfWeek]))
}

func (e *Expr) parseInterval(text string) (err error) {
	e.every, err = time.ParseDuration(text)
	if err != nil {
		e.every, err = stamp.ParseDuration(text)
	}
	switch {
	case err != nil:
		return errors.New("@every needs one duration, such as 90s, 36h or 5d")
	case e.every%time.Millisecond != 0:
		return errors.New("the interval must be whole milliseconds")
	}
	return check.AtLeast("the interval", e.every, MinInterval)
}

var errNoSuchDay = fmt.Errorf("%w, since it names a day that never comes; for a schedule that is only triggered by hand, write %s", ErrNever, Manual)

// IsManual reports whether the expression is [Manual].
func (e Expr) IsManual() bool { return e.every == 0 && e.rule == nil && e.match == nil }

// YearsArePast reports whether the expression names years, and all are before that of now.
func (e Expr) YearsArePast(now time.Time) bool {
	return e.years != nil && e.years[len(e.years)-1] < now.Year()
}

// setFields takes six fields, seconds first. eitherDay says that a day need match only one of the two day fields.
func (e *Expr) setFields(words []string, eitherDay bool) error {
	// Each field is tried alone first, so that the error can name it.
	for i, f := range unixFields {
		alone := []string{"*", "*", "*", "*", "*", "*"}
		alone[i] = words[i]
		if _, err := match(alone); err != nil {
			return f.explain(words[i], f.problemWith(words[i]))
		}
	}
	spec, err := match(words)
	if err != nil {
		return errNoSuchDay
	}
	spec.Dom &^= star
	spec.Dow &^= star
	spec.DowOrDom = eitherDay
	e.match = spec
	e.fields = words
	from := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	if e.years != nil {
		from = time.Date(e.years[0], time.January, 0, 0, 0, 0, 0, time.UTC)
	}
	if e.Next(from).IsZero() {
		return errNoSuchDay
	}
	return nil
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

// isStar follows Vixie cron: a field is a star if it starts with one.
func isStar(field string) bool { return field[0] == '*' || field[0] == '?' }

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
