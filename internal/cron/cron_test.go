package cron

import (
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func cases(t testing.TB) (rows [][]string) {
	data, err := os.ReadFile("testdata/cases.tsv")
	require.NoError(t, err)
	for _, line := range strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")[1:] {
		rows = append(rows, strings.Split(line, "\t"))
	}
	return rows
}

func ticks(t *testing.T, e Expr, from string) string {
	at, err := time.Parse(time.RFC3339Nano, from)
	require.NoError(t, err)
	e.Anchor = at
	var got []string
	for range 3 {
		at = e.Next(at)
		got = append(got, at.Format(time.RFC3339))
	}
	return strings.Join(got, " ")
}

func TestCases(t *testing.T) {
	rows := append(cases(t),
		[]string{"0 0 5,*/15 * 1", "", "2027-01-01T00:00:00Z", "2027-01-04T00:00:00Z 2027-01-05T00:00:00Z 2027-01-11T00:00:00Z", "a star later in a list is no star"},
		[]string{"0 0 5,* * 1", "", "2027-01-01T00:00:00Z", "2027-01-02T00:00:00Z 2027-01-03T00:00:00Z 2027-01-04T00:00:00Z", "nor is a bare one"},
		[]string{"*/20 * * * * *", "", "2027-01-01T00:00:00Z", "2027-01-01T00:00:20Z 2027-01-01T00:00:40Z 2027-01-01T00:01:00Z", "seconds come first"},
		[]string{"0 12 * * *", "Europe/Berlin", "2040-12-30T12:00:00Z", "2040-12-31T11:00:00Z 2041-01-01T11:00:00Z 2041-01-02T11:00:00Z", "the end of a leap year"},
		[]string{"0 12 * * *", "America/New_York", "2028-12-30T18:00:00Z", "2028-12-31T17:00:00Z 2029-01-01T17:00:00Z 2029-01-02T17:00:00Z", "the end of another"},
		[]string{"*/20 2 * 3 0#2", "America/New_York", "", "ERROR", "only ever in the gap"},
		[]string{"TZ=Local 0 0 * * *", "", "", "ERROR", "nodes would disagree"},
	)
	for _, row := range rows {
		t.Run(row[4], func(t *testing.T) {
			e, err := Parse(row[0], row[1])
			if row[3] == "ERROR" {
				require.Error(t, err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, row[3], ticks(t, e, row[2]))
		})
	}
}

func TestErrorNamesTheFieldAndTheReason(t *testing.T) {
	for text, want := range map[string]string{
		"60 * * * *":    `the minute field "60": 60 is not from 0 to 59`,
		"0 0 * FOO *":   `the month field "FOO"`,
		"61 0 0 * * *":  `the second field "61"`,
		"0 0 * * MON,":  `the day-of-week field "MON,": a list has an empty item`,
		"0 0 30 2 *":    `a day that never comes.*@manual`,
		"* * * *":       `it has 4 fields`,
		"@every 1ms":    `must be at least 100ms`,
		"@every 7 days": `needs one duration`,
	} {
		_, err := Parse(text, "")
		require.Error(t, err, text)
		require.Regexp(t, want, err.Error())
	}
}

func TestWalkAgreesWithNext(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"*/20 * * * * *", "5,50 10-20 1-3 * * *", "30 2 * * *", "0,30 2,3 * * *", "*/7 1 * * *", "@every 90s", "0 0 * * 0"}).Draw(t, "text")
		e, err := Parse(text, rapid.SampledFrom([]string{"UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"}).Draw(t, "zone"))
		require.NoError(t, err)
		near, _ := time.Parse(time.DateOnly, rapid.SampledFrom([]string{"2027-03-13", "2027-11-06", "2027-04-02", "2027-10-01"}).Draw(t, "day"))
		after := near.Add(time.Duration(rapid.IntRange(0, 2*86400).Draw(t, "after")) * time.Second)
		until := after.Add(time.Duration(rapid.IntRange(0, 2*86400).Draw(t, "span")) * time.Second)
		limit := rapid.OneOf(rapid.Just(int64(math.MaxInt64)), rapid.Int64Range(0, 500)).Draw(t, "limit")

		want, wantLast := int64(0), after
		for next := e.Next(after); want < limit && !next.After(until); next = e.Next(next) {
			want, wantLast = want+1, next
		}
		n, last := e.Walk(after, until, limit)
		require.Equal(t, want, n)
		require.Equal(t, wantLast, last)
	})
}

func FuzzParse(f *testing.F) {
	for _, row := range cases(f) {
		f.Add(row[0], row[1])
	}
	for _, text := range []string{"cron(0 8 ? * 6L 2028)", "rate(5 minutes)", "0 0 12 LW * ? 2030/2", "DTSTART:20270105 RRULE:FREQ=MONTHLY;INTERVAL=2;BYDAY=MO,2TU;BYSETPOS=-1;COUNT=3"} {
		f.Add(text, "Europe/Berlin")
	}
	from := time.Date(2027, 3, 14, 6, 59, 59, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text, zone string) {
		for _, dialect := range []string{"", AWS, Quartz, Spring, Kubernetes} {
			if e, err := (Spec{Text: text, Zone: zone, Dialect: dialect}).Parse(); err == nil {
				next := e.Next(from)
				require.True(t, next.After(from) || next.IsZero())
				require.NotEmpty(t, e.Describe(), e.Doubts())
			}
		}
	})
}
