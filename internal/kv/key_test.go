package kv

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Names are drawn mostly from the characters that give keys their structure.
var names = rapid.OneOf(rapid.StringOfN(rapid.RuneFrom([]rune("a-/%@2F0\x00é")), 1, 4, -1), rapid.StringN(1, 20, -1))

func TestDifferentNamesNeverShareKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type place struct{ collection, name string }
		a := place{names.Draw(t, "collection a"), names.Draw(t, "name a")}
		b := place{rapid.OneOf(rapid.Just(a.collection), names).Draw(t, "collection b"), names.Draw(t, "name b")}
		if a == b {
			b.name += "/"
		}
		// Everything that a name stands for in one tree: its own key, the keys of
		// an election of that name, and what it owns.
		spansOf := func(p place) []Span {
			return []Span{{Key: "r/" + Escape(p.collection) + "/" + Escape(p.name)}, Prefix("r/" + Scope(p.collection, p.name)),
				Prefix("e/" + Scope(p.collection, p.name)), Prefix("e/" + Escape(p.name) + "/")}
		}
		for i, x := range spansOf(a) {
			for j, y := range spansOf(b) {
				require.Equal(t, i == 3 && j == 3 && a.name == b.name, x.contains(y.Key) || y.contains(x.Key), "%q and %q", x, y)
			}
		}
	})
}

func TestEscapeIsReversiblePrintableAndKeepsPrefixes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := names.Draw(t, "a"), names.Draw(t, "b")
		back, ok := Unescape(Escape(a))
		require.True(t, ok)
		require.Equal(t, a, back)
		require.Regexp(t, `^[!-~]+$`, Escape(a))
		require.Equal(t, strings.HasPrefix(a, b), strings.HasPrefix(Escape(a), Escape(b)))
	})
}

func FuzzKeys(f *testing.F) {
	for _, seed := range []string{"a", "a/b", "%2F", "%2f", "@a", "é\x00", "%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, ok := Name("dir/"+Escape(text), "dir/")
		require.Equal(t, []any{text, text != ""}, []any{name, ok})
		if name, ok := Unescape(text); ok {
			require.Equal(t, text, Escape(name), "a name has one spelling")
		}
	})
}
