// Package check words the refusal of bad input the same way everywhere: the
// field, its value and the bound.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// MaxName is the longest name, in bytes.
const MaxName = 256

// The errors that package store exports, and describes.
var (
	ErrInvalid  = errors.New("invalid")
	ErrTooLarge = Refuse("too large")
)

// MaxCalendarEntries bounds a calendar's dates and ranges together.
const MaxCalendarEntries = 5000

// Invalid returns err, with its own words, as one that matches [ErrInvalid]. It
// returns nil for nil.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return &invalid{error: err}
}

// Refuse is [Invalid] for a plain text.
func Refuse(text string) error { return Invalid(errors.New(text)) }

type invalid struct{ error }

func (e *invalid) Is(target error) bool { return target == ErrInvalid }

func (e *invalid) Unwrap() error { return e.error }

// Name refuses a name that is empty, too long or not UTF-8.
func Name(field, name string) error {
	switch {
	case name == "":
		return Refuse(field + " is empty")
	case len(name) > MaxName:
		return Size(field, len(name), MaxName)
	case !utf8.ValidString(name):
		return Invalid(fmt.Errorf("%s %q is not valid UTF-8", field, name))
	}
	return nil
}

// OptionalName is [Name] for a field that may be empty.
func OptionalName(field, name string) error {
	if name == "" {
		return nil
	}
	return Name(field, name)
}

// Size refuses more than limit bytes.
func Size(field string, size, limit int) error {
	if size <= limit {
		return nil
	}
	return fmt.Errorf("%s is %w: %d bytes, and the limit is %d", field, ErrTooLarge, size, limit)
}

// AtLeast refuses a value below its bound.
func AtLeast[T cmp.Ordered](field string, value, bound T) error {
	if value >= bound {
		return nil
	}
	return Invalid(fmt.Errorf("%s is %v, and must be at least %v", field, value, bound))
}

// Between refuses a value outside its bounds.
func Between[T cmp.Ordered](field string, value, least, most T) error {
	if value > most {
		return Invalid(fmt.Errorf("%s is %v, and must be at most %v", field, value, most))
	}
	return AtLeast(field, value, least)
}

// Time refuses a time that RFC 3339 cannot express.
func Time(field string, t time.Time) error {
	if t.IsZero() {
		return nil
	}
	return Between("the year of "+field, t.Year(), 1, 9999)
}
