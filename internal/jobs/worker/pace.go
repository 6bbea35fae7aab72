package worker

import (
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/wake"
)

const (
	// A round trip is from the end of one job until its leader's answer, the next job, arrives. It takes about
	// as long as three commits: the outcome, the assignment, and the events of both.
	commitsPerRoundTrip = 3
	aheadRoundTrips     = 2.5
	// At most this many jobs are assigned ahead for each slot, and in all.
	maxAheadPerSlot = 8
	maxAhead        = 1000

	// paceWindow is the least time over which a pace is measured.
	paceWindow = 10 * time.Millisecond
	// paceMemory is how long a pace counts after it was last measured.
	paceMemory = 2 * time.Second

	// A job waits for a slot for at most patienceRoundTrips, within these bounds.
	patienceRoundTrips = 6
	minPatience        = 50 * time.Millisecond
	maxPatience        = 500 * time.Millisecond
)

// A pace measures how many jobs a worker finishes in a round trip or two. The worker asks its leader for
// that many ahead of a free slot. With slow handlers that is none.
type pace struct {
	offerChanged wake.Signal

	mu        sync.Mutex
	capacity  int // zero if no job may be assigned ahead
	ahead     int
	forget    *time.Timer
	roundTrip time.Duration

	// The attempts of this window, and the time that they spent in their handlers and being recorded.
	since     time.Time
	attempts  int
	handling  time.Duration
	recording time.Duration
}

// offer returns how many jobs to ask for ahead of a free slot.
func (p *pace) offer(capacity int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if capacity != p.capacity {
		p.capacity = capacity
		p.ahead = 0
	}
	return p.ahead
}

// add takes in an attempt whose outcome has just been recorded.
func (p *pace) add(began, returned, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attempts == 0 || began.Sub(p.since) > paceMemory {
		p.restartWindow(began)
	}
	p.attempts++
	p.handling += returned.Sub(began)
	p.recording += now.Sub(returned)
	elapsed := now.Sub(p.since)
	if elapsed < paceWindow || p.attempts < p.capacity/2 {
		return
	}
	p.roundTrip = commitsPerRoundTrip * p.recording / time.Duration(p.attempts)
	// Slow jobs that happen to end together are no sign of speed, so the slots bound the rate too.
	seconds := max(elapsed.Seconds(), p.handling.Seconds()/float64(p.capacity))
	perSecond := float64(p.attempts) / seconds
	p.adopt(min(int(perSecond*aheadRoundTrips*p.roundTrip.Seconds()), maxAheadPerSlot*p.capacity, maxAhead))
	p.attempts = 0
}

func (p *pace) restartWindow(at time.Time) {
	p.since = at
	p.attempts = 0
	p.handling = 0
	p.recording = 0
}

// adopt changes the offer only for a large difference, since that refuses the assignments that are under way.
func (p *pace) adopt(measured int) {
	if measured <= max(p.capacity/8, 2) || measured < p.ahead/3 {
		return
	}
	if 2*measured > 3*p.ahead {
		p.ahead = measured
		p.offerChanged.Raise()
	}
	if p.forget == nil {
		p.forget = time.AfterFunc(paceMemory, p.stall)
	}
	p.forget.Reset(paceMemory)
}

// stall withdraws the offer, until a pace has been measured again.
func (p *pace) stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ahead = 0
	p.attempts = 0
	p.offerChanged.Raise()
}

// patience is how long a job may wait for a slot.
func (p *pace) patience() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(max(patienceRoundTrips*p.roundTrip, minPatience), maxPatience)
}
