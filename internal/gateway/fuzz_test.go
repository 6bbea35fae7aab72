package gateway

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/gateway/wire"
)

// A message that is accepted can be written again, and reads the same then.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"type":"done","task":1,"value":[1],"writes":[{"enqueue":{"kind":"a","in":"1d"}}],"failure":{"text":"x","wait":"1s"}}`,
		`{"type":"sleep","task":1,"request":2,"name":"n","until":"2027-01-04T12:00:00Z"}`,
		`{"type":"step","task":1,"policy":{"timeout":5}}`,
		`{"type":"stop"}`,
		"null",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		m, err := decode(line)
		switch {
		case err != nil:
		case m.mistake != nil:
			require.NotZero(t, m.Task)
		default:
			written := wire.Line(m.Message)
			require.True(t, json.Valid(written))
			again, err := decode(written)
			require.NoError(t, err)
			require.NoError(t, again.mistake)
			require.Equal(t, m.Envelope, again.Envelope)
		}
	})
}
