package kv

import (
	"slices"
	"strings"
)

// spans is a set of keys and ranges. The zero value is empty.
type spans struct {
	all   []Span
	order []int32 // of those that were not merged into others, which are disjoint
}

// emptied returns an empty set that reuses the memory of s.
func (s *spans) emptied() spans {
	clear(s.all) // or its keys would stay in memory
	return spans{all: s.all[:0], order: s.order[:0]}
}

func (s *spans) at(i int) *Span { return &s.all[s.order[i]] }

// find returns the places in the order that span overlaps.
func (s *spans) find(span Span) (from, to int) {
	n := len(s.order)
	if n == 0 || s.at(n-1).End == "" && s.at(n-1).Key < span.Key {
		return n, n // keys mostly come in order
	}
	from, _ = slices.BinarySearchFunc(s.order, span.Key, func(i int32, key string) int { return strings.Compare(s.all[i].Key, key) })
	to = from
	if from > 0 && s.at(from-1).contains(span.Key) {
		from--
	}
	for to < n && span.contains(s.at(to).Key) {
		to++
	}
	return from, to
}

func (s *spans) overlaps(span Span) bool {
	from, to := s.find(span)
	return from < to
}

// add reports whether s had any of span already.
func (s *spans) add(span Span) (overlapped bool) {
	from, to := s.find(span)
	for i := from; i < to; i++ {
		span = Span{Key: min(span.Key, s.at(i).Key), End: max(span.End, s.at(i).End)}
	}
	s.order = slices.Replace(s.order, from, to, int32(len(s.all)))
	s.all = append(s.all, span)
	return from < to
}
