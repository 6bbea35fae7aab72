package datefile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A moment is a date or a time, as the file has it.
type moment struct {
	wall   time.Time
	isDate bool
	isUTC  bool
	zone   zone // nil for a date, and for a time that names no zone
}

func parseMoment(text string) (moment, error) {
	plain := strings.ToUpper(strings.TrimSpace(text))
	if wall, err := time.Parse("20060102", plain); err == nil {
		return moment{wall: wall, isDate: true}, nil
	}
	if wall, err := time.Parse("20060102T150405Z", plain); err == nil {
		return moment{wall: wall, isUTC: true, zone: utc}, nil
	}
	if wall, err := time.Parse("20060102T150405", plain); err == nil {
		return moment{wall: wall}, nil
	}
	return moment{}, fmt.Errorf("%.40q is not a date such as 20271225, or a time such as 20271225T090000", text)
}

// moment reads one value of a property, with the property's zone.
func (f *calendarFile) moment(p property, text string) (moment, error) {
	m, err := parseMoment(text)
	if err == nil && p.zone != "" && !m.isDate && !m.isUTC {
		m.zone, err = f.zone(p.zone)
	}
	return m, err
}

// instantIn is the moment's instant. z stands in if it has no zone.
func (m moment) instantIn(z zone) time.Time {
	if m.zone != nil {
		z = m.zone
	}
	return z.instant(m.wall)
}

func isMidnight(wall time.Time) bool { return wall.Equal(wall.Truncate(day)) }

// dateOf returns the date that a moment means in a series of whole days. Programs write the first or the last second of
// a local day there, and some convert that to UTC without saying from which zone.
func (f *calendarFile) dateOf(m moment) time.Time {
	if !m.isUTC {
		return m.wall.Truncate(day)
	}
	likely := []zone{utc}
	if f.local != nil {
		likely = append(likely, f.local)
	}
	for _, name := range slices.Sorted(maps.Keys(f.definitions)) {
		if z, err := f.zone(name); err == nil {
			likely = append(likely, z)
		}
	}
	for _, z := range likely {
		if wall := z.wall(m.wall); isMidnight(wall) || isMidnight(wall.Add(time.Second)) {
			return wall.Truncate(day)
		}
	}
	if f.local != nil {
		return f.local.wall(m.wall).Truncate(day)
	}
	// Nearly everyone lives within twelve hours of UTC, so the local midnight is the nearest one.
	nearest := m.wall.Add(day/2 - time.Minute).Truncate(day)
	if m.wall.Second() == 59 {
		return nearest.Add(-day)
	}
	return nearest
}

// A length is days on the wall clock, and then exact time.
type length struct {
	days int
	time time.Duration
}

var duration = regexp.MustCompile(`(?i)^\+?P(?:(\d{1,4})W)?(?:(\d{1,5})D)?T?(?:(\d{1,6})H)?(?:(\d{1,8})M)?(?:(\d{1,9})S)?$`)

func parseLength(text string) (length, error) {
	parts := duration.FindStringSubmatch(text)
	if parts == nil || strings.Contains(text, "M") && !strings.Contains(text, "T") {
		return length{}, fmt.Errorf("%.40q is not a duration such as P2D or PT1H30M", text)
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(parts[i]) // one that is left out is zero
		return n
	}
	seconds := 3600*number(3) + 60*number(4) + number(5)
	return length{days: 7*number(1) + number(2), time: time.Duration(seconds) * time.Second}, nil
}
