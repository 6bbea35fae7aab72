package api

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A duration or a time that is accepted is printed as text that means the same.
func FuzzDurationsAndTimes(f *testing.F) {
	for _, seed := range []string{"1w2d3h", "90s", "-1d", "1d-1h", "9999w99999d", "0", "2027-01-04 12:00z", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var duration, sameDuration Duration
		if duration.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, sameDuration.UnmarshalText([]byte(duration.String())))
			require.Equal(t, duration, sameDuration)
			var past Past
			require.True(t, past.UnmarshalText([]byte(text)) != nil || !time.Time(past).After(time.Now()))
		}
		var expiry, sameExpiry Expiry
		if expiry.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, sameExpiry.UnmarshalText([]byte(expiry.String())))
			require.True(t, expiry.After == sameExpiry.After && expiry.At.Equal(sameExpiry.At))
		}
	})
}

// No weight that is accepted is refused later, by the library.
func FuzzWeight(f *testing.F) {
	for _, seed := range []string{"null", "0", "3", "1e3"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var weight Weight
		if weight.UnmarshalJSON(data) == nil {
			require.Positive(t, weight)
		}
	})
}
