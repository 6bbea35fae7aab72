package deliver

import (
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// A Call is one attempt to deliver an event.
type Call struct {
	Message schema.Message

	track      *track
	generation int64
}

const (
	// A track prefetches when prefetchAt events are left of its last fetch, if that was made
	// within prefetchIfWithin: the backlog is then going fast.
	prefetchAt       = schema.FetchEvents / 2
	prefetchIfWithin = 250 * time.Millisecond
)

// planCalls starts the calls that may start, or asks for what the next one needs.
func (d *Deliverer) planCalls(now Time, plan *Plan) {
	if d.replays.stale {
		plan.Request = d.replays.read()
		return
	}
	longestWait := max(d.settings.Backoff, d.settings.MaxBackoff, MaxRetryAfter)
	for _, t := range d.tracks() {
		t.setGeneration(d.hook.Generation)
		t.forgetFuture(now.Wall, longestWait)
	}
	d.pace.forgetFuture(now.Wall)
	if !d.mayCall(now, plan) {
		return
	}
	for !d.unsaved.urgent && d.calling < d.settings.Parallel {
		if now.Wall < d.pace.nextCall {
			plan.Wake = d.pace.nextCall
			return
		}
		t, number, due := d.pick(now.Wall)
		if t == nil {
			plan.Wake = due
			return
		}
		m, fetched := t.fetched[number]
		switch {
		case !fetched:
			plan.Request = Fetch{Range: t.toFetch(number, d.end), track: t}
			return
		case m.Filtered:
			t.open(number)
			t.finish(number)
		case m.Gone:
			t.open(number)
			t.finish(number)
			d.lose(t, schema.Loss{First: number, Last: number, Reason: schema.Expired})
		case !d.health.loaded:
			plan.Request = ReadHealth{}
			return
		default:
			d.start(t, m, now, plan)
		}
	}
}

// pick returns the event to call now, or else when one is next due.
func (d *Deliverer) pick(now stamp.Time) (_ *track, number int64, due stamp.Time) {
	for _, t := range d.tracks() {
		number, next := t.pick(&d.settings, d.end, now)
		if number != 0 {
			return t, number, 0
		}
		due = stamp.Earliest(due, next)
	}
	return nil, 0, due
}

func (d *Deliverer) start(t *track, m schema.Message, now Time, plan *Plan) {
	call := &Call{Message: m, track: t, generation: d.hook.Generation}
	t.open(m.Number)
	t.calls[m.Number] = call
	d.calling++
	d.replays.goesFirst = t == d.main
	d.pace.called(d.settings.Rate, now.Wall)
	plan.Calls = append(plan.Calls, call)

	next := Range{From: t.Next + prefetchAt, To: min(t.last, d.end)}
	if len(t.fetched) == prefetchAt && next.From <= next.To && now.Elapsed-t.fetchedAt < prefetchIfWithin {
		plan.Prefetch = next
	}
}

// Fetched takes in the answer to a [Fetch].
func (d *Deliverer) Fetched(f Fetch, result schema.Fetched, now Time) {
	t := f.track
	t.addFetched(result.Messages, now.Elapsed)
	d.lose(t, t.raiseFloor(min(result.Trimmed, t.last))...)
}

// pace is the earliest time for the next call, whichever event that is for.
type pace struct {
	nextCall stamp.Time
	lastLook stamp.Time
}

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

// forgetFuture drops a pause that this process set while its clock was far ahead.
func (p *pace) forgetFuture(now stamp.Time) {
	if p.lastLook.FarAfter(now) {
		p.nextCall = 0
	}
	p.lastLook = now
}
