package datefile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/stamp"
)

const (
	// recurFor is for how many years from now an event that recurs is spelt out.
	recurFor = 10
	// maxEntries is just over what a calendar takes, so that the library says so.
	maxEntries = check.MaxCalendarEntries + 1
)

// A property is one line of a file, unfolded.
type property struct {
	line        int
	name, value string
	zone        string
}

var propertyLine = regexp.MustCompile(`^([\w-]+)((?:;(?:[^:"]|"[^"]*")*)?):(.*)$`)
var zoneParameter = regexp.MustCompile(`(?i);TZID="?([^;"]+)`)

func properties(text string) (all []property) {
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		p := property{line: i + 1}
		var whole strings.Builder
		whole.WriteString(lines[i])
		for i+1 < len(lines) && strings.IndexAny(lines[i+1], " \t") == 0 {
			i++
			whole.WriteString(lines[i][1:])
		}
		part := propertyLine.FindStringSubmatch(strings.TrimSpace(whole.String()))
		if part == nil {
			continue
		}
		p.name = strings.ToUpper(part[1])
		p.value = strings.TrimSpace(part[3])
		if zone := zoneParameter.FindStringSubmatch(part[2]); zone != nil {
			p.zone = zone[1]
		}
		all = append(all, p)
	}
	return all
}

// An event is the properties of one VEVENT.
type event []property

func (e event) get(name string) property {
	for _, p := range e {
		if p.name == name {
			return p
		}
	}
	return property{}
}

func parseICalendar(text string, now time.Time) (entries []string, _ error) {
	var open []string // the components that have begun
	var current event
	var calendarZone string
	all := properties(text)
	for _, p := range all {
		switch value := strings.ToUpper(p.value); {
		case p.name == "X-WR-TIMEZONE":
			calendarZone = p.value
		case p.name == "BEGIN":
			open = append(open, value)
			if value == "VEVENT" {
				current = event{p}
			}
		case len(open) == 0:
		case p.name == "END" && open[len(open)-1] != value:
			return nil, fmt.Errorf("%d: END:%.20s does not end the %.20s that is open", p.line, value, open[len(open)-1])
		case p.name == "END":
			open = open[:len(open)-1]
			if value != "VEVENT" {
				continue
			}
			more, err := current.entries(calendarZone, now)
			if err != nil {
				return nil, fmt.Errorf("%d: the event that begins here: %w", current[0].line, err)
			}
			entries = append(entries, more...)
		case open[len(open)-1] == "VEVENT":
			current = append(current, p)
		}
		if len(entries) > maxEntries {
			return entries, nil
		}
	}
	if len(open) > 0 {
		return nil, fmt.Errorf("%d: the file breaks off inside a %.20s", all[len(all)-1].line, open[len(open)-1])
	}
	return entries, nil
}

// A moment is a time, or the start of a date in UTC.
type moment struct {
	time.Time
	isDate bool
}

func (p property) moment(text, calendarZone string) (moment, error) {
	text = strings.ToUpper(text)
	if date, err := time.Parse("20060102", text); err == nil {
		return moment{Time: date, isDate: true}, nil
	}
	if at, err := time.Parse("20060102T150405Z", text); err == nil {
		return moment{Time: at}, nil
	}
	wall, err := time.Parse("20060102T150405", text)
	name := cmp.Or(p.zone, calendarZone)
	if err != nil || name == "" {
		return moment{}, fmt.Errorf("its %s is %.40q, and must be a date such as 20271225, or a time with Z or a TZID", p.name, text)
	}
	zone, err := cron.LoadZone(name)
	if err != nil {
		return moment{}, err
	}
	return moment{Time: cron.FirstInstant(wall, zone).In(zone)}, nil
}

func (e event) entries(calendarZone string, now time.Time) (entries []string, _ error) {
	if strings.EqualFold(e.get("STATUS").value, "CANCELLED") {
		return nil, nil
	}
	first := e.get("DTSTART")
	if first.name == "" || e.get("RECURRENCE-ID").name != "" {
		return nil, errors.New("it has no DTSTART, or changes one occurrence of another event, which is not supported")
	}
	start, err := first.moment(first.value, calendarZone)
	if err != nil {
		return nil, err
	}
	length, err := e.length(start, calendarZone)
	if err != nil {
		return nil, err
	}
	starts, err := e.occurrences(start, calendarZone, now)
	for _, at := range starts {
		switch {
		case start.isDate && length <= 24*time.Hour:
			entries = append(entries, at.Format(time.DateOnly))
		case start.isDate:
			entries = append(entries, at.Format(time.DateOnly)+".."+at.Add(length-1).Format(time.DateOnly))
		case length > 0:
			entries = append(entries, at.UTC().Format(time.RFC3339)+".."+at.Add(length).UTC().Format(time.RFC3339))
		}
	}
	return entries, err
}

func (e event) length(start moment, calendarZone string) (time.Duration, error) {
	if p := e.get("DTEND"); p.name != "" {
		end, err := p.moment(p.value, calendarZone)
		if err == nil && end.Before(start.Time) {
			err = errors.New("it ends before it starts")
		}
		return end.Sub(start.Time), err
	}
	if p := e.get("DURATION"); p.name != "" {
		return stamp.ParseDuration(strings.NewReplacer("p", "", "t", "").Replace(strings.ToLower(p.value)))
	}
	return 0, nil
}

func (e event) occurrences(start moment, calendarZone string, now time.Time) ([]time.Time, error) {
	added, badAdded := e.times("RDATE", calendarZone)
	excluded, badExcluded := e.times("EXDATE", calendarZone)
	if err := cmp.Or(badAdded, badExcluded); err != nil {
		return nil, err
	}
	starts := []time.Time{start.Time}
	if p := e.get("RRULE"); p.name != "" {
		expr, err := cron.Spec{Text: "RRULE:" + p.value, Zone: start.Location().String(), Start: start.Time}.Parse()
		if err != nil {
			return nil, err
		}
		horizon := now.AddDate(recurFor, 0, 0)
		// Years that are long past would only use up the calendar's room.
		from := slices.MaxFunc([]time.Time{start.Time, now.AddDate(-1, 0, 0)}, time.Time.Compare)
		// A rule that is cut off here must still have too many times once those are excluded.
		most := maxEntries + len(excluded)
		for at := expr.Next(from); !at.IsZero() && at.Before(horizon) && len(starts) < most; at = expr.Next(at) {
			starts = append(starts, at)
		}
	}
	starts = append(starts, added...)
	slices.SortFunc(excluded, time.Time.Compare)
	return slices.DeleteFunc(starts, func(at time.Time) bool {
		_, found := slices.BinarySearchFunc(excluded, at, time.Time.Compare)
		return found
	}), nil
}

// times returns all that the event's properties of one name list.
func (e event) times(name, calendarZone string) (times []time.Time, _ error) {
	for _, p := range e {
		if p.name != name {
			continue
		}
		for text := range strings.SplitSeq(p.value, ",") {
			at, err := p.moment(text, calendarZone)
			if err != nil {
				return nil, err
			}
			times = append(times, at.Time)
		}
	}
	return times, nil
}
