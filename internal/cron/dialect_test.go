package cron

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var newYear = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC) // a Friday

// firstTicks stops at the last one.
func firstTicks(e Expr, from time.Time, n int, layout string) string {
	var got []string
	for at := e.Next(from); !at.IsZero() && len(got) < n; at = e.Next(at) {
		got = append(got, at.In(e.Zone()).Format(layout))
	}
	return strings.Join(got, " ")
}

func TestAnExpressionMeansWhatItsAuthorMeant(t *testing.T) {
	for _, c := range [][3]string{
		{AWS, "15 6 * * ? *", "270101T0615 270102T0615"},
		{"", "cron(15 6 * * ? *)", "270101T0615 270102T0615"},
		{"", "rate(5 minutes)", "270101T0005 270101T0010"},
		{"", "rate(1 day)", "270102T0000 270103T0000"},
		{"", "at(2027-03-04T05:06:00)", "270304T0506"},
		{AWS, "0 18 ? * 2-6 *", "270101T1800 270104T1800"},
		{AWS, "0/10 20-2 ? * MON *", "270104T0000 270104T0010"},
		{AWS, "0 8 ? * 3#2 2028-2029", "280111T0800 280208T0800"},
		{AWS, "0 0 3W * ? *", "270104T0000 270203T0000"},
		{AWS, "0 0 ? * L *", "270102T0000 270109T0000"},
		{Quartz, "0 30 9 ? * 6L", "270129T0930 270226T0930"},
		{Quartz, "0 0 12 * * ? 2028", "280101T1200 280102T1200"},
		{Quartz, "0 0 12 L-2 * ?", "270129T1200 270226T1200"},
		{Quartz, "0 0 12 LW * ?", "270129T1200 270226T1200"},
		{Quartz, "0 0 12 ? * SAT-SUN", "270102T1200 270103T1200"},
		{Quartz, "0 0 12 ? * */3", "270102T1200 270103T1200"},
		{Spring, "0 0 0 1 * MON", "270201T0000 270301T0000"},
		{Spring, "0 0 0 * * 5L", "270129T0000 270226T0000"},
		{Spring, "0 0 0 * * */2", "270103T0000 270104T0000"},
		{Spring, "0 0 0 ? * SUN-MON", "270103T0000 270104T0000"},
		{Spring, "0 0 0 * * SAT-SUN", "270102T0000 270103T0000"},
		{Kubernetes, "0 0 */2 * MON", "270103T0000 270104T0000"},
		{Kubernetes, "@every 90m", "270101T0130 270101T0300"},
		{"", "0 8 * * Tuesday", "270105T0800 270112T0800"},
		{"", "0 8 1 march *", "270301T0800 280301T0800"},
		{"", "@every 5d", "270106T0000 270111T0000"},
		{"", "@every 1w", "270108T0000 270115T0000"},

		// Without a dialect, these keep the meaning that they have in stored schedules.
		{"", "15 6 * * ? *", "270101T0006 270101T0106"},
		{"", "0 30 9 ? * 6L", "270130T0930 270227T0930"},
		{"", "0 0 0 1 * MON", "270104T0000 270111T0000"},
		{"", "0 0 */2 * MON", "270111T0000 270125T0000"},
		{"", "*/75 * * * *", "270101T0100 270101T0200"},
	} {
		e, err := Spec{Dialect: c[0], Text: c[1]}.Parse()
		if c[2] == "" {
			require.ErrorContains(t, err, "never fires", c)
			continue
		}
		require.NoError(t, err, c)
		e.Anchor = newYear
		require.Equal(t, c[2], firstTicks(e, newYear, 2, "060102T1504"), c)
	}
}

func TestErrorsAreInOurWords(t *testing.T) {
	for _, c := range [][3]string{
		{"", "0 0 12 * * ? 2028", "it is valid in the dialect quartz"},
		{"", "0 3 * * * /usr/bin/backup --all", `leave out the command: "0 3 * * *"`},
		{"", "0 12 ? * MON *", "it is valid in the dialect aws"},
		{"", "0 3 * * * backup", `leave out the command: "0 3 * * *"`},
		{"", "@daily /bin/x", `leave out the command: "@daily"`},
		{"", "x * * * *", `the minute field "x": "x" is not a number from 0 to 59`},
		{"", "rate(5 weeks)", "as in rate(5 minutes)"},
		{"", "rate(0 days)", "as in rate(5 minutes)"},
		{"", "cron(0 12 * * * *)", "must be ?"},
		{AWS, "0 12 * * ?", "it has 5 fields"},
		{Quartz, "0 0 12 ? * 0", "0 is not from 1 to 7"},
		{Quartz, "0 0 0 L-3W * ?", "is not supported"},
		{Quartz, "0 */75 * * * ?", "its step"},
		{Kubernetes, "0 0 * * 7", "7 is not from 0 to 6"},
		{Kubernetes, "0 0 L * *", "is not a number"},
		{"unix", "* * * * *", "must be one of"},
		{"", "TZ=europe/berlin 0 0 * * *", "write Europe/Berlin"},
	} {
		_, err := Spec{Dialect: c[0], Text: c[1]}.Parse()
		require.ErrorContains(t, err, c[2], c)
		require.NotContains(t, err.Error(), "strconv")
	}
}

func TestOnlyALikelySlipRaisesADoubt(t *testing.T) {
	for text, want := range map[string]string{
		"*/75 * * * *":  `With the dialect tenure it means: At minute 0 of every hour, UTC. For that interval, write "@every 75m"`,
		"0 */36 * * *":  `With the dialect tenure it means: At 00:00, UTC. For that interval, write "@every 36h"`,
		"15 6 * * ? *":  "With the dialect aws it means: At 06:15, UTC",
		"0 12 ? * 2 *":  "With the dialect aws it means: At 12:00, on Monday, UTC",
		"0 30 9 ? * 6L": "With the dialect quartz it means",
		"0 0 */2 * MON": "With the dialect kubernetes it means",
		"0 0 0 1 * MON": "With the dialect spring it means",
	} {
		e, err := Parse(text, "")
		require.NoError(t, err)
		require.Len(t, e.Doubts(), 1, text)
		require.Contains(t, e.Doubts()[0], want)
	}
	for _, text := range []string{
		"* * * * *", "*/15 9-17 * * 1-5", "0 0 1,15 * 1", "0 */24 * * *", "*/60 * * * *", "0 0 12 ? * MON", "0 0 12 * * ?",
		"*/5 * * * * *", "@daily", "@every 75m", "cron(15 6 * * ? *)", "FREQ=DAILY",
	} {
		e, err := Parse(text, "")
		require.NoError(t, err)
		require.Empty(t, e.Doubts(), text)
	}
}

func TestDescribe(t *testing.T) {
	for text, want := range map[string]string{
		"TZ=Europe/Berlin 15 6 * * 1-5": "At 06:15, Monday to Friday, Europe/Berlin",
		"* * * * *":                     "Every minute, UTC",
		"*/15 9-17 * * *":               "Every 15 minutes of hour 9 to 17, UTC",
		"*/7 * * * *":                   "At minute 0, 7, 14, 21, 28, 35, 42, 49 and 56 of every hour, UTC",
		"*/10 * * * * *":                "Every 10 seconds, UTC",
		"30 */6 * * *":                  "At 00:30, 06:30, 12:30 and 18:30, UTC",
		"0 0 1,15 * 1":                  "At 00:00, on day 1 and 15 of the month, and also on Monday, UTC",
		"0 0 L 2 *":                     "At 00:00, on the last day of the month, in February, UTC",
		"0 9 * * 0,6":                   "At 09:00, on Saturday and Sunday, UTC",
		"cron(0 8 ? * 6L 2028)":         "At 08:00, on the last Friday of the month, in 2028, UTC",
		"cron(0 0 1 1 ? */2)":           "At 00:00, on day 1 of the month, in January, every 2 years from 1970 to 2198, UTC",
		"FREQ=YEARLY;BYMONTHDAY=15":     "Every year, at 00:00, on the 15th day of each month, UTC",
		"TZ=Asia/Tokyo DTSTART:20270105T093000Z FREQ=HOURLY;INTERVAL=3": "Every 3 hours, at minute 30, from 5 January 2027, UTC",
		"@every 36h": "Every 36 hours",
		"DTSTART:20270105T090000 RRULE:FREQ=WEEKLY;INTERVAL=2": "Every 2 weeks, at 09:00, on Tuesday, from 5 January 2027, UTC",
	} {
		e, err := Parse(text, "")
		require.NoError(t, err)
		require.Equal(t, want, e.Describe())
	}
}

func TestBuiltInZonesWinOverTheHosts(t *testing.T) {
	for _, name := range []string{"localtime", "right/Europe/Berlin", "posix/Europe/Berlin", "Local", "../etc/passwd", "Europe"} {
		_, err := LoadZone(name)
		require.Error(t, err, name)
	}
	builtIn, err := LoadZone("Europe/Berlin")
	require.NoError(t, err)
	e, err := Parse("@daily", "Europe/Berlin")
	require.NoError(t, err)
	require.Same(t, builtIn, e.Zone())
}
