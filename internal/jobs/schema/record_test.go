package schema

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/lossless"
)

// Whatever encoding/json makes of a record, the fast codec writes and reads the same.
func FuzzRecordCodec(f *testing.F) {
	f.Add([]byte(`{"kind":"<é\u2028\u0000\"","state":"running","worker":"w","key":"\ud83d\ude00","enqueued":-1,"pos":3,"named":true,"body":{"args":[1,"}"]}}`))
	f.Add([]byte(`{"kind":"k","state":"pending","enqueued":9223372036854775807,"newer":{"a":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		record, unknown, err := lossless.Decode[Record](data)
		if err != nil {
			return // not a record, so nothing would write it
		}
		stored := (&Job{Record: record, Unknown: unknown}).encode()
		slow, kept, err := lossless.Decode[Record](stored)
		require.NoError(t, err)
		var fast Record
		keptFast, err := lossless.DecodeOwn(stored, &fast)
		require.NoError(t, err)
		require.Equal(t, slow, fast)
		require.Equal(t, kept, keptFast)
		if unknown == nil {
			require.Equal(t, record, fast)
		}
	})
}
