package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

// A CalendarSpec is a calendar to put. Each of its entries is a date, as "2027-12-25", or two times with ".." between them.
type CalendarSpec struct {
	Name  string   `json:"name"`
	Queue string   `json:"queue"`
	Dates []string `json:"dates"`
}

// Calendar converts it. Two dates with ".." between them stand for all from the one to the other.
func (s CalendarSpec) Calendar() (c scheduler.Calendar, _ error) {
	for _, entry := range s.Dates {
		fromText, toText, isRange := strings.Cut(entry, "..")
		if !isRange {
			c.Dates = append(c.Dates, entry)
			continue
		}
		first, badFirst := time.Parse(time.DateOnly, strings.TrimSpace(fromText))
		last, badLast := time.Parse(time.DateOnly, strings.TrimSpace(toText))
		if badFirst == nil && badLast == nil && !last.Before(first) {
			for date := first; !date.After(last) && len(c.Dates) <= check.MaxCalendarEntries; date = date.AddDate(0, 0, 1) {
				c.Dates = append(c.Dates, date.Format(time.DateOnly))
			}
			continue
		}
		from, badFrom := ParseTime(strings.TrimSpace(fromText))
		to, badTo := ParseTime(strings.TrimSpace(toText))
		if badFrom != nil || badTo != nil {
			return c, check.Invalid(fmt.Errorf("%.80q is not a range of dates in order, or of times with a zone, such as 2027-12-24..2027-12-26", entry))
		}
		c.Ranges = append(c.Ranges, scheduler.TimeRange{From: from, To: to})
	}
	return c, c.Validate()
}

// CalendarSpecOf spells a calendar as a stored one is.
func CalendarSpecOf(queue, name string, c scheduler.Calendar) CalendarSpec {
	spec := CalendarSpec{Name: name, Queue: cmp.Or(queue, scheduler.DefaultQueue), Dates: append([]string{}, c.Dates...)}
	for _, r := range c.Ranges {
		spec.Dates = append(spec.Dates, r.From.UTC().Format(time.RFC3339Nano)+".."+r.To.UTC().Format(time.RFC3339Nano))
	}
	slices.Sort(spec.Dates)
	spec.Dates = slices.Compact(spec.Dates)
	return spec
}

// A Calendar is a stored one.
type Calendar struct {
	CalendarSpec
	Incarnation int64     `json:"incarnation"`
	EditedAt    time.Time `json:"edited_at"`
	LastDate    time.Time `json:"last_date,omitzero"`
}

// CalendarsOf converts calendars.
func CalendarsOf(infos ...scheduler.CalendarInfo) []Calendar {
	calendars := make([]Calendar, len(infos))
	for i, c := range infos {
		calendars[i] = Calendar{CalendarSpec: CalendarSpecOf(c.Queue, c.Name, c.Calendar), Incarnation: c.Incarnation, EditedAt: c.EditedAt, LastDate: c.LastDate}
	}
	return calendars
}
