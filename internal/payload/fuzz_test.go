package payload

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/kv"
)

// A token that parses names no file outside its place, and reads the same once it has been written again.
func FuzzToken(f *testing.F) {
	f.Add("owner.key.YWJj;")
	f.Add("owner..blobs.name.70000.120.ZGlnZXN0;")
	f.Add("owner.key.archive.name.1.1.x; tenure:payload:deleted;")
	f.Fuzz(func(t *testing.T, rest string) {
		stored := []byte(marker + rest)
		for _, blob := range BlobsIn(stored) {
			require.Regexp(t, `^[a-z2-7]+/[a-z2-7]+$`, blob.Name)
		}
		needs := NeedsOf(stored)
		parsed, err := parse(stored)
		if err != nil {
			require.ErrorIs(t, err, kv.ErrCorrupt)
			return
		}
		require.True(t, strings.HasPrefix(Redact(string(stored)), Hidden))
		require.Equal(t, needs, NeedsOf([]byte(parsed.String())))
		again, err := parse([]byte(parsed.String()))
		require.NoError(t, err)
		require.Equal(t, parsed.String(), again.String())
	})
}

type bareKey struct{}

func (bareKey) Wrap(_ context.Context, key []byte, _ string) ([]byte, error)   { return key, nil }
func (bareKey) Unwrap(_ context.Context, key []byte, _ string) ([]byte, error) { return key, nil }

// An envelope opens to what was sealed, or is corrupt.
func FuzzEnvelope(f *testing.F) {
	sealed, err := new(Enveloper).Seal(f.Context(), bareKey{}, []byte("row"))
	require.NoError(f, err)
	f.Add(sealed)
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01})
	f.Fuzz(func(t *testing.T, envelope []byte) {
		keeper := &Keeper{keys: &keys{master: bareKey{}}}
		content, err := keeper.EnvelopeOpener().Open(t.Context(), envelope)
		if err != nil {
			require.ErrorIs(t, err, kv.ErrCorrupt)
			return
		}
		require.Equal(t, "row", string(content))
	})
}
