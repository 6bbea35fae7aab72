package webhook

import (
	"slices"
	"strings"
)

// A filter is the patterns of [Spec.Types].
type filter []string

func (f filter) matches(eventType string) bool {
	return len(f) == 0 || slices.ContainsFunc(f, func(pattern string) bool { return glob(pattern, eventType) })
}

// glob matches text against a pattern in which "*" is any run of characters.
func glob(pattern, text string) bool {
	literal, pattern, starred := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, literal)
	if !starred {
		return ok && text == ""
	}
	for ok {
		if literal, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(text, literal)
		}
		_, text, ok = strings.Cut(text, literal)
	}
	return false
}
