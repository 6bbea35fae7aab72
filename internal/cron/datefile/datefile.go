// Package datefile reads the files from which a calendar is loaded: a list or a table of dates, or iCalendar.
package datefile

import (
	"fmt"
	"regexp"
	"time"

	"github.com/tenure/tenure/internal/base/textfile"
)

// MaxBytes bounds a file.
const MaxBytes = 8 << 20

// Options is what a file does not say.
type Options struct {
	// Zone is an IANA zone for the times that name none.
	Zone string
	// Now is from when recurring events are spelt out.
	Now time.Time
}

var beginsCalendar = regexp.MustCompile(`(?im)^\s*BEGIN:(VCALENDAR|VEVENT)\s*$`)

// Parse returns a file's entries. Each is a date, or two dates or times with ".." between them. Its errors start with the name.
func Parse(name, text string, o Options) (entries []string, err error) {
	text = textfile.UnixLines(text)
	if beginsCalendar.MatchString(text) {
		entries, err = parseICalendar(text, o)
	} else {
		entries, err = parseTable(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s has no date, and no event that takes time: write one date a line, such as 2027-12-25", name)
	}
	return entries, nil
}
