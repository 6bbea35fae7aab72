package deliver

import (
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// Events are gathered into calls one at a time: first those that were held and are now free, then
// new ones. A call is open from its first event on, so that a save can come at any moment. With one
// event to a call, it is full at once.

// filling describes the open call that can take more events. It is zero if there is none.
type filling struct {
	first int64 // the event that it took first
	bytes int64
}

// fillingCall returns nil if no call can take more events.
func (t *track) fillingCall() *schema.OpenCall {
	if t.filling.first == 0 {
		return nil
	}
	return t.Find(t.filling.first)
}

// mayOpen reports whether another call may be opened. If order is by key, a call that waits for
// a retry holds no slot.
func (t *track) mayOpen(s *schema.Settings) bool {
	limit := s.Parallel
	if s.OrderedByKey {
		limit += schema.MaxFailing
	}
	return len(t.Open) < limit && t.hasRoom(s.EventsPerCall(), s)
}

// isFree reports whether no open call has a key, other than the one that is filling.
func (t *track) isFree(key schema.KeyDigest, filling *schema.OpenCall) bool {
	calls := t.openKeys[key]
	return calls == 0 || calls == 1 && filling != nil && slices.Contains(filling.Keys, key)
}

// holdsBack reports whether a new event of a key must wait for an earlier one.
func (t *track) holdsBack(key schema.KeyDigest, filling *schema.OpenCall) bool {
	return key != "" && (len(t.Held[key]) > 0 || !t.isFree(key, filling))
}

// nextReleased returns a key whose held events can go now.
func (t *track) nextReleased(filling *schema.OpenCall) (_ schema.KeyDigest, found bool) {
	for len(t.released) > 0 {
		key := t.released[0]
		if len(t.Held[key]) > 0 && t.isFree(key, filling) {
			return key, true
		}
		t.released = t.released[1:] // the call that has the key releases it again
	}
	return "", false
}

// gather deals with one more event, or asks for it. It reports false if there is none to deal with.
func (d *Deliverer) gather(t *track, now Time, plan *Plan) bool {
	s := &d.settings
	filling := t.fillingCall()
	if filling == nil && !t.mayOpen(s) {
		return false
	}
	if key, found := t.nextReleased(filling); found {
		d.gatherHeld(t, key, now, plan)
		return true
	}
	// Events stay held after an edit has turned the order by key off. New ones must not pass them.
	inTurn := s.OrderedByKey || len(t.Held) == 0
	if t.Next > min(t.last, d.end) || t.unfinished >= schema.MaxUnfinished || !inTurn {
		return false
	}
	d.gatherNew(t, filling, now, plan)
	return true
}

func (d *Deliverer) gatherHeld(t *track, key schema.KeyDigest, now Time, plan *Plan) {
	held := t.Held[key]
	m, fetched := t.buffer.messages[held[0]]
	switch {
	case !fetched:
		plan.Request = t.fetchAgain(held)
		return
	case !d.pass(t, &m) && !d.addToCall(t, &m, now):
		return
	}
	t.unfinished--
	t.Held[key] = held[1:]
	if len(held) == 1 {
		delete(t.Held, key)
	}
}

func (d *Deliverer) gatherNew(t *track, filling *schema.OpenCall, now Time, plan *Plan) {
	m, fetched := t.buffer.messages[t.Next]
	switch {
	case !fetched:
		plan.Request = t.fetchNew(d.end)
		return
	case d.pass(t, &m):
	case d.settings.OrderedByKey && t.holdsBack(m.Key(), filling):
		t.hold(&m)
	case !d.addToCall(t, &m, now):
		return
	}
	t.Next++
}

// maxFiltered keeps the record of [track.filtered] small.
const maxFiltered = 2000

// pass reports whether an event needs no call, because it is not wanted or is gone.
func (d *Deliverer) pass(t *track, m *schema.Message) bool {
	switch {
	case m.Filtered && t.isRetry && d.hook.TypesEdited > d.replays.stored.GivenUp:
		t.filtered = append(t.filtered, m.Number) // it was wanted when it was given up
		d.unsaved.urgent = d.unsaved.urgent || len(t.filtered) >= maxFiltered
	case m.Filtered:
		t.recover(1)
	case m.Damage != "":
		d.lose(t, schema.Loss{First: m.Number, Last: m.Number, Reason: schema.Unreadable, Error: m.Damage})
	case m.Gone:
		d.lose(t, schema.Loss{First: m.Number, Last: m.Number, Reason: schema.Expired})
	default:
		return false
	}
	t.buffer.drop(m.Number)
	t.changed = true
	return true
}

func (t *track) hold(m *schema.Message) {
	t.Hold(m.Key(), m.Number)
	t.unfinished++
	t.changed = true
	if t.buffer.bytes > maxHeldBytes {
		t.buffer.drop(m.Number)
	}
}

// addToCall adds an event to the call that is filling, or to a new one. If the event does not fit, it
// reports false, and that call is full.
func (d *Deliverer) addToCall(t *track, m *schema.Message, now Time) bool {
	var size int64
	if d.settings.SendsEnvelopes() {
		size = m.CallSize()
	}
	open := t.fillingCall()
	switch {
	case open == nil:
		published := min(m.TimeAt(now.Wall), now.Wall)
		t.Open = append(t.Open, schema.OpenCall{Number: m.Number, Due: published.Add(d.settings.CallWait)})
		t.filling = filling{first: m.Number}
		open = &t.Open[len(t.Open)-1]
	case t.filling.bytes+size > d.callBytes:
		t.stopFilling(open)
		return false
	case m.Number > open.Last():
		open.With = append(open.With, m.Number)
	default:
		events := append(open.Events(), m.Number)
		slices.Sort(events)
		open.SetEvents(events)
	}
	t.unfinished++
	t.filling.bytes += size
	if key := m.Key(); key != "" && !slices.Contains(open.Keys, key) {
		open.Keys = append(open.Keys, key)
		t.countKeys(key)
	}
	if open.Size() >= d.settings.EventsPerCall() {
		t.stopFilling(open)
	}
	t.SortOpen()
	return true
}

func (t *track) stopFilling(open *schema.OpenCall) {
	open.Due = 0
	t.filling = filling{}
}

// stopWaiting ends the filling of a call that has waited long enough for more events. Otherwise it
// returns when that will be, if a call is filling.
func (t *track) stopWaiting(now stamp.Time) (stopped bool, due stamp.Time) {
	open := t.fillingCall()
	switch {
	case open == nil:
		return false, 0
	case open.Due > now:
		return false, open.Due
	}
	t.stopFilling(open)
	return true, 0
}
