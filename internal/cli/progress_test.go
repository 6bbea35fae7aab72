package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProgressShowsAStatusAsTextAndIsCleared(t *testing.T) {
	var drawn strings.Builder
	line := newStatusLine(&drawn)
	line.clear()
	require.Empty(t, drawn.String())
	line.show("3 of 5\x1b[2J")
	require.Contains(t, drawn.String(), `3 of 5\x1b[2J`)
	line.clear()
	require.Regexp(t, `\r +\r$`, drawn.String())
}
