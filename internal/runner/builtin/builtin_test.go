package builtin

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// No event that is accepted is refused later, by the library.
func FuzzPublish(f *testing.F) {
	for _, seed := range []string{`{"topic":"t","type":"a.b","data":[1],"ordering_key":"k"}`, `{"topic":""}`, "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if event, err := parsePublish(data); err == nil {
			require.NoError(t, event.Validate())
			require.True(t, json.Valid(event.Payload))
		}
	})
}
