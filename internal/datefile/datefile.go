// Package datefile reads the files from which a calendar is loaded: a list of dates, or iCalendar.
package datefile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/textfile"
)

// Read returns a file's entries, as wire.CalendarSpec has them.
func Read(path string, now time.Time) ([]string, error) {
	text, err := textfile.Read(path, 8<<20)
	if err != nil {
		return nil, err
	}
	entries, err := parse(textfile.UnixLines(text), now)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s has no date: write one a line, such as 2027-12-25", path)
	}
	return entries, nil
}

// parse starts each error with the number of a line.
func parse(text string, now time.Time) ([]string, error) {
	if strings.Contains(strings.ToUpper(text[:min(len(text), 1000)]), "BEGIN:VCALENDAR") {
		return parseICalendar(text, now)
	}
	return parseList(text)
}

const monthName = `\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`

var (
	// A line has one entry, in any column, and perhaps a name.
	rangeEntry = regexp.MustCompile(`\d{4}-\d\d-\d\d(?:[T ][\d:.]+?(?:Z|[-+]\d\d:?\d\d))? ?\.\. ?\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[-+]\d\d:?\d\d))?`)
	dateEntry  = regexp.MustCompile(`(?i)\b(\d{1,4}[-./]\d{1,2}[-./]\d{1,4}|\d{8}|\d{1,2}(?:st|nd|rd|th|\.)?[ -][a-z]{3,9}\.?,?[ -]\d{4}|[a-z]{3,9}\.? \d{1,2}(?:st|nd|rd|th)?,? \d{4})(?:[T ]00:00(?::00)?Z?)?\b`)
	timeOfDay  = regexp.MustCompile(`\d:\d\d`)
	// dateLike is what a heading does not have, and a mistyped date does.
	dateLike = regexp.MustCompile(`(?i)\d[-./]\d+[-./]\d|^\W*\d{5,}|\b\d\d?(st|nd|rd|th|\.)? ` + monthName + `|` + monthName + `\.? \d\d?(st|nd|rd|th)?\b`)
	// shortRange is a range with only one whole date, which has been replaced by a NUL.
	shortRange = regexp.MustCompile(`(?i)\d(st|nd|rd|th|\.)? ?(-|–|to|&|and|\.\.) ?\x00|\x00 ?(\.\.|(-|–|to|until|&|and) ?\d\d?(\b|(st|nd|rd|th)$))`)
	decoration = regexp.MustCompile(`(?i)(\d)(?:st|nd|rd|th)\b|([a-z])\.|(\d)\. |,`)
)

func parseList(text string) (entries []string, _ error) {
	for number, line := range textfile.Lines(text) {
		if strings.HasPrefix(line, "#") || strings.Trim(line, ",;\t\" |") == "" {
			continue
		}
		if entry := rangeEntry.FindString(line); entry != "" {
			entries = append(entries, entry)
			continue
		}
		found := dateEntry.FindAllStringSubmatch(line, 2)
		var err error
		switch {
		case len(found) == 0 && len(entries) == 0 && !dateLike.MatchString(line):
			continue // a title or a heading
		case len(found) == 0:
			err = fmt.Errorf("%.60q has no date such as 2027-12-25", line)
		case len(found) > 1 || shortRange.MatchString(strings.Replace(line, found[0][0], "\x00", 1)):
			err = errors.New("it seems to have two dates: write one a line, or a range as 2027-12-24..2027-12-26")
		case timeOfDay.MatchString(strings.Replace(line, found[0][0], "", 1)):
			err = errors.New("it has a time of day: write a date alone, or a range as 2027-12-24T12:00:00Z..2027-12-24T18:00:00Z")
		default:
			var date time.Time
			date, err = parseDate(found[0][1])
			entries = append(entries, date.Format(time.DateOnly))
		}
		if err != nil {
			return nil, fmt.Errorf("%d: %w", number, err)
		}
	}
	return entries, nil
}

func parseDate(text string) (time.Time, error) {
	plain := strings.Join(strings.Fields(decoration.ReplaceAllString(text, "$1$2$3 ")), " ")
	for _, layout := range []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2.1.2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006"} {
		if date, err := time.Parse(layout, plain); err == nil {
			return date, nil
		}
	}
	slashed := strings.ReplaceAll(text, "-", "/")
	dayFirst, notDayFirst := time.Parse("2/1/2006", slashed)
	monthFirst, notMonthFirst := time.Parse("1/2/2006", slashed)
	switch {
	case notDayFirst != nil && notMonthFirst != nil:
		return time.Time{}, fmt.Errorf("%q is not a date such as 2027-12-25, with all four digits of its year", text)
	case notDayFirst != nil:
		return monthFirst, nil
	case notMonthFirst != nil || dayFirst.Equal(monthFirst):
		return dayFirst, nil
	}
	return time.Time{}, fmt.Errorf("%q is ambiguous: write %s or %s", text, dayFirst.Format(time.DateOnly), monthFirst.Format(time.DateOnly))
}
