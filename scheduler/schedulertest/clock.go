package schedulertest

import (
	"sync"
	"time"
)

// A Clock is a [scheduler.Clock] that moves only by hand. It is safe for
// concurrent use.
type Clock struct {
	mu     sync.Mutex
	now    time.Time
	alarms map[*alarm]struct{}
}

type alarm struct {
	at   time.Time
	wake func()
}

// NewClock returns a clock that stands at now.
func NewClock(now time.Time) *Clock { return &Clock{now: now, alarms: map[*alarm]struct{}{}} }

// Now is where the clock stands.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Advance moves the clock, backwards if d is negative. It does not wait for the
// scheduler to act: wait for the job, or with [scheduler.ScheduleRef.WaitTick].
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
	c.ring()
}

// At implements [scheduler.Clock].
func (c *Clock) At(t time.Time, wake func()) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &alarm{at: t, wake: wake}
	c.alarms[a] = struct{}{}
	c.ring()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.alarms, a)
	}
}

func (c *Clock) ring() {
	for a := range c.alarms {
		if !a.at.After(c.now) {
			delete(c.alarms, a)
			a.wake()
		}
	}
}

// Stepped tells a scheduler that the clock stands still unless it is moved.
func (*Clock) Stepped() {}
