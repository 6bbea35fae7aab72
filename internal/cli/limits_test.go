package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLinesAreCheckedWholeAndStoredInChunks(t *testing.T) {
	s, text := submission{path: "file", maxDepth: 5}, strings.Repeat("1\n", 100_000)
	_, err := s.checkLines(text + "[[[[[[]]]]]]\n")
	require.ErrorContains(t, err, "file:100001: the line is too large: it is nested 6 deep")
	chunks := 0
	for items := range s.chunks(text) {
		require.Len(t, items, 1000)
		chunks++
	}
	require.Equal(t, 100, chunks)
}
