package webhook

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A stored cursor that is accepted must lead to the end of its topic.
func FuzzCursor(f *testing.F) {
	for _, seed := range []string{
		`{"next":3}`, `{"next":5,"open":[{"number":2,"failures":1},{"number":4}]}`, `{"next":2,"open":[{"number":7},{"number":7}]}`,
		`{"next":2,"open":[{"number":0}]}`, `{"next":9,"open":[{"number":5},{"number":-3}]}`, `{}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeMark(kv.Entry{Value: data, Created: 1})
		if err != nil || m.Next > 20 {
			return
		}
		tr, floor := newTrack(m.progress, 20), m.floor()
		for range 20 {
			if number, _ := tr.pick(settings{}.withDefaults(), 20, stamp.Time(1<<63-1)); number != 0 {
				require.Equal(t, floor+1, number)
				tr.ahead = map[int64]message{number: {}}
				tr.begin(number)
				tr.finish(number)
				require.Greater(t, tr.floor(), floor)
				floor = tr.floor()
			}
		}
		require.EqualValues(t, 20, floor)
	})
}

func FuzzRecord(f *testing.F) {
	for _, seed := range []string{
		`{"topic":"t","url":"http://a/b?c","generation":1,"secrets":{"secret":"whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz","user":"a:b"}}`,
		`{"topic":"t","url":"%","generation":1,"parallel":-4,"window":-1,"sealed":{"key":"k"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := decodeHook("name", kv.Entry{Value: data, Created: 1}); err == nil {
			require.Positive(t, min(h.withDefaults().Parallel, h.withDefaults().Window))
			if e, err := new(Registry).endpoint(h); err == nil {
				require.NotEmpty(t, e.keys)
			}
		}
	})
}
