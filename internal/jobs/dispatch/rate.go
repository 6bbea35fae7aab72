package dispatch

import (
	"math"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
)

// A rateLimit is a token bucket, kept as the time at which it is full again.
//
// A start that had to wait for its own commit would come once for each round trip, however high the
// rate. So a job is assigned up to [Dispatcher.Lookahead] before its turn, and its worker waits.
type rateLimit struct{ full stamp.Time }

func interval(rate float64) stamp.Time { return stamp.Time(math.Ceil(1e6 / rate)) }

// restore takes in a stored state, so that the limit holds across leaders.
func (r *rateLimit) restore(full stamp.Time) { r.full = max(r.full, full) }

// next returns the earliest time, from now on, at which a job may start.
func (r *rateLimit) next(rate float64, burst int, now stamp.Time) stamp.Time {
	if rate == 0 {
		return now
	}
	depth := interval(rate) * stamp.Time(burst)
	r.full = min(r.full, now.Add(MaxLookahead)+depth) // the limit, or the clock, may have changed
	return max(r.full+interval(rate)-depth, now)
}

// take counts a start at the given time.
func (r *rateLimit) take(rate float64, start stamp.Time) {
	r.full = max(r.full, start) + interval(rate)
}

// MaxLookahead bounds [Dispatcher.Lookahead].
const MaxLookahead = 50 * time.Millisecond

func (t *tenant) nextStart(now stamp.Time) stamp.Time {
	return t.rate.next(t.limits.Rate, t.limits.Burst, now)
}

// throttle holds back a tenant whose next turn is in the future, until [tenants.admit] reaches it.
func (ts *tenants) throttle(t *tenant, now stamp.Time) {
	if t.limits.Rate == 0 {
		t.rate = rateLimit{}
		return
	}
	ts.throttled.remove(t)
	next := t.nextStart(now)
	t.throttled = t.backlog > 0 && next > max(now, ts.horizon)
	if t.throttled {
		ts.lapsing.remove(t)
		t.wakeAt = next
		ts.throttled.push(t)
	}
}

func (ts *tenants) unthrottle(t *tenant) {
	ts.throttled.remove(t)
	t.throttled = false
	ts.markChanged(t)
}

// admit lets in the tenants whose next turn is no later than the horizon.
func (ts *tenants) admit(horizon stamp.Time) {
	ts.horizon = horizon
	for ts.throttled.len() > 0 && ts.throttled.top().wakeAt <= horizon {
		ts.unthrottle(ts.throttled.top())
	}
}

// nextTurn is when the first throttled tenant may start a job, or none.
func (ts *tenants) nextTurn() stamp.Time {
	if ts.throttled.len() == 0 {
		return 0
	}
	return ts.throttled.top().wakeAt
}
