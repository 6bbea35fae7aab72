package guard

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryGuardIsStillWhereItsPatchLooks(t *testing.T) {
	for guard := range guards {
		_, _, err := patched(t.Context(), guard)
		require.NoError(t, err)
	}
}
