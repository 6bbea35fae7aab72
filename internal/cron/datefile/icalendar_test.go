package datefile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// calendarOf has events of one UID, from line 18 on, and a zone of its own with the rules of Berlin.
func calendarOf(events ...string) string {
	text := "BEGIN:VCALENDAR|BEGIN:VTIMEZONE|TZID:Office|" +
		"BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+0200|TZOFFSETTO:+0100|RRULE:FREQ=YEARLY;BYDAY=-1SU;| BYMONTH=10|END:STANDARD|" +
		"BEGIN:DAYLIGHT|DTSTART:16010101T020000|TZOFFSETFROM:+0100|TZOFFSETTO:+0200|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3|END:DAYLIGHT|END:VTIMEZONE|"
	for _, event := range events {
		text += "BEGIN:VEVENT|UID:a|SUMMARY:Closed|" + event + "|END:VEVENT|"
	}
	return strings.ReplaceAll(text+"END:VCALENDAR|", "|", "\r\n")
}

func TestICalendar(t *testing.T) {
	const (
		mondays  = "DTSTART;VALUE=DATE:20280501|RRULE:FREQ=WEEKLY;COUNT=3"
		nights   = "DTSTART;TZID=Office:20280320T003000|DURATION:PT1H|RRULE:FREQ=WEEKLY"
		night1   = "2028-03-19T23:30:00Z..2028-03-20T00:30:00Z"
		night2   = "2028-03-26T22:30:00Z..2028-03-26T23:30:00Z"
		inSummer = "2027-07-01T20:00:00Z..2027-07-01T21:30:00Z"
	)
	for _, c := range []struct{ want, events string }{
		{"2027-12-25", "DTSTART;VALUE=DATE:20271225|DTEND;VALUE=DATE:20271226|DESCRIPTION:a|line that is not folded"},
		{"2027-12-24 2027-12-25", "dtstart;value=date:2027| 1224|DTEND;VALUE=DATE:20271226"},
		{"2027-12-25 2028-01-01", "DTSTART:20271225|BEGIN:VALARM|DURATION:P3D|END:VALARM|RDATE:20280101 & DTSTART:20271226|STATUS:CANCELLED"},

		// Zones.
		{inSummer, "DTSTART;TZID=Europe/Berlin:20270701T220000|DURATION:PT1H30M"},
		{inSummer, "DTSTART;TZID=W. Europe Standard Time:20270701T220000|DTEND:20270701T213000Z"},
		{inSummer, "DTSTART;TZID=\"Office\":20270701T220000|DTEND;TZID=America/New_York:20270701T173000"},
		{inSummer, "DTSTART;TZID=/example.org/2007/Europe/Berlin:20270701T220000|DURATION:PT90M"},
		{inSummer, "X-WR-TIMEZONE:Europe/Berlin|DTSTART:20270701T220000|DTEND:20270701T233000"},
		{"2027-03-27T11:00:00Z..2027-03-28T10:00:00Z", "DTSTART;TZID=Office:20270327T120000|DURATION:P1D"},
		{"2027-03-28T01:30:00Z..2027-03-28T02:30:00Z", "DTSTART;TZID=Office:20270328T023000|DURATION:PT1H"},

		// Whole days that are written with times.
		{"2027-12-25", "DTSTART;TZID=Office:20271225T000000|DTEND;TZID=Office:20271226T000000|X-MICROSOFT-CDO-ALLDAYEVENT:TRUE"},
		{"2027-12-25", "DTSTART:20271224T230000Z|DTEND:20271225T230000Z|X-MICROSOFT-CDO-ALLDAYEVENT:TRUE"},
		{"2027-12-25", "DTSTART:20271225T000000|DTEND:20271226T000000"},

		// The end of a series.
		{"2028-12-28 2028-12-29", "DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281228T230000Z"},
		{"2028-12-28 2028-12-29", "DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281228T150000Z"},
		{"2028-12-28 2028-12-29", "DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281229T080000Z"},
		{"2028-12-28 2028-12-29", "DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281229T225959Z"},
		{"2028-12-28 2028-12-29", "DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281230T045959Z"},
		{"2028-12-28 2028-12-29", "X-WR-TIMEZONE:America/New_York|DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281229T000000Z"},
		{"2028-12-28", "DTSTART:20281228|RRULE:FREQ=DAILY;UNTIL=20281201"},
		{"2026-06-02 2027-06-02", "DTSTART:16040602|RRULE:FREQ=YEARLY;UNTIL=20280101"},
		{night1 + " " + night2, nights + ";UNTIL=20280326T223000Z"},
		{night1 + " " + night2, nights + ";UNTIL=20280327"},

		// Exceptions.
		{night1, nights + ";COUNT=2|EXDATE;VALUE=DATE:20280327"},
		{night1, nights + ";COUNT=2|EXDATE:20280326T223000Z"},
		{night2, nights + ";COUNT=2|EXDATE:20280320T003000"},
		{"2028-05-01 2028-05-15", mondays + "|EXDATE;TZID=Office:20280508T000000"},
		{"2028-05-01 2028-05-15", mondays + "|EXDATE:20280507T220000Z"},
		{"2028-05-01 2028-05-15", mondays + " & RECURRENCE-ID:20280508|DTSTART:20280508|STATUS:CANCELLED"},
		{"2028-05-01 2028-05-09 2028-05-15", "RECURRENCE-ID;TZID=Office:20280508T000000|DTSTART:20280509 & " + mondays},
		{"2028-05-01 2028-05-10 2028-05-15", mondays + " & RECURRENCE-ID:20280508|DTSTART:20280509 & RECURRENCE-ID:20280508|SEQUENCE:1|DTSTART:20280510"},
		{"2028-05-01 2028-05-09 2028-05-16", mondays + " & RECURRENCE-ID;RANGE=THISANDFUTURE:20280508|DTSTART:20280509"},
		{"2028-05-01", mondays + " & RECURRENCE-ID;RANGE=THISANDFUTURE:20280508|STATUS:CANCELLED"},
		{night1 + " 2029-01-01T10:00:00Z..2029-01-01T12:00:00Z", nights + ";COUNT=1|RDATE;VALUE=PERIOD:20290101T100000Z/PT2H"},
	} {
		entries, err := parse(calendarOf(strings.Split(c.events, " & ")...), now)
		require.NoError(t, err, c.events)
		require.Equal(t, c.want, strings.Join(entries, " "), c.events)
	}
}

func TestATimeWithoutAZoneIsReadInTheOneThatIsGiven(t *testing.T) {
	entries, err := Parse("f", calendarOf("DTSTART:20280410T080000|DTEND:20280410T160000"), Options{Zone: "Asia/Tokyo", Now: now})
	require.NoError(t, err)
	require.Equal(t, []string{"2028-04-09T23:00:00Z..2028-04-10T07:00:00Z"}, entries)
}

func TestARefusalNamesTheFileTheLineAndTheEvent(t *testing.T) {
	for event, want := range map[string]string{
		"DTSTART:20270701T220000":                                  `f:21: event "Closed": its DTSTART: the time names no zone: give one with --tz`,
		"DTSTART;TZID=Nowhere:20270701T220000":                     `f:21: event "Closed": its DTSTART: zone "Nowhere" is not`,
		"DTSTART:20271225||DTEND:20271224":                         `f:23: event "Closed": its DTEND: the event ends before it starts`,
		"DTSTART:20271225|RRULE:FREQ=OFTEN":                        `f:22: event "Closed": its RRULE: its FREQ`,
		"DTSTART:20271225|EXDATE;VALUE=DATE":                       `f:22: event "Closed": "EXDATE;VALUE=DATE" is malformed`,
		"DTSTART:20270101T000000Z|DURATION:PT1M|RRULE:FREQ=HOURLY": `f:18: event "Closed": with it the calendar has over 5000`,
		"LOCATION:here":                                            `f:18: event "Closed": it has no DTSTART`,
	} {
		_, err := parse(calendarOf(event), now)
		require.ErrorContains(t, err, want)
	}
	_, err := parse("BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20271225", now)
	require.ErrorContains(t, err, "f:3: the event that begins at line 2: the file breaks off")
}
