package datefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/cron"
)

// The work on one file is bounded. A step is about the cost of one occurrence.
const (
	maxSteps        = 2_000_000
	stepsToReadRule = 100
)

func (f *calendarFile) spend(steps int) error {
	f.steps += steps
	if f.steps > maxSteps {
		return fmt.Errorf("the file's events recur too often: a calendar has at most %d dates and ranges", maxEntries)
	}
	return nil
}

// expand returns the wall times of a rule, after a given one and up to the file's horizon.
func (f *calendarFile) expand(rule string, start moment, after time.Time) (walls []time.Time, _ error) {
	if err := f.spend(stepsToReadRule); err != nil {
		return nil, err
	}
	var parts []string
	last := f.horizon
	for part := range strings.SplitSeq(strings.ToUpper(strings.Join(strings.Fields(rule), "")), ";") {
		name, value, _ := strings.Cut(part, "=")
		switch {
		case name == "UNTIL":
			until, err := parseMoment(value)
			if err != nil {
				return nil, err
			}
			last = slices.MinFunc([]time.Time{last, f.lastWall(start, until)}, time.Time.Compare)
		case value != "" && !strings.HasPrefix(name, "X-") && part != "RSCALE=GREGORIAN" && part != "COUNT=-1":
			parts = append(parts, part)
		}
	}
	expr, err := cron.Spec{Text: "RRULE:" + strings.Join(parts, ";"), Start: start.wall}.Parse()
	if errors.Is(err, cron.ErrNever) {
		return nil, f.spend(100 * stepsToReadRule) // it has searched a century
	}
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	for wall := expr.Next(after); !wall.IsZero() && !wall.After(last); wall = expr.Next(wall) {
		if err := f.spend(1); err != nil {
			return nil, err
		}
		walls = append(walls, wall)
	}
	return walls, nil
}

// lastWall is the latest start that an UNTIL allows.
func (f *calendarFile) lastWall(start, until moment) time.Time {
	switch {
	case start.isDate || until.isDate:
		return f.dateOf(until).Add(day - time.Second)
	case until.isUTC:
		return start.zone.wall(until.wall)
	}
	return until.wall
}

// occurrencesOf returns all of an event's, as they are before other events change some.
func (f *calendarFile) occurrencesOf(event *component, first occurrence) ([]occurrence, error) {
	all := []occurrence{first}
	// Years that are long past would only use up the calendar's room.
	after := f.since.AddDate(0, 0, -first.length.days).Add(-first.length.time)
	for _, p := range event.all("RRULE") {
		walls, err := f.expand(p.value, first.start, after)
		if err != nil {
			return nil, event.errorIn(p, err)
		}
		for _, wall := range walls {
			all = append(all, f.at(first, moment{wall: wall}))
		}
	}
	for _, p := range event.all("RDATE") {
		for text := range strings.SplitSeq(p.value, ",") {
			o, err := f.added(first, p, text)
			if err != nil {
				return nil, event.errorIn(p, err)
			}
			all = append(all, o)
		}
	}
	excluded, err := f.exclusionsOf(event, first, after)
	return slices.DeleteFunc(all, excluded.has), err
}

// exclusions is the occurrences that are left out of a series, by their wall times.
type exclusions struct{ starts, days map[int64]bool }

func (e exclusions) has(o occurrence) bool {
	return e.starts[o.start.wall.Unix()] || e.days[o.start.wall.Truncate(day).Unix()]
}

func (f *calendarFile) exclude(e exclusions, first occurrence, m moment) {
	if m.isDate {
		e.days[m.wall.Unix()] = true
	} else {
		e.starts[f.at(first, m).start.wall.Unix()] = true
	}
}

// exclusionsOf includes the occurrences that other events replace.
func (f *calendarFile) exclusionsOf(event *component, first occurrence, after time.Time) (exclusions, error) {
	e := exclusions{starts: map[int64]bool{}, days: map[int64]bool{}}
	for _, p := range event.all("EXDATE") {
		for text := range strings.SplitSeq(strings.TrimSuffix(p.value, ","), ",") {
			m, err := f.moment(p, text)
			if err != nil {
				return e, event.errorIn(p, err)
			}
			f.exclude(e, first, m)
		}
	}
	for _, p := range event.all("EXRULE") {
		walls, err := f.expand(p.value, first.start, after)
		if err != nil {
			return e, event.errorIn(p, err)
		}
		for _, wall := range walls {
			f.exclude(e, first, moment{wall: wall})
		}
	}
	for _, o := range f.overridesOf(event) {
		if err := f.spend(1); err != nil {
			return e, event.errorAt(event.line, err)
		}
		f.exclude(e, first, o.replaces)
	}
	return e, nil
}

// An override is an event that moves or cancels one occurrence of a series, or that one and all that follow.
type override struct {
	event     *component
	replaces  moment
	andFuture bool
}

// applyToFuture moves or drops the occurrences that follow such an override.
func (f *calendarFile) applyToFuture(event *component, first occurrence, all []occurrence) ([]occurrence, error) {
	overrides := slices.DeleteFunc(slices.Clone(f.overridesOf(event)), func(o override) bool { return !o.andFuture })
	slices.SortFunc(overrides, func(a, b override) int { return b.replaces.wall.Compare(a.replaces.wall) })
	var moved []occurrence
	for _, o := range overrides { // the latest first, since it has the last word
		if err := f.spend(len(all)); err != nil {
			return nil, event.errorAt(event.line, err)
		}
		from := f.at(first, o.replaces).start.wall
		var model occurrence
		if !isCancelled(o.event) {
			var err error
			model, err = f.firstOf(o.event)
			if err != nil {
				return nil, err
			}
		}
		var earlier []occurrence
		for _, old := range all {
			if old.start.wall.Before(from) {
				earlier = append(earlier, old)
			} else if !isCancelled(o.event) {
				next := model
				next.start.wall = model.start.wall.Add(old.start.wall.Sub(from))
				moved = append(moved, next)
			}
		}
		all = earlier
	}
	return append(all, moved...), nil
}
