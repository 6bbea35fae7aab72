package webhook

import (
	"slices"
	"strings"
)

// patterns is [Spec.Types].
type patterns []string

func (p patterns) matches(eventType string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool { return glob(pattern, eventType) })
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
