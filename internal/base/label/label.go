// Package label is the labels of jobs and events, by which people find them.
package label

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/base/check"
)

// The bounds on labels.
const (
	// MaxGiven is how many a job or an event can be given. MaxStored leaves room for those that it inherits, or that its handler adds.
	MaxGiven  = 8
	MaxStored = 16

	maxName  = 64
	maxValue = 128
)

// A Set is labels as they are stored: each is "name=value", they are sorted, and no name is there twice. A set is never changed.
type Set []string

// Of returns the set of some labels, which [Check] has passed.
func Of[Labels ~map[string]string](labels Labels) (set Set) {
	for name, value := range labels {
		set = append(set, name+"="+value)
	}
	slices.Sort(set)
	return set
}

// Map is the inverse of [Of].
func Map[Labels ~map[string]string](set Set) Labels {
	if len(set) == 0 {
		return nil
	}
	labels := make(Labels, len(set))
	for _, pair := range set {
		name, value, _ := strings.Cut(pair, "=")
		labels[name] = value
	}
	return labels
}

// Check says what is wrong with the labels in a field.
func Check[Labels ~map[string]string](field string, labels Labels) error {
	if len(labels) > MaxGiven {
		return check.Invalid(fmt.Errorf("%s has %d labels, and can have at most %d", field, len(labels), MaxGiven))
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if err := CheckOne(name, labels[name]); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	return nil
}

// CheckOne says what is wrong with one label.
func CheckOne(name, value string) error {
	isBarred := func(c rune) bool { return c == '=' || unicode.IsSpace(c) || !unicode.IsPrint(c) }
	switch {
	case name == "" || len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, isBarred):
		return check.Invalid(fmt.Errorf(`the name of label %.80q must have 1 to %d bytes, and no space or "="`, name, maxName))
	case value == "" || len(value) > maxValue || !utf8.ValidString(value):
		return check.Invalid(fmt.Errorf("the value of label %q must have 1 to %d bytes of UTF-8, and has %d", name, maxValue, len(value)))
	}
	return nil
}

// HasAll reports whether the set has each of the wanted labels.
func (s Set) HasAll(wanted Set) bool {
	for _, pair := range wanted {
		if !slices.Contains(s, pair) {
			return false
		}
	}
	return true
}

// HasName reports whether one of the labels has the name.
func (s Set) HasName(name string) bool {
	return slices.ContainsFunc(s, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}

// Over returns the set together with the other labels, as far as their names are new and there is room for them.
func (s Set) Over(others Set) Set {
	if len(s) == 0 {
		return others
	}
	all := slices.Clone(s)
	for _, pair := range others {
		name, _, _ := strings.Cut(pair, "=")
		if len(all) < MaxStored && !s.HasName(name) {
			all = append(all, pair)
		}
	}
	slices.Sort(all)
	return all
}

// Found returns the label that a search has asked for, by its value or as "name=value", or nothing.
func (s Set) Found(typed string) string {
	for _, pair := range s {
		if _, value, _ := strings.Cut(pair, "="); typed == pair || typed == value {
			return pair
		}
	}
	return ""
}
