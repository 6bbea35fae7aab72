package scheduler

import (
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// A Clock says what is due. Tests can move one by hand: see package
// schedulertest. Leases and timeouts always run on real time.
//
// A job is assigned up to 50 ms before its time, and its worker waits out the rest. A clock that stands still between
// steps can have a method Stepped(), and its jobs are then assigned only once they are due.
type Clock interface {
	Now() time.Time
	// At calls wake, which does not block, once it is t, unless stop is called
	// first. It may call it early.
	At(t time.Time, wake func()) (stop func())
}

// assignmentTime is about what an assignment takes.
const assignmentTime = 3 * time.Millisecond

// headStart is how early this process assigns jobs, so that they can start on time. It is zero
// for a clock that a test moves by hand, since a worker would wait for that in vain.
func (s *Scheduler) headStart() time.Duration {
	if _, stepped := s.cfg.Clock.(interface{ Stepped() }); stepped {
		return 0
	}
	return assignmentTime
}

// lookahead is the same for jobs that wait for a rate limit.
func (s *Scheduler) lookahead() time.Duration {
	if s.headStart() == 0 {
		return 0
	}
	return dispatch.MaxLookahead
}

func (s *Scheduler) now() stamp.Time { return kv.Reveal(s).Now() }
