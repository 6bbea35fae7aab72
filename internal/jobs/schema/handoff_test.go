package schema

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A token names its job, whatever the names are, and no other text is that token.
func FuzzHandoffToken(f *testing.F) {
	f.Add("default", "o-1/größe.2", "tnj_YQ.Yg.c")
	f.Fuzz(func(t *testing.T, queue, id, other string) {
		handoff, token := NewHandoff(queue, id, 0)
		gotQueue, gotID, ok := ParseHandoff(token)
		require.Equal(t, queue != "" && id != "", ok)
		require.Equal(t, []string{queue, id}, []string{gotQueue, gotID})
		require.True(t, handoff.Has(token))

		if gotQueue, gotID, ok := ParseHandoff(other); ok {
			require.NotContains(t, []string{gotQueue, gotID}, "")
		}
		require.False(t, handoff.Has(other))
	})
}
