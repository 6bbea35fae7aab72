package cron

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Describe says what the expression means, as in "At 06:15, Monday to Friday, Europe/Berlin".
func (e Expr) Describe() string {
	var parts []string
	switch {
	case e.IsManual():
		return "Only when it is triggered by hand"
	case e.every > 0:
		return "Every " + describeInterval(e.every)
	case e.rule != nil:
		parts = e.rule.describe()
	default:
		parts = []string{
			describeTimes(valuesOf(e.match.Hour), valuesOf(e.match.Minute), valuesOf(e.match.Second)),
			e.describeDays(),
			describeMonths(valuesOf(e.match.Month)),
		}
		if e.years != nil {
			parts = append(parts, describeYears(e.years))
		}
	}
	text := strings.Join(slices.DeleteFunc(append(parts, e.zone.String()), func(part string) bool { return part == "" }), ", ")
	return strings.ToUpper(text[:1]) + text[1:]
}

func describeInterval(every time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{size: time.Hour, name: "hour"}, {size: time.Minute, name: "minute"}, {size: time.Second, name: "second"}} {
		if every%unit.size == 0 {
			return counted(int(every/unit.size), unit.name)
		}
	}
	return every.String()
}

// counted follows "every": "hour", or "2 hours".
func counted(n int, unit string) string {
	if n == 1 {
		return unit
	}
	return fmt.Sprintf("%d %ss", n, unit)
}

func valuesOf(set uint64) (values []int) {
	for n := range 63 {
		if set&(1<<n) != 0 {
			values = append(values, n)
		}
	}
	return values
}

func listOf(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// runsOf lists sorted values, with three or more in a row as a range.
func runsOf(values []int, name func(int) string) string {
	var items []string
	for len(values) > 0 {
		n := 1
		for n < len(values) && values[n] == values[0]+n {
			n++
		}
		if n < 3 {
			n = 1
			items = append(items, name(values[0]))
		} else {
			items = append(items, name(values[0])+" to "+name(values[n-1]))
		}
		values = values[n:]
	}
	return listOf(items)
}

// evenStep returns the distance between values that go evenly round a cycle from zero, or else zero.
func evenStep(values []int, cycle int) int {
	step := cycle / len(values)
	for i, value := range values {
		if value != i*step || cycle%len(values) != 0 || len(values) == 1 {
			return 0
		}
	}
	return step
}

func describeTimes(hours, minutes, seconds []int) string {
	onTheMinute := slices.Equal(seconds, []int{0})
	if len(seconds) == 1 && len(hours)*len(minutes) <= 6 {
		var times []string
		for _, h := range hours {
			for _, m := range minutes {
				times = append(times, strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d", h, m, seconds[0]), ":00"))
			}
		}
		return "at " + listOf(times)
	}
	var parts []string
	listed := false // the last part named values, and did not say "every"
	add := func(values []int, cycle int, unit string) {
		step := evenStep(values, cycle)
		switch {
		case step == 1 && len(parts) > 0 && !listed:
		case step > 0 && listed:
			parts = append(parts, "of every "+counted(step, unit))
		case step > 0 && len(parts) == 0:
			parts = append(parts, "every "+counted(step, unit))
		case len(parts) == 0:
			parts = append(parts, "at "+unit+" "+runsOf(values, strconv.Itoa))
		default:
			parts = append(parts, "of "+unit+" "+runsOf(values, strconv.Itoa))
		}
		listed = step == 0
	}
	if !onTheMinute {
		add(seconds, 60, "second")
	}
	add(minutes, 60, "minute")
	add(hours, 24, "hour")
	return strings.Join(parts, " ")
}

func describeYears(years []int) string {
	last := len(years) - 1
	even := last > 3 && years[1]-years[0] > 1
	for i := 2; even && i <= last; i++ {
		even = years[i]-years[i-1] == years[1]-years[0]
	}
	if even {
		return fmt.Sprintf("every %d years from %d to %d", years[1]-years[0], years[0], years[last])
	}
	return "in " + runsOf(years, strconv.Itoa)
}

func describeMonths(months []int) string {
	if len(months) == 0 || len(months) == 12 {
		return ""
	}
	return "in " + runsOf(months, func(n int) string { return monthNames[n-1] })
}

// describeWeekdays takes Sunday as 0 or 7, and starts the week on Monday.
func describeWeekdays(days []int) string {
	var fromMonday []int
	for _, day := range days {
		fromMonday = append(fromMonday, (day+6)%7)
	}
	slices.Sort(fromMonday)
	return runsOf(slices.Compact(fromMonday), func(n int) string { return weekdayNames[(n+1)%7] })
}

// ordinal counts from the end if n is negative.
func ordinal(n int) string {
	switch {
	case n == -1:
		return "last"
	case n < 0:
		return ordinal(-n) + " last"
	case n%10 >= 1 && n%10 <= 3 && n%100/10 != 1:
		return strconv.Itoa(n) + [...]string{"st", "nd", "rd"}[n%10-1]
	}
	return strconv.Itoa(n) + "th"
}

func (e Expr) describeDays() string {
	ofMonth := e.describeDaysOfMonth()
	ofWeek := e.describeDaysOfWeek()
	switch {
	case e.match.DowOrDom && (ofMonth == "" || ofWeek == ""):
		return ""
	case ofMonth == "" || ofWeek == "":
		return ofMonth + ofWeek
	case e.match.DowOrDom:
		return ofMonth + ", and also " + ofWeek
	}
	return ofMonth + " if that is " + strings.TrimPrefix(strings.Replace(ofWeek, " and ", " or ", 1), "on ")
}

func (e Expr) describeDaysOfMonth() string {
	days := valuesOf(e.match.Dom)
	if len(days) == 31 {
		return ""
	}
	var items []string
	if len(days) > 0 {
		items = append(items, "day "+runsOf(days, strconv.Itoa))
	}
	for item := range strings.SplitSeq(strings.ToUpper(e.fields[dayOfMonth]), ",") {
		before, _ := strconv.Atoi(strings.TrimPrefix(item, "L-"))
		switch {
		case !specialDay.MatchString(item):
		case item == "LW":
			items = append(items, "the last weekday")
		case item[0] == 'L':
			items = append(items, "the "+ordinal(-1-before)+" day")
		default:
			items = append(items, "the weekday nearest to day "+strings.TrimSuffix(item, "W"))
		}
	}
	return "on " + listOf(items) + " of the month"
}

func (e Expr) describeDaysOfWeek() string {
	const everyDay = 1<<7 - 1
	if e.match.Dow&everyDay == everyDay {
		return ""
	}
	var items []string
	if days := valuesOf(e.match.Dow); len(days) > 0 {
		items = append(items, describeWeekdays(days))
	}
	for item := range strings.SplitSeq(e.fields[dayOfWeek], ",") {
		if part := specialWeekday.FindStringSubmatch(item); part != nil {
			day, _ := unixFields[dayOfWeek].value(part[1]) // it has been parsed
			nth, _ := strconv.Atoi(strings.TrimPrefix(part[2], "#"))
			items = append(items, fmt.Sprintf("the %s %s of the month", ordinal(cmp.Or(nth, -1)), weekdayNames[day%7]))
		}
	}
	text := listOf(items)
	if len(items) == 1 && strings.Contains(text, " to ") {
		return text
	}
	return "on " + text
}

func (r *rule) describe() []string {
	parts := []string{"every " + counted(r.interval, r.frequency.unit())}
	ordinals := func(values []int) string {
		var items []string
		for _, n := range values {
			items = append(items, ordinal(n))
		}
		return "the " + listOf(items)
	}
	switch {
	case r.frequency >= daily:
		parts = append(parts, describeTimes(r.hours, r.minutes, []int{r.second}))
	case r.frequency == hourly && len(r.hours) == 24:
		parts = append(parts, "at minute "+runsOf(r.minutes, strconv.Itoa))
	case len(r.minutes) < 60 || len(r.hours) < 24:
		parts = append(parts, "only "+describeTimes(r.hours, r.minutes, []int{r.second}))
	}
	var plain []int
	var days []string
	for _, day := range r.weekdays {
		if day.nth == 0 {
			plain = append(plain, int(day.weekday))
		} else {
			days = append(days, "the "+ordinal(day.nth)+" "+day.weekday.String())
		}
	}
	if plain != nil {
		days = append(days, describeWeekdays(plain))
	}
	if days != nil {
		parts = append(parts, "on "+listOf(days))
	}
	if r.monthDays != nil && r.frequency == yearly && r.months == nil {
		parts = append(parts, "on "+ordinals(r.monthDays)+" day of each month")
	} else if r.monthDays != nil {
		parts = append(parts, "on "+ordinals(r.monthDays)+" day of the month")
	}
	if r.yearDays != nil {
		parts = append(parts, "on "+ordinals(r.yearDays)+" day of the year")
	}
	if r.weeks != nil {
		parts = append(parts, "in "+ordinals(r.weeks)+" week")
	}
	parts = append(parts, describeMonths(r.months))
	if r.positions != nil {
		parts = append(parts, "only "+ordinals(r.positions)+" of those in each "+r.frequency.unit())
	}
	if !r.start.Equal(defaultStart) {
		parts = append(parts, "from "+r.start.Format("2 January 2006"))
	}
	if !r.until.IsZero() {
		parts = append(parts, "until "+r.until.Format("2 January 2006"))
	}
	return parts
}
