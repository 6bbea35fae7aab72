// Package callback runs users' code so that it cannot crash the process: their functions,
// and the methods of the errors and panic values that those produce.
package callback

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
)

// ErrStuck is the ErrStuck of every package, so that any of them matches.
var ErrStuck = errors.New("it ignored its context, and was left running")

// Catch is [Recover], and wraps the error so that it is safe to print, and to pass to
// [errors.Is] and [errors.As], whatever its own methods do.
func Catch(f func() error) error {
	err := Recover(f)
	if err == nil {
		return nil
	}
	safe := &guardedError{text: textOf(err)}
	if !endless(err) {
		safe.err = err
	}
	return safe
}

// Recover calls f, and returns a panic in it as an error with its stack.
func Recover(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			// fmt survives one panic in a value's method, but not a second.
			text := fmt.Sprintf("a value of type %T", value)
			survives(func() { text = fmt.Sprint(value) })
			err = fmt.Errorf("panic: %s\n\n%s", text, debug.Stack())
		}
	}()
	return f()
}

// survives calls f, and reports whether it returned without a panic.
func survives(f func()) (returned bool) {
	defer func() { _ = recover() }()
	f()
	return true
}

type guardedError struct {
	text string
	err  error // nil if its chain has no end
}

func (g *guardedError) Error() string { return g.text }

func (g *guardedError) Is(target error) (matches bool) {
	survives(func() { matches = errors.Is(g.err, target) })
	return matches
}

func (g *guardedError) As(target any) (matches bool) {
	survives(func() { matches = errors.As(g.err, target) })
	return matches
}

func textOf(err error) (text string) {
	if survives(func() { text = err.Error() }) {
		return text
	}
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.IsNil() {
		return fmt.Sprintf("the error is a nil %T, which is not a nil error: return a plain nil for success", err)
	}
	return fmt.Sprintf("the error is a %T whose Error method panics", err)
}

// maxWrapped is far more errors than any real one wraps.
const maxWrapped = 100_000

// endless reports whether err wraps itself, so that [errors.Is] would never return.
func endless(err error) bool {
	unseen := []error{err}
	for range maxWrapped {
		if len(unseen) == 0 {
			return false
		}
		next := unseen[0]
		unseen = unseen[1:]
		survives(func() {
			switch wrapper := next.(type) { //nolint:errorlint // this is the walk that errors.As makes
			case interface{ Unwrap() error }:
				unseen = append(unseen, wrapper.Unwrap())
			case interface{ Unwrap() []error }:
				unseen = append(unseen, wrapper.Unwrap()...)
			}
		})
		if len(unseen) > maxWrapped {
			break
		}
	}
	return true
}
