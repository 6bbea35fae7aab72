package compact

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// play writes one revision a second for the first busy seconds, and returns the
// revision of each compaction by its second.
func play(cfg Config, seconds, busy, bytesEach int64) map[int64]int64 {
	h, compactions := history{Config: cfg}, map[int64]int64{}
	for second := int64(1); second <= seconds; second++ {
		revision := min(second, busy)
		if to := h.see(sample{time.Unix(second, 0), revision, 1 + (revision-h.revision)*bytesEach}); to != 0 {
			compactions[second] = to
			h.compacted(to)
		}
	}
	return compactions
}

func TestHistoryIsKeptForItsTimeAndCompactedInSteps(t *testing.T) {
	require.Equal(t, map[int64]int64{121: 21, 142: 42, 163: 50}, play(Config{Keep: 100 * time.Second, MaxBytes: 1000}, 1000, 50, 1))
}

func TestGrowthCutsHistoryShortButNeverBelowSomeSeconds(t *testing.T) {
	require.Equal(t, map[int64]int64{11: 6, 16: 11, 21: 16}, play(Config{Keep: time.Hour, MaxBytes: 1000}, 25, 25, 100))
	for second, revision := range play(Config{Keep: time.Hour, MaxBytes: 1}, 25, 25, 100) {
		require.Equal(t, second-5, revision)
	}
}
