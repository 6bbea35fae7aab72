package kv

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSpansAgreeWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set spans
		var list []Span
		for range 12 {
			span := Span{Key: rapid.StringMatching("[a-h]{1,2}").Draw(t, "key")}
			if end := rapid.StringMatching("[a-i]{0,2}").Draw(t, "end"); end > span.Key && rapid.Bool().Draw(t, "range") {
				span.End = end
			}
			want := slices.ContainsFunc(list, func(s Span) bool { return s.contains(span.Key) || span.contains(s.Key) })
			require.Equal(t, want, set.overlaps(span))
			require.Equal(t, want, set.add(span))
			list = append(list, span)
		}
	})
}
