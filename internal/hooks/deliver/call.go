package deliver

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// A Call is one attempt to deliver some events.
type Call struct {
	// Messages has at least one, in order.
	Messages []schema.Message

	track      *track
	isReplay   bool
	keys       []schema.KeyDigest
	generation int64
}

func (c *Call) last() int64 { return c.Messages[len(c.Messages)-1].Number }

// planCalls starts the calls that may start, or asks for what the next one needs.
func (d *Deliverer) planCalls(now Time, plan *Plan) {
	lookAt := d.replays.lookAt
	if d.replays.stale || lookAt != 0 && (lookAt <= now.Wall || lookAt.FarAfter(now.Wall.Add(d.longestWait()))) {
		plan.Request = d.replays.read()
		return
	}
	defer func() { plan.Wake = stamp.Earliest(plan.Wake, lookAt) }()
	for _, t := range d.tracks() {
		t.setGeneration(d.hook.Generation)
		t.forgetFuture(now.Wall, d.longestWait())
	}
	d.pace.forgetFuture(now.Wall)
	if d.unsaved.before != 0 && d.unsaved.before <= now.Wall {
		d.unsaved.urgent = true
	}
	if !d.mayCall(now, plan) {
		return
	}
	for plan.Request == nil && !d.unsaved.urgent && d.calling < d.settings.Parallel {
		if next := d.pace.next(); now.Wall < next {
			plan.Wake = next
			break
		}
		if !d.advance(now, plan) {
			d.dropBuffersIfStuck()
			if d.setReplayAside(now.Wall) {
				plan.Request = d.replays.read()
			}
			break
		}
	}
}

func (d *Deliverer) longestWait() time.Duration {
	return max(d.settings.Backoff, d.settings.MaxBackoff, MaxRetryAfter, schema.MaxCallWait)
}

// advance takes one step towards a call, on the first track that can. If none can, it reports false.
func (d *Deliverer) advance(now Time, plan *Plan) bool {
	var wake stamp.Time
	for _, t := range d.tracks() {
		if now.Elapsed < t.fetchAt {
			plan.wakeAtElapsed(t.fetchAt)
			continue
		}
		open, retryAt := d.pick(t, now.Wall)
		if open != nil {
			d.prepare(t, open, now, plan)
			return true
		}
		if d.gather(t, now, plan) {
			return true
		}
		stopped, waitsUntil := t.stopWaiting(now.Wall)
		if stopped {
			return true
		}
		wake = stamp.Earliest(wake, stamp.Earliest(retryAt, waitsUntil))
	}
	plan.Wake = wake
	return false
}

// dropBuffersIfStuck frees the payloads of a webhook that may now wait for hours.
func (d *Deliverer) dropBuffersIfStuck() {
	for _, t := range d.tracks() {
		if d.calling == 0 && !t.waitsForSave(&d.settings) && t.filling.first == 0 {
			t.buffer = buffer{}
		}
	}
}

// pick returns an open call to make now, or else when one is next due.
func (d *Deliverer) pick(t *track, now stamp.Time) (_ *schema.OpenCall, due stamp.Time) {
	s := &d.settings
	candidates := t.Open
	if !s.OrderedByKey {
		candidates = t.Open[:min(len(t.Open), s.Parallel)] // a split, or an edit, can leave more
	}
	filling := t.fillingCall()
	for i := range candidates {
		open := &candidates[i]
		switch {
		case open == filling || t.calls[open.Last()] != nil:
		case open.Due > now:
			due = stamp.Earliest(due, open.Due)
		case s.OrderedByKey && d.mustWait(t, i):
		case t.hasRoom(min(open.Size(), s.EventsPerCall()), s):
			return open, 0
		}
	}
	return nil, due
}

// mustWait reports whether a track's ith open call has a key of an earlier one, or of a call under way.
// That call's own events may have been given up meanwhile.
func (d *Deliverer) mustWait(t *track, i int) bool {
	for _, key := range t.Open[i].Keys {
		hasKey := func(earlier schema.OpenCall) bool { return slices.Contains(earlier.Keys, key) }
		if d.callingKeys[key] > 0 || t.openKeys[key] > 1 && slices.ContainsFunc(t.Open[:i], hasKey) {
			return true
		}
	}
	return false
}

// prepare starts an open call, or takes the next step that it needs first.
func (d *Deliverer) prepare(t *track, open *schema.OpenCall, now Time, plan *Plan) {
	events := open.Events()
	messages := make([]schema.Message, len(events))
	for i, number := range events {
		m, fetched := t.buffer.messages[number]
		if !fetched {
			plan.Request = t.fetchAgain(events[i:])
			return
		}
		if d.pass(t, &m) {
			t.leaveOut(open, number)
			return
		}
		messages[i] = m
	}
	switch {
	case len(messages) > 1 && (len(messages) > d.settings.EventsPerCall() || callSize(messages) > d.callBytes):
		t.splitInHalf(open, messages)
	case !d.health.loaded:
		plan.Request = ReadHealth{}
	default:
		d.start(&Call{Messages: messages, track: t, isReplay: t != d.main, keys: open.Keys, generation: d.hook.Generation}, now, plan)
	}
}

func callSize(messages []schema.Message) (bytes int64) {
	for i := range messages {
		bytes += messages[i].CallSize()
	}
	return bytes
}

func (d *Deliverer) start(call *Call, now Time, plan *Plan) {
	t := call.track
	for _, m := range call.Messages {
		t.buffer.drop(m.Number)
	}
	t.calls[call.last()] = call
	d.calling++
	for _, key := range call.keys {
		if d.callingKeys == nil {
			d.callingKeys = map[schema.KeyDigest]int{}
		}
		d.callingKeys[key]++
	}
	d.replays.goesFirst = t == d.main
	d.pace.called(d.settings.Rate, now.Wall)
	plan.Calls = append(plan.Calls, call)
	if next := t.toPrefetch(d.end, now); next != (Range{}) {
		plan.Prefetch = next
	}
}

// ended takes in that a call is no longer under way. It reports false if the call was cut off.
func (d *Deliverer) ended(call *Call) (counts bool) {
	d.calling--
	for _, key := range call.keys {
		d.callingKeys[key]--
		if d.callingKeys[key] == 0 {
			delete(d.callingKeys, key)
		}
	}
	if call.track.calls[call.last()] != call {
		return false
	}
	call.track.endCall(call)
	return true
}
