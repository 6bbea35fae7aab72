package show

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNamesInRemediesAreQuotedForAShell(t *testing.T) {
	require.Equal(t, `'it'\''s; rm'`, ShellWord("it's; rm"))
}
