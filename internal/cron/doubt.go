package cron

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Doubts says where an expression without a dialect probably means something else than it is read as. Each gives both
// readings, and how to choose one.
func (e Expr) Doubts() (doubts []string) {
	words := e.written
	if words == nil {
		return nil
	}
	doubt := func(why, other string) {
		doubts = append(doubts, fmt.Sprintf("%s. With the dialect tenure it means: %s. %s", why, e.Describe(), other))
	}
	inDialect := func(name string) string {
		fields := slices.Clone(words)
		if !e.hadSeconds {
			fields = fields[1:]
		}
		other := Expr{zone: e.zone}
		if err := other.parseDialect(name, fields); err != nil {
			return fmt.Sprintf("In the dialect %s it is not valid: %v", name, err)
		}
		return fmt.Sprintf("With the dialect %s it means: %s", name, other.Describe())
	}
	for i, unit := range [...]string{"s", "m", "h", "d", "", ""} {
		f := unixFields[i]
		size := f.max - f.min + 1
		if i == dayOfWeek {
			size = 7
		}
		for item := range strings.SplitSeq(words[i], ",") {
			_, text, _ := strings.Cut(item, "/")
			step, _ := strconv.Atoi(text)
			if step <= size {
				continue
			}
			remedy := "For a longer interval, write a recurrence rule"
			if unit != "" {
				remedy = fmt.Sprintf(`For that interval, write "@every %d%s"`, step, unit)
			}
			doubt(fmt.Sprintf("the step of %d is beyond the %s field, so only its first value is left", step, f.name), remedy)
		}
	}
	bothDays := restricts(words[dayOfMonth]) && restricts(words[dayOfWeek])
	switch {
	case e.hadSeconds && words[dayOfWeek] == "*" && (words[hour] == "?" || words[month] == "?"):
		doubt("these six fields have EventBridge's shape, with a year last, but here seconds come first", inDialect(AWS))
	case words[dayOfMonth] == "?" && numberedWeekday.MatchString(words[dayOfWeek]) && e.hadSeconds:
		doubt("a numbered weekday beside ? looks like Quartz, where 1 is Sunday, but here 1 is Monday", inDialect(Quartz))
	case words[dayOfMonth] == "?" && numberedWeekday.MatchString(words[dayOfWeek]):
		doubt("a numbered weekday beside ? looks like Quartz, where 1 is Sunday, but here 1 is Monday", "For another day, name the weekday")
	case bothDays && (isStar(words[dayOfMonth]) || isStar(words[dayOfWeek])) && !e.hadSeconds:
		doubt("a day must match both day fields, since one starts with a star, but Kubernetes takes either", inDialect(Kubernetes))
	case bothDays && !isStar(words[dayOfMonth]) && !isStar(words[dayOfWeek]) && e.hadSeconds:
		doubt("a day need match only one of the day fields, but Spring needs both", inDialect(Spring))
	}
	return doubts
}

var numberedWeekday = regexp.MustCompile(`(^|[,-])\d`)

func restricts(field string) bool { return field != "?" && !bareStar.MatchString(field) }

// advise says what an expression that does not parse may be, or nothing.
func advise(words []string) string {
	parses := func(dialect string, words []string) bool {
		e := Expr{zone: time.UTC}
		if dialect == "" {
			return e.parseOwn(words) == nil
		}
		return e.parseDialect(dialect, slices.Clone(words)) == nil
	}
	for _, dialect := range []string{Quartz, AWS} {
		if parses(dialect, words) {
			return fmt.Sprintf("; it is valid in the dialect %s", dialect)
		}
	}
	for _, count := range []int{1, 5} {
		if len(words) > count && parses("", words[:count]) && commandWord.MatchString(words[count]) {
			return fmt.Sprintf("; if it is a line of a crontab, leave out the command: %q", strings.Join(words[:count], " "))
		}
	}
	return ""
}

var commandWord = regexp.MustCompile(`^[A-Za-z/.~$(\[]`)
