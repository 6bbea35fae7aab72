package datefile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// parseTable reads a list, or a table with one date in each row. Each error starts with the number of a line.
func parseTable(text string) (entries []string, _ error) {
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma = separatorOf(text)
	rows.Comment = '#'
	rows.FieldsPerRecord = -1
	rows.TrimLeadingSpace = true
	lines := strings.Split(text, "\n")
	for {
		cells, err := rows.Read()
		var number int
		malformed, _ := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			return entries, nil
		case malformed == nil:
			number, _ = rows.FieldPos(0)
		case malformed.StartLine == malformed.Line: // a line of a list, with a name in quotes
			number = malformed.Line
			cells = []string{lines[number-1]}
		default:
			return nil, fmt.Errorf("%d: a quote opens here, and does not close at the end of a cell", malformed.StartLine)
		}
		entry, err := parseRow(cells, string(rows.Comma), len(entries) == 0)
		if err != nil {
			return nil, fmt.Errorf("%d: %w", number, err)
		}
		if entry != "" {
			entries = append(entries, entry)
		}
	}
}

// separatorOf returns the one that stands next to the most quotes. Without quotes, a row reads the same with any.
func separatorOf(text string) rune {
	besideQuotes := func(separator rune) int {
		s := string(separator)
		return strings.Count(text, s+`"`) + strings.Count(text, s+` "`) + strings.Count(text, `"`+s)
	}
	return slices.MaxFunc([]rune(",;\t|"), func(a, b rune) int { return besideQuotes(a) - besideQuotes(b) })
}

// parseRow returns nothing for a row that is empty, a comment or a heading.
func parseRow(cells []string, separator string, mayBeHeading bool) (string, error) {
	var plain, firstLines, laterLines []string
	for _, cell := range cells {
		first, later, hasBreak := strings.Cut(strings.TrimSpace(cell), "\n")
		firstLines = append(firstLines, first)
		if hasBreak {
			laterLines = append(laterLines, strings.Split(later, "\n")...)
		} else {
			plain = append(plain, first)
		}
	}
	// A cell of several lines is a note, unless the row has its date nowhere else.
	line := strings.Join(plain, separator+" ")
	if !dateEntry.MatchString(line) {
		line = strings.Join(firstLines, separator+" ")
		if slices.ContainsFunc(laterLines, isOnlyADate) {
			return "", errors.New("a cell has a date after a line break: give each date a row, and a cell, of its own")
		}
	}
	line = strings.Trim(line, "\ufeff,;|\t ")
	if line == "" || strings.HasPrefix(line, "#") {
		return "", nil
	}
	entry, err := parseLine(line)
	if errors.Is(err, errNoDate) && mayBeHeading && !dateLike.MatchString(line) {
		return "", nil
	}
	return entry, err
}

func isOnlyADate(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && (dateEntry.FindString(line) == line || rangeEntry.FindString(line) == line)
}
