package datefile

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// An occurrence is one time at which an event takes place. Its start is a date, or has a zone.
type occurrence struct {
	start  moment
	length length
}

// entries spells it as a calendar takes it. An occurrence that takes no time, or began before 1970, has none.
func (o occurrence) entries() (entries []string) {
	if o.start.wall.Year() < 1970 {
		return nil
	}
	if !o.start.isDate {
		from := o.start.instantIn(utc)
		to := o.start.zone.instant(o.start.wall.AddDate(0, 0, o.length.days)).Add(o.length.time)
		if to.After(from) {
			entries = append(entries, from.Format(time.RFC3339)+".."+to.Format(time.RFC3339))
		}
		return entries
	}
	days := o.length.days + int((o.length.time+day-1)/day)
	for i := range min(max(days, 1), maxEntries+1) {
		entries = append(entries, o.start.wall.AddDate(0, 0, i).Format(time.DateOnly))
	}
	return entries
}

// errorIn names the event, and the property that is at fault.
func (c *component) errorIn(p property, err error) error {
	return c.errorAt(p.line, fmt.Errorf("its %s: %w", p.name, err))
}

// firstOf reads an event's own start and end.
func (f *calendarFile) firstOf(event *component) (o occurrence, err error) {
	startProperty := event.get("DTSTART")
	if startProperty.value == "" {
		return o, event.errorAt(event.line, errors.New("it has no DTSTART"))
	}
	o.start, err = f.moment(startProperty, startProperty.value)
	if err != nil {
		return o, event.errorIn(startProperty, err)
	}
	var end moment
	endProperty := event.get("DTEND")
	if endProperty.value != "" {
		end, err = f.moment(endProperty, endProperty.value)
	} else if event.get("DURATION").value != "" {
		endProperty = event.get("DURATION")
		o.length, err = parseLength(endProperty.value)
	}
	if err != nil {
		return o, event.errorIn(endProperty, err)
	}

	switch {
	case o.start.isDate:
	case isWholeDays(event, o, end):
		o.start = moment{wall: f.dateOf(o.start), isDate: true}
	case o.start.zone != nil:
	case f.local != nil:
		o.start.zone = f.local
	default:
		return o, event.errorIn(startProperty, errors.New("the time names no zone: give one with --tz, such as Europe/Berlin"))
	}
	if !end.wall.IsZero() {
		o.length, err = f.lengthUntil(o.start, end)
	}
	if err != nil {
		return o, event.errorIn(endProperty, err)
	}
	return o, nil
}

// isWholeDays recognises such an event although it is written with times.
func isWholeDays(event *component, o occurrence, end moment) bool {
	if event.says("X-MICROSOFT-CDO-ALLDAYEVENT", "TRUE") || event.says("X-MICROSOFT-MSNCALENDAR-ALLDAYEVENT", "TRUE") {
		return true
	}
	endsAtMidnight := isMidnight(end.wall) && end.wall.After(o.start.wall) || o.length.days > 0 && o.length.time == 0
	return o.start.zone == nil && isMidnight(o.start.wall) && endsAtMidnight
}

func (f *calendarFile) lengthUntil(start, end moment) (l length, _ error) {
	if start.isDate {
		l.days = int(f.dateOf(end).Sub(start.wall) / day)
		if end.wall.Second() == 59 || !end.isUTC && !isMidnight(end.wall) { // it ends on that day, not before it
			l.days++
		}
	} else {
		l.time = end.instantIn(start.zone).Sub(start.instantIn(utc))
	}
	if l.days < 0 || l.time < 0 {
		return l, errors.New("the event ends before it starts")
	}
	return l, nil
}

// at returns the occurrence of the same series that starts at a moment. A date alone keeps the series' time of day.
func (f *calendarFile) at(first occurrence, m moment) occurrence {
	o := first
	switch {
	case first.start.isDate:
		o.start.wall = f.dateOf(m)
	case m.isDate:
		o.start.wall = m.wall.Add(first.start.wall.Sub(first.start.wall.Truncate(day)))
	case m.zone == nil:
		o.start.wall = m.wall
	default:
		o.start.wall = first.start.zone.wall(m.instantIn(utc))
	}
	return o
}

// added reads one value of an RDATE, which can have an end or a duration of its own.
func (f *calendarFile) added(first occurrence, p property, text string) (occurrence, error) {
	startText, endText, isPeriod := strings.Cut(text, "/")
	start, err := f.moment(p, startText)
	o := f.at(first, start)
	if err != nil || !isPeriod {
		return o, err
	}
	end, notAMoment := f.moment(p, endText)
	if notAMoment != nil {
		o.length, err = parseLength(endText)
	} else {
		o.length, err = f.lengthUntil(o.start, end)
	}
	return o, err
}
