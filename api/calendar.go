package api

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

// The operations on calendars.
var (
	CalendarsList   = list[CalendarQuery, Calendar]("calendars/list", "List a queue's calendars")
	CalendarsGet    = read[NamedInQueue, Calendar]("calendars/get", "Show a calendar")
	CalendarsPut    = write[CalendarSpec, Warnings]("calendars/put", "Create a calendar, or replace its dates")
	CalendarsCreate = write[CalendarSpec, Warnings]("calendars/create", "Create a calendar")
	CalendarsUpdate = write[CalendarUpdate, Warnings]("calendars/update", "Replace a calendar's dates, if it is as it was read")
	CalendarsRead   = write[CalendarFile, CalendarDates]("calendars/read-file", "Say which dates a file has, and store nothing").large()
	CalendarsDelete = write[RefInQueue, Nothing]("calendars/delete", "Delete a calendar that no schedule uses")
)

// A CalendarSpec is a calendar to put. Each of its entries is a date, as "2027-12-25", or two times with ".." between them.
type CalendarSpec struct {
	Name  string   `json:"name" required:"true" main:"true" doc:"its name"`
	Queue string   `json:"queue" doc:"the queue, which by default is the one named default"`
	Dates []string `json:"dates" doc:"dates such as 2027-12-25, and ranges of dates or of times, with .. between their ends"`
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

// A CalendarUpdate edits one.
type CalendarUpdate struct {
	CalendarSpec
	EditedAt time.Time `json:"edited_at" required:"true" doc:"the time of its last edit, as it was read"`
}

// A CalendarFile has a date on each line, or is in iCalendar.
type CalendarFile struct {
	File    string `json:"file,omitempty" doc:"the file's name, for messages"`
	Content []byte `json:"content_base64" required:"true" private:"true" doc:"the file, byte for byte"`
	TZ      string `json:"tz,omitempty" doc:"the IANA zone of the times in an iCalendar file that name none"`
}

// CalendarDates is what it has, as in [CalendarSpec].
type CalendarDates struct {
	Dates []string `json:"dates"`
}

// A CalendarQuery lists calendars.
type CalendarQuery struct {
	InQueue
	Paging
}

// A Calendar is a stored one.
type Calendar struct {
	CalendarSpec
	Incarnation int64     `json:"incarnation"`
	EditedAt    time.Time `json:"edited_at"`
	LastDate    time.Time `json:"last_date,omitzero"`
}
