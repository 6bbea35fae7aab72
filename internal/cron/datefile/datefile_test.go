package datefile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var now = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

func parse(text string, now time.Time) ([]string, error) { return Parse("f", text, Options{Now: now}) }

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

func TestCellsWithLineBreaks(t *testing.T) {
	for _, text := range []string{
		"date,name\n2028-04-14,\"Closed\nall sites\"\n2028-04-17,Closed\n",
		"date;name\r\n14.04.2028;\"Closed; moved from\r\n2028-04-13\"\r\n17.04.2028;Closed\r\n",
		"\"Holidays\nas of 2027-01-01\"\t\n\"Was 2028-04-13\n\"\"Good Friday\"\"\"\t2028-04-14\n\t2028-04-17\n",
		"2028-04-14 \"Good Friday\"\n\"Easter\" 2028-04-17\n",
	} {
		entries, err := parse(text, now)
		require.NoError(t, err, text)
		require.Equal(t, []string{"2028-04-14", "2028-04-17"}, entries, text)
	}
	for text, want := range map[string]string{
		"2028-04-13\n\"2028-04-14\n2028-04-17\",Easter\n": "f:2: a cell has a date after a line break",
		"2028-04-14,\"Closed\n2028-04-17,Closed\n":        "f:1: a quote opens here",
	} {
		_, err := parse(text, now)
		require.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("date\n25 Dec 2027,\"a\nb\"\n2027-12-24..2027-12-26")
	f.Add(calendarOf("DTSTART:20271225|RRULE:FREQ=YEARLY|EXDATE:20281225"))
	f.Add(calendarOf("DTSTART;TZID=Office:20271225T090000|DURATION:PT1H|RDATE:20281225T090000/P1D", "RECURRENCE-ID;RANGE=THISANDFUTURE:20271225|DTSTART:20271226"))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(text, now); err != nil {
			require.Regexp(t, `^f(:\d+: | has no date)`, err.Error())
		}
	})
}

func TestADayWithItsStartAndItsEndIsOneDate(t *testing.T) {
	entries, err := Parse("g.csv", "Subject,Start Date,End Date,All Day Event\nXmas,12/25/2027,12/25/2027,True\n", Options{})
	require.NoError(t, err)
	require.Equal(t, []string{"2027-12-25"}, entries)
}
