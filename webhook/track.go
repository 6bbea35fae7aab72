package webhook

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/stamp"
)

// A track is a run of events that a leader is sending: those from the cursor on, or
// those of a replay.
type track struct {
	progress
	last     int64             // the last event of the run
	ahead    map[int64]message // fetched, and not yet called
	calls    map[int64]*call
	finished int    // events that were delivered since the last save
	lost     []loss // given up since then
	moved    bool   // there is something to save
}

// A call is one attempt that is under way.
type call struct {
	track      *track
	event      logged
	generation int64
	cancel     context.CancelFunc
	verdict    verdict
}

func newTrack(p progress, last int64) *track {
	p.Open = slices.Clone(p.Open)
	return &track{progress: p, last: last, calls: map[int64]*call{}}
}

// adopt starts the open events' counts again under a new generation.
func (t *track) adopt(generation int64) {
	if t.Generation == generation {
		return
	}
	for i := range t.Open {
		t.Open[i] = tries{Number: t.Open[i].Number}
	}
	t.Generation, t.ahead, t.moved = generation, nil, true
}

// forgetFuture drops the times that a leader whose clock was far ahead has left. No wait is
// ever longer than the given one.
func (t *track) forgetFuture(now stamp.Time, longest time.Duration) {
	for i := range t.Open {
		open := &t.Open[i]
		if open.Since.FarAfter(now) {
			open.Since, open.Due = 0, 0
		}
		if open.Due.FarAfter(now.Add(longest)) {
			open.Due = 0
		}
	}
}

// pick returns the event to call now, or else zero and when one is next due. No
// event past numbered exists yet.
func (t *track) pick(s settings, numbered int64, now stamp.Time) (number int64, due stamp.Time) {
	for _, open := range t.Open {
		switch {
		case t.calls[open.Number] != nil:
		case open.Due <= now:
			return open.Number, 0
		default:
			due = stamp.Earliest(due, open.Due)
		}
	}
	if t.Next <= min(t.last, numbered) && len(t.Open) < s.Parallel && t.finished+len(t.Open) < s.Window {
		return t.Next, 0
	}
	return 0, due
}

// begin opens an event that was picked, and returns its message if that has been
// fetched.
func (t *track) begin(number int64) (message, bool) {
	m, ok := t.ahead[number]
	if delete(t.ahead, number); len(t.ahead) == 0 {
		t.ahead = nil
	}
	if ok && number == t.Next {
		t.Open, t.Next = append(t.Open, tries{Number: number}), number+1
	}
	return m, ok
}

// finish closes an open event.
func (t *track) finish(number int64) {
	t.Open = slices.DeleteFunc(t.Open, func(open tries) bool { return open.Number == number })
	t.moved = true
}

// pass leaves behind every event up to floor, and returns those that were not
// finished. Their calls go on.
func (t *track) pass(floor int64) []loss {
	maps.DeleteFunc(t.ahead, func(number int64, _ message) bool { return number <= floor })
	return t.raise(floor)
}

// cutOff ends the calls for events up to a number. Their verdicts count for nothing.
func (t *track) cutOff(last int64) {
	for number, c := range t.calls {
		if number <= last {
			c.cancel()
			delete(t.calls, number)
		}
	}
}

// overtake takes in that someone else has given up every event up to floor. An event
// that was skipped by hand is dropped at once. If the topic's leader gave it up, the
// receiver keeps the rest that it was due, until the time returned: one that is behind
// for good would otherwise never finish a call, or get a pause.
func (t *track) overtake(floor, skipped int64) (rest stamp.Time) {
	for _, open := range t.Open {
		if skipped < open.Number && open.Number <= floor {
			rest = max(rest, open.Due)
		}
	}
	t.cutOff(skipped)
	t.pass(floor)
	t.lost = slices.DeleteFunc(t.lost, func(l loss) bool { return l.Last <= floor })
	for i := range t.lost {
		t.lost[i].First = max(t.lost[i].First, floor+1)
	}
	return rest
}

// drop cuts off the calls of a track, if there is one.
func (t *track) drop() {
	if t != nil {
		t.cutOff(t.Next)
	}
}
