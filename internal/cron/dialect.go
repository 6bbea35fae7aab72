package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The dialects. The empty one reads as Tenure's own, but can leave doubts: see [Expr.Doubts].
const (
	Tenure     = "tenure"
	AWS        = "aws"
	Quartz     = "quartz"
	Spring     = "spring"
	Kubernetes = "kubernetes"
)

// A dialect is how another system reads an expression.
type dialect struct {
	fields     [6]field
	shape      string // the fields, for an error
	hasSeconds bool
	// These count the fields for a year.
	leastYears, mostYears int
	hasMacros             bool
	hasSpecials           bool // L, W and #
	// needsQuestionMark says that one of the two day fields must be "?".
	needsQuestionMark bool
	// eitherDay reports whether a day need match only one of the two.
	eitherDay func(ofMonth, ofWeek string) bool
}

var yearField = field{name: "year", min: 1970, max: 2199}

func dialectNamed(name string) (dialect, error) {
	d := dialect{fields: unixFields, eitherDay: func(string, string) bool { return false }}
	weekday := &d.fields[dayOfWeek]
	switch name {
	case AWS, Quartz:
		weekday.min = 1
		weekday.first = 1
		for i := range d.fields {
			d.fields[i].wraps = true
			d.fields[i].maxStep = d.fields[i].max
		}
		d.hasSpecials = true
		d.needsQuestionMark = true
		d.mostYears = 1
		d.hasSeconds = name == Quartz
		d.shape = "6 or 7: seconds, minutes, hours, day of month, month, day of week, and perhaps a year"
		if name == AWS {
			d.leastYears = 1
			d.shape = "6: minutes, hours, day of month, month, day of week and year"
		}
	case Spring:
		d.hasSeconds = true
		d.hasMacros = true
		d.hasSpecials = true
		d.shape = "6: seconds, minutes, hours, day of month, month and day of week"
	case Kubernetes:
		weekday.max = 6
		d.hasMacros = true
		d.eitherDay = func(ofMonth, ofWeek string) bool {
			return !bareStar.MatchString(ofMonth) && !bareStar.MatchString(ofWeek)
		}
		d.shape = "5: minutes, hours, day of month, month and day of week"
	default:
		return d, fmt.Errorf("the dialect is %.32q, and must be one of %q", name, []string{Tenure, AWS, Quartz, Spring, Kubernetes})
	}
	return d, nil
}

// bareStar matches a list that has a star which skips no value.
var bareStar = regexp.MustCompile(`(^|,)[*?](/0*1)?(,|$)`)

// parseDialect reads fields by spelling out their values, which mean the same everywhere.
func (e *Expr) parseDialect(name string, words []string) error {
	d, err := dialectNamed(name)
	if err != nil {
		return err
	}
	if len(words) > 0 && strings.HasPrefix(words[0], "@") {
		if !d.hasMacros || words[0] == "@every" && name != Kubernetes {
			return fmt.Errorf("the dialect %s has no %s", name, words[0])
		}
		return e.parseOwn(words)
	}
	count := len(words)
	if !d.hasSeconds {
		words = append([]string{"0"}, words...)
	}
	if len(words) < 6+d.leastYears || len(words) > 6+d.mostYears {
		return fmt.Errorf("it has %d fields, and in the dialect %s must have %s", count, name, d.shape)
	}
	if d.needsQuestionMark && (words[dayOfMonth] == "?") == (words[dayOfWeek] == "?") {
		return fmt.Errorf("in the dialect %s, exactly one of the day of month and the day of week must be ?", name)
	}
	if name == Spring {
		words[dayOfWeek] = springWeekdays.Replace(strings.ToUpper(words[dayOfWeek]))
	}
	spelt := make([]string, 6)
	for i, f := range d.fields {
		spelt[i], err = d.spellOut(i, words[i])
		if err != nil {
			return f.explain(words[i], err)
		}
	}
	if len(words) > 6 {
		if err := e.parseYears(words[6]); err != nil {
			return yearField.explain(words[6], err)
		}
	}
	follows := func(field string) bool { return isStar(field) || strings.HasPrefix(field, "0/") }
	e.fixed = !follows(words[minute]) && !follows(words[hour])
	return e.setFields(spelt, d.eitherDay(words[dayOfMonth], words[dayOfWeek]))
}

// springWeekdays has a week run from Monday to Sunday, but for a range that starts on a Sunday.
var springWeekdays = strings.NewReplacer("*/", "1-7/", "?/", "1-7/", "7-", "0-", "SUN-", "0-", "SUN", "7")

var weekdayNearLast = regexp.MustCompile(`(?i)^L-\d+W$`)

func (d *dialect) spellOut(place int, text string) (string, error) {
	f := d.fields[place]
	if text == "*" || text == "?" && (place == dayOfMonth || place == dayOfWeek) {
		return "*", nil
	}
	if strings.Contains(text, "?") && d.hasSpecials {
		return "", errors.New("a ? stands by itself, and only for a day")
	}
	if place == dayOfWeek && d.needsQuestionMark && strings.EqualFold(text, "L") {
		text = "SAT"
	}
	unix := func(n int) string {
		if place == dayOfWeek {
			n = (n - f.first) % 7
		}
		return strconv.Itoa(n)
	}
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if d.hasSpecials && weekdayNearLast.MatchString(item) {
			return "", errors.New("the weekday nearest to a day that is counted from the end is not supported")
		}
		if d.hasSpecials && place == dayOfMonth && specialDay.MatchString(item) {
			items = append(items, item)
			continue
		}
		if part := specialWeekday.FindStringSubmatch(item); d.hasSpecials && place == dayOfWeek && part != nil {
			n, err := f.value(part[1])
			if err != nil {
				return "", err
			}
			items = append(items, unix(n)+"#"+strings.ToUpper(strings.TrimPrefix(part[2], "#")))
			continue
		}
		values, err := f.values(item)
		if err != nil {
			return "", err
		}
		for _, n := range values {
			items = append(items, unix(n))
		}
	}
	return strings.Join(items, ","), nil
}

func (e *Expr) parseYears(text string) error {
	if text == "*" {
		return nil
	}
	for item := range strings.SplitSeq(text, ",") {
		years, err := yearField.values(item)
		if err != nil {
			return err
		}
		e.years = append(e.years, years...)
	}
	slices.Sort(e.years)
	e.years = slices.Compact(e.years)
	return nil
}

var awsCall = regexp.MustCompile(`(?i)^(cron|rate|at) ?\( ?(.*?) ?\)$`)

// parseAWSCall reads EventBridge's cron(…), rate(…) and at(…).
func (e *Expr) parseAWSCall(function, argument string) error {
	switch strings.ToLower(function) {
	case "cron":
		return e.parseDialect(AWS, strings.Fields(argument))
	case "at":
		at, err := time.Parse("2006-01-02T15:04:05", argument)
		if err != nil {
			return errors.New("at needs a time without a zone, as in at(2027-01-04T12:00:00)")
		}
		return e.parseDialect(Quartz, strings.Fields(at.Format("5 4 15 2 1 ? 2006")))
	}
	number, unit, _ := strings.Cut(strings.ToLower(argument), " ")
	count, err := strconv.ParseUint(number, 10, 16)
	switch strings.TrimSuffix(unit, "s") {
	case "minute":
		e.every = time.Duration(count) * time.Minute
	case "hour":
		e.every = time.Duration(count) * time.Hour
	case "day":
		e.every = time.Duration(count) * 24 * time.Hour
	}
	if err != nil || e.every == 0 {
		return errors.New("rate needs a number from 1 to 65535, and minutes, hours or days, as in rate(5 minutes)")
	}
	return nil
}
