package scheduler

import (
	"time"

	"github.com/tenure/tenure/internal/stamp"
)

// A Clock says what is due. Tests can move one by hand: see package
// schedulertest. Leases and timeouts always run on real time.
type Clock interface {
	Now() time.Time
	// At calls wake, which does not block, once it is t, unless stop is called
	// first. It may call it early.
	At(t time.Time, wake func()) (stop func())
}

type wallClock struct{}

func (wallClock) Now() time.Time { return time.Now() }

// At wakes at least every second, since a timer does not follow the wall clock
// when that is set, or the machine sleeps.
func (wallClock) At(t time.Time, wake func()) func() {
	timer := time.AfterFunc(min(time.Until(t), time.Second), wake)
	return func() { timer.Stop() }
}

func (s *Scheduler) now() stamp.Time {
	if s.cfg.Clock == nil {
		return stamp.Now()
	}
	return stamp.Of(s.cfg.Clock.Now())
}
