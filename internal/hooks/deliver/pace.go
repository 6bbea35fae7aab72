package deliver

import (
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
)

// pace is the earliest time for the next call, whichever events that is for.
type pace struct {
	nextCall stamp.Time
	// notBefore is what the receiver has asked for, by Retry-After. It is stored, so it outlasts the term.
	notBefore stamp.Time
	lastLook  stamp.Time
}

func (p *pace) next() stamp.Time { return max(p.nextCall, p.notBefore) }

// called applies the rate limit.
func (p *pace) called(rate float64, now stamp.Time) {
	if rate <= 0 {
		return
	}
	// A timer that is a little late does not slow the pace.
	if now.Sub(p.nextCall) > 10*time.Millisecond {
		p.nextCall = now
	}
	p.nextCall = p.nextCall.Add(time.Duration(float64(time.Second) / rate))
}

// forgetFuture drops a pause that is over, or was set by a clock that was far ahead.
func (p *pace) forgetFuture(now stamp.Time) {
	if p.lastLook.FarAfter(now) {
		p.nextCall = 0
		p.notBefore = 0
	}
	if p.notBefore <= now || p.notBefore.FarAfter(now.Add(MaxRetryAfter)) {
		p.notBefore = 0
	}
	p.lastLook = now
}

// inheritBackOff has the next call wait for the retry of events that someone else has given up. If order is by key,
// that was only their keys' wait.
func (d *Deliverer) inheritBackOff(due stamp.Time) {
	if !d.settings.OrderedByKey {
		d.pace.nextCall = max(d.pace.nextCall, due)
	}
}
