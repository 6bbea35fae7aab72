package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// lead has a leader whose clock says now do all that is due.
func lead(spec *Schedule, p *schema.Position, now stamp.Time) (fired []stamp.Time) {
	for {
		instant := spec.passDue(p, now)
		if instant == 0 {
			return fired
		}
		fired = append(fired, instant)
	}
}

func TestNoInstantFiresTwiceWhateverTheClocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		instants, err := NewInstants("s", schema.Timetable{
			Cron:   rapid.SampledFrom([]string{"@every 7s", "* * * * *", "@hourly"}).Draw(t, "cron"),
			Jitter: rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "jitter"),
			Missed: rapid.SampledFrom([]string{"", schema.MissedSkip, schema.MissedAll}).Draw(t, "missed"), MaxMissed: 3,
		}, epoch)
		require.NoError(t, err)
		spec, p := &Schedule{Instants: instants, Since: epoch}, &schema.Position{Through: epoch}
		now, seen := epoch, map[stamp.Time]bool{}
		for range 100 {
			now = now.Add(rapid.SampledFrom([]time.Duration{time.Second, 40 * time.Second, 10 * time.Minute}).Draw(t, "step"))
			skew := rapid.SampledFrom([]time.Duration{0, 0, 0, 0, 30 * time.Second, 5 * time.Minute, 3 * time.Hour, -time.Hour}).Draw(t, "skew")
			through := p.Through
			for _, instant := range lead(spec, p, now.Add(skew)) {
				require.False(t, seen[instant], "it fired twice")
				require.Greater(t, instant, epoch)
				require.LessOrEqual(t, instant, now.Add(skew))
				seen[instant] = true
			}
			require.GreaterOrEqual(t, p.Through, through, "or an instant could fire twice")
			require.LessOrEqual(t, len(p.Gaps), maxGaps)
			require.GreaterOrEqual(t, p.Skipped, int64(0))
		}
	})
}

func TestScheduleGoesOnHoweverOftenAFastClockComesBack(t *testing.T) {
	instants, err := NewInstants("s", schema.Timetable{Cron: "* * * * *"}, epoch)
	require.NoError(t, err)
	spec, p, now := &Schedule{Instants: instants}, &schema.Position{Through: epoch}, epoch
	for range 3 * maxGaps {
		require.Len(t, lead(spec, p, now.Add(365*24*time.Hour)), 1)
		for range 5 {
			now = now.Add(time.Minute)
			require.Equal(t, []stamp.Time{now}, lead(spec, p, now))
		}
	}
}
