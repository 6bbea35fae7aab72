package deliver

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// A track is a run of events that is being sent: those from the cursor on, or those of a replay.
type track struct {
	schema.Progress
	last      int64                    // the last event of the run
	fetched   map[int64]schema.Message // and not yet called
	fetchedAt time.Duration
	calls     map[int64]*Call

	// Since the last save.
	delivered int
	losses    []schema.Loss
	changed   bool
}

func newTrack(p schema.Progress, last int64) *track {
	p.Open = slices.Clone(p.Open)
	return &track{Progress: p, last: last, calls: map[int64]*Call{}}
}

func (t *track) done() bool { return t.Floor() >= t.last }

// setGeneration starts the open events' counts again, if the webhook has been edited.
func (t *track) setGeneration(generation int64) {
	if t.Generation == generation {
		return
	}
	for i := range t.Open {
		t.Open[i] = schema.OpenEvent{Number: t.Open[i].Number}
	}
	t.Generation = generation
	t.fetched = nil // the filter may have changed
	t.changed = true
}

// forgetFuture drops the times that a leader whose clock was far ahead has left. No wait is
// ever longer than the given one.
func (t *track) forgetFuture(now stamp.Time, longest time.Duration) {
	for i := range t.Open {
		open := &t.Open[i]
		if open.Since.FarAfter(now) {
			open.Since = 0
			open.Due = 0
		}
		if open.Due.FarAfter(now.Add(longest)) {
			open.Due = 0
		}
	}
}

// pick returns the event to call now, or else zero and when one is next due. end is the topic's
// last event.
func (t *track) pick(s *schema.Settings, end int64, now stamp.Time) (number int64, due stamp.Time) {
	for _, open := range t.Open {
		switch {
		case t.calls[open.Number] != nil:
		case open.Due <= now:
			return open.Number, 0
		default:
			due = stamp.Earliest(due, open.Due)
		}
	}
	if t.Next <= min(t.last, end) && len(t.Open) < s.Parallel && t.delivered+len(t.Open) < s.Window {
		return t.Next, 0
	}
	return 0, due
}

// toFetch is an event that is tried again, or a new one and those after it.
func (t *track) toFetch(number, end int64) Range {
	if number == t.Next {
		return Range{From: number, To: min(t.last, end)}
	}
	return Range{From: number, To: number}
}

func (t *track) addFetched(messages []schema.Message, now time.Duration) {
	if t.fetched == nil {
		t.fetched = make(map[int64]schema.Message, len(messages))
	}
	for _, m := range messages {
		t.fetched[m.Number] = m
	}
	t.fetchedAt = now
}

// open uses up the fetched message of an event that was picked. A new event becomes open.
func (t *track) open(number int64) {
	delete(t.fetched, number)
	if len(t.fetched) == 0 {
		t.fetched = nil
	}
	if number == t.Next {
		t.Open = append(t.Open, schema.OpenEvent{Number: number})
		t.Next++
	}
}

// finish closes an open event.
func (t *track) finish(number int64) {
	t.Open = slices.DeleteFunc(t.Open, func(open schema.OpenEvent) bool { return open.Number == number })
	t.changed = true
}

// raiseFloor leaves behind every event up to floor, and returns those that were not finished, as
// expired. Their calls go on.
func (t *track) raiseFloor(floor int64) []schema.Loss {
	maps.DeleteFunc(t.fetched, func(number int64, _ schema.Message) bool { return number <= floor })
	return t.RaiseFloor(floor, schema.Expired)
}

// givenUpByOthers takes in that every event up to floor is finished or recorded as lost already.
func (t *track) givenUpByOthers(floor int64) {
	t.raiseFloor(floor)
	t.losses = slices.DeleteFunc(t.losses, func(l schema.Loss) bool { return l.Last <= floor })
	for i := range t.losses {
		t.losses[i].First = max(t.losses[i].First, floor+1)
	}
}

// lastDue is the latest retry of the open events after one number, and up to another.
func (t *track) lastDue(after, upTo int64) (due stamp.Time) {
	for _, open := range t.Open {
		if after < open.Number && open.Number <= upTo {
			due = max(due, open.Due)
		}
	}
	return due
}

// removeCalls forgets the calls for events up to a number, and returns them.
func (t *track) removeCalls(upTo int64) (removed []*Call) {
	for _, number := range slices.Sorted(maps.Keys(t.calls)) {
		if number <= upTo {
			removed = append(removed, t.calls[number])
			delete(t.calls, number)
		}
	}
	return removed
}
