// Package clock is the time by which things are due.
package clock

import (
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
)

// Clock is scheduler.Clock, where its methods are described.
type Clock interface {
	Now() time.Time
	At(t time.Time, wake func()) (stop func())
}

// Wall is this machine's clock.
type Wall struct{}

// Now implements [Clock].
func (Wall) Now() time.Time { return time.Now() }

// At wakes early, since a timer does not follow the wall clock when that is set,
// or the machine sleeps: within a second, or a minute if t is over an hour away.
func (Wall) At(t time.Time, wake func()) (stop func()) {
	wait := time.Until(t)
	if wait > time.Hour {
		wait = time.Minute
	} else {
		wait = min(wait, time.Second)
	}
	timer := time.AfterFunc(wait, wake)
	return func() { timer.Stop() }
}

// Alarm raises a signal at t, if there is such a time, unless stop is called
// first.
func Alarm(c Clock, t stamp.Time, signal wake.Signal) (stop func()) {
	if t == 0 {
		return func() {}
	}
	return c.At(t.Time(), signal.Raise)
}
