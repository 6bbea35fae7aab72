package schema

import (
	"slices"
	"strings"
)

// Patterns selects types of event. In a pattern, "*" is any run of characters.
type Patterns []string

// Matches reports whether some pattern matches a type. No patterns match all.
func (p Patterns) Matches(eventType string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool { return glob(pattern, eventType) })
}

func glob(pattern, text string) bool {
	literal, pattern, starred := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, literal)
	if !starred {
		return ok && text == ""
	}
	for ok {
		literal, pattern, starred = strings.Cut(pattern, "*")
		if !starred {
			return strings.HasSuffix(text, literal)
		}
		_, text, ok = strings.Cut(text, literal)
	}
	return false
}
