package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// No error repeats a header's value, and what is accepted is valid.
func FuzzCredentials(f *testing.F) {
	const secret = "s3cr3t-t0ken"
	f.Add("billing https://api.example.com Authorization: Bearer ", "\r\n# note\nbilling https://api.example.com X-Org: 7")
	f.Add("billing Authorization: Bearer ", "")
	f.Add("billing https://api.example.com/path X-Key:", "\x00")
	f.Fuzz(func(t *testing.T, before, after string) {
		path := filepath.Join(t.TempDir(), "credentials")
		require.NoError(t, os.WriteFile(path, []byte(before+secret+after), 0o600))
		credentials, err := readCredentials(path)
		if err != nil {
			require.False(t, strings.Contains(err.Error(), secret), err)
		}
		for _, c := range credentials {
			require.NoError(t, c.Validate())
		}
	})
}
