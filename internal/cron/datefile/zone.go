package datefile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"

	"github.com/tenure/tenure/internal/cron"
)

const day = 24 * time.Hour

// A zone gives its offset from UTC at an instant. What its clocks show is a wall time, which is held as if it were in UTC.
type zone func(instant time.Time) time.Duration

func utc(time.Time) time.Duration { return 0 }

func (z zone) wall(instant time.Time) time.Time { return instant.Add(z(instant)) }

// instant follows RFC 5545: a wall time that is skipped or repeated has the offset from before the change.
func (z zone) instant(wall time.Time) time.Time {
	before := z(wall.Add(-day))
	after := z(wall.Add(day))
	if z(wall.Add(-before)) != before && z(wall.Add(-after)) == after {
		return wall.Add(-after)
	}
	return wall.Add(-before)
}

func ianaZone(name string) (zone, error) {
	location, err := cron.LoadZone(name)
	if err != nil {
		return nil, err
	}
	return func(instant time.Time) time.Duration { return cron.WallTime(instant, location).Sub(instant) }, nil
}

// zone finds one by its IANA name, by the file's definition, by its name in Windows, or by an IANA name at the end of a path.
func (f *calendarFile) zone(name string) (z zone, err error) {
	if known, found := f.zones[name]; found {
		return known, nil
	}
	z, err = ianaZone(name)
	if definition := f.definitions[name]; err != nil && definition != nil && len(definition.children) > 0 {
		z, err = f.definedZone(definition)
	}
	if windows := ics.WindowsTimezoneToIANA(name); err != nil && windows != nil {
		z, err = ianaZone(windows.String())
	}
	parts := strings.Split(name, "/")
	for i := max(1, len(parts)-3); err != nil && i < len(parts); i++ {
		if tail, notIANA := ianaZone(strings.Join(parts[i:], "/")); notIANA == nil && parts[i] != "" {
			z, err = tail, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w, and the file has no VTIMEZONE for it that can be used", err)
	}
	f.zones[name] = z
	return z, nil
}

// A change is an instant from which a zone has another offset.
type change struct {
	at       time.Time
	from, to time.Duration
}

func (f *calendarFile) definedZone(definition *component) (zone, error) {
	var changes []change
	for _, observance := range definition.children {
		more, err := f.changesOf(observance)
		if err != nil {
			return nil, fmt.Errorf("zone %.64q, at line %d: %w", definition.get("TZID").value, observance.line, err)
		}
		changes = append(changes, more...)
	}
	slices.SortStableFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })
	return func(instant time.Time) time.Duration {
		next := sort.Search(len(changes), func(i int) bool { return changes[i].at.After(instant) })
		if next == 0 {
			return changes[0].from
		}
		return changes[next-1].to
	}, nil
}

// changesOf reads a STANDARD or a DAYLIGHT.
func (f *calendarFile) changesOf(observance *component) (changes []change, _ error) {
	to, badTo := parseOffset(observance.get("TZOFFSETTO").value)
	from, badFrom := parseOffset(cmp.Or(observance.get("TZOFFSETFROM").value, observance.get("TZOFFSETTO").value))
	start, badStart := parseMoment(observance.get("DTSTART").value)
	if err := cmp.Or(badTo, badFrom, badStart); err != nil {
		return nil, err
	}
	start.zone = func(time.Time) time.Duration { return from }
	walls := []time.Time{start.wall}
	for _, rule := range observance.all("RRULE") {
		more, err := f.expand(rule.value, start, time.Unix(0, 0))
		if err != nil {
			return nil, err
		}
		walls = append(walls, more...)
	}
	for _, p := range observance.all("RDATE") {
		for text := range strings.SplitSeq(p.value, ",") {
			at, err := parseMoment(text)
			if err != nil {
				return nil, err
			}
			walls = append(walls, at.wall)
		}
	}
	for _, wall := range walls {
		changes = append(changes, change{at: wall.Add(-from), from: from, to: to})
	}
	return changes, nil
}

func parseOffset(text string) (time.Duration, error) {
	for _, layout := range []string{"-0700", "-070000", "-07:00"} {
		if at, err := time.Parse(layout, text); err == nil {
			_, seconds := at.Zone()
			return time.Duration(seconds) * time.Second, nil
		}
	}
	return 0, errors.New("it needs a TZOFFSETTO such as +0100")
}
