package kv

import (
	"slices"
	"strings"
)

// spans is a set of keys and ranges: disjoint, and in order.
type spans []Span

// find returns the members that span overlaps, as s[from:to].
func (s spans) find(span Span) (from, to int) {
	if n := len(s); n == 0 || s[n-1].End == "" && s[n-1].Key < span.Key {
		return n, n // keys mostly come in order
	}
	from, _ = slices.BinarySearchFunc(s, span.Key, func(member Span, key string) int { return strings.Compare(member.Key, key) })
	if to = from; from > 0 && s[from-1].contains(span.Key) {
		from--
	}
	for to < len(s) && span.contains(s[to].Key) {
		to++
	}
	return from, to
}

func (s spans) overlaps(span Span) bool {
	from, to := s.find(span)
	return from < to
}

// add reports whether s had any of span already.
func (s *spans) add(span Span) (overlapped bool) {
	from, to := s.find(span)
	for _, member := range (*s)[from:to] {
		span = Span{min(span.Key, member.Key), max(span.End, member.End)}
	}
	*s = slices.Replace(*s, from, to, span)
	return from < to
}
