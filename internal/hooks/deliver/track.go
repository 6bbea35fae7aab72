package deliver

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// A track is a run of events that is being sent: those from the cursor on, or those of a replay.
type track struct {
	schema.Progress
	last    int64           // the last event of the run
	isRetry bool            // its events were given up before
	calls   map[int64]*Call // under way, by their last event
	buffer  buffer
	filling filling

	// These are for a replay whose events the archive has not given.
	failedFetches int
	fetchAt       time.Duration

	// These follow from the progress: see reindex.
	unfinished int                      // events that are open or held
	openKeys   map[schema.KeyDigest]int // how many open calls have each key
	released   []schema.KeyDigest       // keys whose held events may be free to go, in turn

	// Since the last save.
	called    int // events of the calls that have ended, which a crash would repeat
	recovered int // events of a retry that are finished, and not lost again
	losses    []schema.Loss
	filtered  schema.Numbers // events of a retry that go back on record
	changed   bool
}

func newTrack(p schema.Progress, last int64) *track {
	t := &track{Progress: p.Clone(), last: last, calls: map[int64]*Call{}}
	t.reindex()
	return t
}

func (t *track) reindex() {
	t.unfinished = t.HeldCount()
	t.openKeys = nil
	t.filling.first = 0
	for _, open := range t.Open {
		if open.Failures == 0 && open.Due != 0 {
			t.filling.first = open.Number // it waits for more events; if it grows too large, it is split
		}
		t.unfinished += open.Size()
		t.countKeys(open.Keys...)
	}
	t.released = slices.SortedFunc(maps.Keys(t.Held), func(a, b schema.KeyDigest) int { return int(t.Held[a][0] - t.Held[b][0]) })
}

func (t *track) countKeys(keys ...schema.KeyDigest) {
	for _, key := range keys {
		if t.openKeys == nil {
			t.openKeys = map[schema.KeyDigest]int{}
		}
		t.openKeys[key]++
	}
}

func (t *track) done() bool { return t.Next > t.last && t.unfinished == 0 }

// hasRoom reports whether the window can take a call of so many events.
func (t *track) hasRoom(events int, s *schema.Settings) bool {
	repeatable := t.called
	for _, call := range t.calls {
		repeatable += len(call.Messages)
	}
	return repeatable == 0 || repeatable+events <= s.Window
}

// waitsForSave reports whether the window is full, and a save would make room in it.
func (t *track) waitsForSave(s *schema.Settings) bool {
	return t.called > 0 && !t.hasRoom(s.EventsPerCall(), s)
}

// setGeneration starts the open calls' counts again, if the webhook has been edited.
func (t *track) setGeneration(generation int64) {
	if t.Generation == generation {
		return
	}
	for i, open := range t.Open {
		t.Open[i] = schema.OpenCall{Number: open.Number, With: open.With, Keys: open.Keys}
	}
	t.Generation = generation
	t.buffer = buffer{} // the filter may have changed
	t.filling = filling{}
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

// finish closes an open call, and releases the events that it held back.
func (t *track) finish(open *schema.OpenCall) {
	for _, key := range open.Keys {
		t.openKeys[key]--
		if t.openKeys[key] > 0 {
			continue
		}
		delete(t.openKeys, key)
		if len(t.Held[key]) > 0 {
			t.released = append(t.released, key)
		}
	}
	t.unfinished -= open.Size()
	number := open.Number
	t.Open = slices.DeleteFunc(t.Open, func(c schema.OpenCall) bool { return c.Number == number })
	t.changed = true
}

// leaveOut takes one event out of an open call.
func (t *track) leaveOut(open *schema.OpenCall, number int64) {
	if open.Size() == 1 {
		t.finish(open)
		return
	}
	open.SetEvents(slices.DeleteFunc(open.Events(), func(n int64) bool { return n == number }))
	t.SortOpen()
	t.unfinished--
	t.changed = true
}

// recover counts events that need no retry any more.
func (t *track) recover(events int) {
	if t.isRetry {
		t.recovered += events
	}
}

// raiseFloor leaves behind every event up to floor, and returns those that were not finished.
// Their calls go on.
func (t *track) raiseFloor(floor int64, reason schema.Reason) []schema.Loss {
	losses := t.RaiseFloor(floor, reason)
	if len(losses) > 0 {
		t.buffer.dropUpTo(floor)
		t.reindex()
	}
	return losses
}

// givenUpByOthers takes in a stored cursor, up to whose floor every event is finished or recorded as lost already.
func (t *track) givenUpByOthers(skipped, floor int64) {
	t.raiseFloor(skipped, schema.Skipped)
	t.raiseFloor(floor, schema.Expired)
	unrecorded := t.losses
	t.losses = nil
	for _, l := range unrecorded {
		if rest, found := l.Between(floor+1, l.Last); found {
			t.losses = append(t.losses, rest)
		}
	}
}

// lastDue is the latest retry of the open calls whose events end after one number, and by another.
func (t *track) lastDue(after, upTo int64) (due stamp.Time) {
	for _, open := range t.Open {
		if after < open.Last() && open.Last() <= upTo && open.Failures > 0 {
			due = max(due, open.Due)
		}
	}
	return due
}

// endCall forgets a call. However the call has ended, its events take room in the window until the next save.
func (t *track) endCall(call *Call) {
	delete(t.calls, call.last())
	t.called += len(call.Messages)
}

// removeCalls forgets the calls that have an event up to a number, and returns them.
func (t *track) removeCalls(upTo int64) (removed []*Call) {
	for _, last := range slices.Sorted(maps.Keys(t.calls)) {
		if call := t.calls[last]; call.Messages[0].Number <= upTo {
			removed = append(removed, call)
			t.endCall(call)
		}
	}
	return removed
}
