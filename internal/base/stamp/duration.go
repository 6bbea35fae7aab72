package stamp

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

var weeksAndDays = regexp.MustCompile(`^(?:(\d{1,4})w)?(?:(\d{1,5})d)?`)

// ParseDuration is [time.ParseDuration], and also reads weeks and days of 24 hours, as in "1w" and "1d12h".
func ParseDuration(text string) (time.Duration, error) {
	part := weeksAndDays.FindStringSubmatch(text)
	weeks, _ := strconv.Atoi(part[1]) // zero if there is none
	days, _ := strconv.Atoi(part[2])
	rest := text[len(part[0]):]
	hasDays := part[0] != ""
	if hasDays && rest == "" {
		rest = "0"
	}
	const maxDays = 100_000
	days += 7 * weeks
	d, err := time.ParseDuration(rest)
	sum := time.Duration(days)*24*time.Hour + d
	if err != nil || days > maxDays || hasDays && (d < 0 || sum < 0) {
		return 0, fmt.Errorf("%.40q is not a duration with a unit, such as 30s, 5m, 2h or 7d", text)
	}
	return sum, nil
}
