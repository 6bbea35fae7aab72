package datefile

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var now = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

func TestAListAsPeopleTypeIt(t *testing.T) {
	for _, line := range []string{
		"2027-12-25", "2027-12-25,Christmas", `"Christmas";"25.12.2027"`, "Sat\t12/25/2027", "25/12/2027", "20271225", "2027/12/25",
		"25 December 2027", "December 25th, 2027", "25-Dec-2027", "2027-12-25 00:00:00", "2027-12-25 # Christmas", "2027-12-25 - 1st day of Christmas",
	} {
		entries, err := parse("Holidays 2027\ndate,name\n,\n\n"+line+"\n# the end", now)
		require.NoError(t, err, line)
		require.Equal(t, []string{"2027-12-25"}, entries, line)
	}
	for line, want := range map[string]string{
		"01/02/2027":            "2: \"01/02/2027\" is ambiguous: write 2027-02-01 or 2027-01-02",
		"2027-02-30":            "2: \"2027-02-30\" is not a date",
		"25/12/27":              "all four digits",
		"Christmas":             "has no date",
		"2027-12-24,2027-12-26": "two dates",
		"2027-12-24 18:00":      "a time of day",
	} {
		_, err := parse("2027-01-01\n"+line, now)
		require.ErrorContains(t, err, want)
	}
}

func TestNoDateIsDroppedWithoutAWord(t *testing.T) {
	for _, line := range []string{
		"2027-12-24..26", "2027-12-24 to 26", "2027-12-24..", "24-26 Dec 2027", "24.-26.12.2027", "24th and 25th December 2027", "Dec 24-26 2027", "Christmas 25 Dec",
	} {
		_, err := parse(line+"\n2028-01-01", now)
		require.ErrorContains(t, err, "1: ", line)
	}
}

func calendarOf(event string) string {
	return "BEGIN:VCALENDAR\nBEGIN:VTIMEZONE\nDTSTART:19700101T000000\nEND:VTIMEZONE\nBEGIN:VEVENT\n" + strings.ReplaceAll(event, "|", "\n") + "\nEND:VEVENT\nEND:VCALENDAR\n"
}

func TestICalendar(t *testing.T) {
	for event, want := range map[string]string{
		"DTSTART;VALUE=DATE:20271225|DTEND;VALUE=DATE:20271226":                "2027-12-25",
		"DTSTART;VALUE=DATE:2027| 1224|DTEND;VALUE=DATE:20271227":              "2027-12-24..2027-12-26",
		"DTSTART:20271225|STATUS:CANCELLED":                                    "",
		"DTSTART;TZID=Europe/Berlin:20270701T220000|DURATION:PT1H30M":          "2027-07-01T20:00:00Z..2027-07-01T21:30:00Z",
		"DTSTART:20271225|RRULE:FREQ=YEARLY;COUNT=3|EXDATE:20281225":           "2027-12-25 2029-12-25",
		"DTSTART:20271225|BEGIN:VALARM|DURATION:P3D|END:VALARM|RDATE:20280101": "2027-12-25 2028-01-01",
	} {
		entries, err := parse(calendarOf(event), now)
		require.NoError(t, err, event)
		require.Equal(t, want, strings.Join(entries, " "), event)
	}
	for text, want := range map[string]string{
		calendarOf("DTSTART:20270701T220000"):                              "5: the event that begins here: its DTSTART",
		calendarOf("DTSTART;TZID=W. Europe Standard Time:20270701T220000"): "not an IANA zone",
		calendarOf("DTSTART:20271225|DTEND:20271224"):                      "ends before it starts",
		"BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20271225":                  "3: the file breaks off",
	} {
		_, err := parse(text, now)
		require.ErrorContains(t, err, want)
	}
}

// The calendar refuses so many entries. With fewer it would take them, and lack the later ones.
func TestExcludedDatesDoNotHideThatAnEventRecursTooOften(t *testing.T) {
	entries, err := parse(calendarOf("DTSTART:20270101T000000Z|DURATION:PT10M|RRULE:FREQ=HOURLY|EXDATE:20270102T000000Z,20270103T000000Z"), now)
	require.NoError(t, err)
	require.Greater(t, len(entries), 5000)
}

func FuzzParse(f *testing.F) {
	f.Add("date\n25 Dec 2027\n2027-12-24..2027-12-26")
	f.Add(calendarOf("DTSTART:20271225|RRULE:FREQ=YEARLY|EXDATE:20281225"))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(text, now); err != nil {
			require.Regexp(t, `^\d+: `, err.Error())
		}
	})
}
