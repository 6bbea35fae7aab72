package scheduler

import (
	"time"

	"github.com/tenure/tenure/internal/clock"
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

// headStart is about what an assignment takes, so that it can be over when its job is due.
const headStart = 3 * time.Millisecond

// ahead is how early this process assigns jobs. Another clock's time need not pass.
func (s *Scheduler) ahead() time.Duration {
	if _, wall := s.cfg.Clock.(clock.Wall); wall {
		return headStart
	}
	return 0
}

func (s *Scheduler) now() stamp.Time {
	if s.cfg.Clock == nil {
		return stamp.Now()
	}
	return stamp.Of(s.cfg.Clock.Now())
}
