package cron

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Warnings says where an expression without a dialect probably means something else than it is read as.
func (e Expr) Warnings() (warnings []string) {
	words := e.written
	if words == nil {
		return nil
	}
	warn := func(why, remedy string) {
		warnings = append(warnings, fmt.Sprintf("%s. It is read as: %s. %s", why, e.Describe(), remedy))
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
			warn(fmt.Sprintf("the step of %d is beyond the %s field, so only its first value is left", step, f.name), remedy)
		}
	}
	bothDays := restricts(words[dayOfMonth]) && restricts(words[dayOfWeek])
	switch {
	case e.hadSeconds && words[dayOfWeek] == "*" && (words[hour] == "?" || words[month] == "?"):
		warn("these six fields have EventBridge's shape, with a year last, but here seconds come first", "For EventBridge's meaning, write cron(…) around it, or use the dialect aws")
	case words[dayOfMonth] == "?" && numberedWeekday.MatchString(words[dayOfWeek]):
		warn("a numbered weekday beside ? looks like Quartz, where 1 is Sunday, but here 1 is Monday", "Name the weekday, or use the dialect quartz")
	case bothDays && (isStar(words[dayOfMonth]) || isStar(words[dayOfWeek])):
		warn("a day must match both day fields, since one starts with a star; Kubernetes takes either", "For that meaning, use the dialect kubernetes")
	case bothDays && e.hadSeconds:
		warn("a day need match only one of the day fields; Spring needs both", "For that meaning, use the dialect spring")
	}
	return warnings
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
