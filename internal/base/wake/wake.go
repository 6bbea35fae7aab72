// Package wake tells a loop that there is something to look at.
package wake

// A Signal wakes one receiver. Signals that it has not yet taken merge into one.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
