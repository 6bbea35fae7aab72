// Package callback is what the library does about a user's function that panics, or
// does not return.
package callback

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrStuck is the ErrStuck of every package, so that any of them matches.
var ErrStuck = errors.New("it ignored its context, and was left running")

// Catch calls f, and returns a panic in it as an error with its stack.
func Catch(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return f()
}
