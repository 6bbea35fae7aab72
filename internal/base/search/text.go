// Package search matches names as people type them: in part, in any letter case, and with stray spaces.
package search

import "strings"

// A Text is what was typed, made ready for matching. The zero value matches every name.
type Text string

// For returns the search for what was typed.
func For(typed string) Text { return Text(strings.ToLower(strings.TrimSpace(typed))) }

// Matches reports whether a name has the text in it.
func (t Text) Matches(name string) bool {
	return t == "" || len(name) > 0 && strings.Contains(strings.ToLower(name), string(t))
}

// Is reports whether a name is the text, and no more.
func (t Text) Is(name string) bool { return strings.EqualFold(strings.TrimSpace(name), string(t)) }
