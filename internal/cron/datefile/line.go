package datefile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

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

var (
	errNoDate   = errors.New("has no date such as 2027-12-25")
	errTwoDates = errors.New("it seems to have two dates: write one a line, or a range as 2027-12-24..2027-12-26")
)

// parseLine returns the one entry in a line of text.
func parseLine(line string) (string, error) {
	if entry := rangeEntry.FindString(line); entry != "" {
		return entry, nil
	}
	found := dateEntry.FindAllStringSubmatch(line, 3)
	if len(found) == 2 && found[0][0] == found[1][0] { // one day, as its start and its end
		return parseLine(strings.Replace(line, found[0][0], "", 1))
	}
	switch {
	case len(found) == 0:
		return "", fmt.Errorf("%.60q %w", line, errNoDate)
	case len(found) > 1 || shortRange.MatchString(strings.Replace(line, found[0][0], "\x00", 1)):
		return "", errTwoDates
	case timeOfDay.MatchString(strings.Replace(line, found[0][0], "", 1)):
		return "", errors.New("it has a time of day: write a date alone, or a range as 2027-12-24T12:00:00Z..2027-12-24T18:00:00Z")
	}
	date, err := parseDate(found[0][1])
	return date.Format(time.DateOnly), err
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
