// Package panics keeps a user's callback from taking the process down.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Catch calls f, and returns a panic in it as an error with its stack.
func Catch(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return f()
}
