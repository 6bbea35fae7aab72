package kv

import "slices"

// spans is a set of keys and ranges. The zero value is empty.
type spans struct {
	keys   map[string]struct{}
	ranges []Span
}

func (s *spans) add(span Span) {
	if span.End != "" {
		s.ranges = append(s.ranges, span)
		return
	}
	if s.keys == nil {
		s.keys = map[string]struct{}{}
	}
	s.keys[span.Key] = struct{}{}
}

func (s *spans) overlaps(span Span) bool {
	if _, ok := s.keys[span.Key]; ok {
		return true
	}
	if span.End != "" {
		for key := range s.keys {
			if span.contains(key) {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.ranges, span.overlaps)
}
