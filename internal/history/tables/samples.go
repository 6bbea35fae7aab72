package tables

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
)

// The two states that the tables treat specially.
const (
	succeeded = "succeeded"
	failed    = "failed"
)

const minute = stamp.Time(time.Minute / time.Microsecond)

// outcomes counts jobs by the minute in which they finished.
type outcomes map[stamp.Time]history.Sample

func (o outcomes) add(state string, at stamp.Time) {
	s := o[at/minute]
	s.Succeeded += asNumber(state == succeeded)
	s.Failed += asNumber(state == failed)
	o[at/minute] = s
}

func (t *tx) addOutcomes(o outcomes) {
	var rows []params
	for at, s := range o {
		rows = append(rows, params{int64(at), s.Succeeded, s.Failed})
	}
	upsert := inserting("tenure_samples", "minute", "succeeded", "failed")
	upsert.after = " ON CONFLICT (minute) DO UPDATE SET succeeded = tenure_samples.succeeded + excluded.succeeded, failed = tenure_samples.failed + excluded.failed"
	t.repeat(upsert, rows)
}

// putDepth needs no fence: any node may sample, and the highest figures of a minute stay.
func (t *tx) putDepth(archive string, s *history.Sample) {
	var raises []string
	for _, column := range []string{"scheduled", "ready", "running", "lag"} {
		raises = append(raises, fmt.Sprintf("%[1]s = %[2]s(tenure_samples.%[1]s, excluded.%[1]s)", column, t.dialect.greater))
	}
	if t.identity().ID != archive {
		t.fail(errOtherArchive)
	}
	t.exec("INSERT INTO tenure_samples (minute, scheduled, ready, running, lag) VALUES (?, ?, ?, ?, ?) ON CONFLICT (minute) DO UPDATE SET "+strings.Join(raises, ", "),
		int64(s.Time/minute), s.Scheduled, s.Ready, s.Running, s.Lag)
}

// samples starts at the first that there is.
func (t *tx) samples(q *history.SampleQuery) (samples []history.Sample) {
	first := int64(q.Since / minute)
	last := int64(q.Until / minute)
	t.queryOne("SELECT minute FROM tenure_samples WHERE minute >= ? ORDER BY minute LIMIT 1", params{first}, &first)
	width := max(last-first, 0)/max(q.Most, 1) + 1
	bucket := "(minute - " + strconv.FormatInt(first, 10) + ") / " + strconv.FormatInt(width, 10)

	var s history.Sample
	var n int64
	t.query("SELECT "+bucket+", CAST(sum(succeeded) AS BIGINT), CAST(sum(failed) AS BIGINT), max(scheduled), max(ready), max(running), max(lag)"+
		" FROM tenure_samples WHERE minute BETWEEN ? AND ? GROUP BY 1 ORDER BY 1",
		params{first, last}, params{&n, &s.Succeeded, &s.Failed, &s.Scheduled, &s.Ready, &s.Running, &s.Lag}, func() bool {
			start := first + n*width
			s.Time = stamp.Time(start) * minute
			s.Minutes = min(width, last+1-start)
			samples = append(samples, s)
			return true
		})
	return samples
}
