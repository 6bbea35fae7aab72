package schema

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStarIsAnyRunOfCharacters(t *testing.T) {
	for pattern, matches := range map[string]bool{"abcab": true, "abc": false, "*": true, "a*b": true, "abc*cab": false, "*c*b": true, "a**": true, "*b*b*b": false, "b*": false} {
		require.Equal(t, matches, glob(pattern, "abcab"), pattern)
	}
}
