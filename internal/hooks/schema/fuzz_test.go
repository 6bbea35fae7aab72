package schema

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/kv"
)

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"[3,1,1,200]", "[]", "[0]", "[5,-1]", "[9223372036854775807,1]", "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var numbers, again Numbers
		if json.Unmarshal(data, &numbers) != nil {
			return
		}
		require.True(t, slices.IsSorted(numbers))
		for _, number := range numbers {
			require.True(t, number > 0 && numbers.Has(number))
		}
		encoded, err := json.Marshal(numbers)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &again))
		require.True(t, slices.Equal(numbers, again))
	})
}

// Whatever the last page of a delivery log holds, the next line is saved, as JSON.
func FuzzLogPage(f *testing.F) {
	f.Add(int64(0), []byte(`[{"number":1,"id":"a","type":"t","time":1,"duration":2}]`))
	f.Add(int64(1<<40), []byte(`[1, "two" ,null]`))
	f.Add(int64(7), []byte(`[{"number":`))
	f.Fuzz(func(t *testing.T, start int64, page []byte) {
		w := Webhook{}
		settings := &Settings{LogCount: 1000, LogBytes: 256 << 10}
		tail := w.decodeTail(kv.Entry{Key: w.pageKey(start & (1<<60 - 1)), Value: page, Created: 1}, settings)
		tail.Append(&LogLine{Number: 2, ID: "the next"}, settings)
		var last []byte
		for _, op := range w.saveLog(&tail, settings) {
			if op.Value != nil {
				require.True(t, json.Valid(op.Value))
				last = op.Value
			}
		}
		require.Contains(t, string(last), "the next")
	})
}
