package sender

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	require.Equal(t, time.Minute, egress.RetryAfter(now.Add(time.Minute).Format(http.TimeFormat), now, time.Hour))
	for _, useless := range []string{"", "-5", "soon", now.Add(-time.Minute).Format(http.TimeFormat)} {
		require.Zero(t, egress.RetryAfter(useless, now, time.Hour))
	}
}

func TestAnExcerptEndsBetweenCharacters(t *testing.T) {
	require.Len(t, excerpt(strings.Repeat("€", 1000), strings.NewReplacer()), 255)
}

func FuzzRecord(f *testing.F) {
	for _, seed := range []string{
		`{"topic":"t","url":"http://a/b?c","generation":1,"secrets":{"secret":"whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz","user":"a:b"}}`,
		`{"topic":"t","url":"%","generation":1,"parallel":-4,"window":-1,"sealed":{"key":"k"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := schema.DecodeHook("name", kv.Entry{Value: data, Created: 1}); err == nil {
			require.Positive(t, min(h.WithDefaults().Parallel, h.WithDefaults().Window))
			if e, err := (Caller{}).Endpoint(&h); err == nil {
				require.NotEmpty(t, e.key)
			}
		}
	})
}
