package deliver

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/kv"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

var epoch = stamp.Of(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))

// A world is a webhook without etcd or HTTP. Others change what is stored, its leader sees that
// late, and the leader can be replaced at any moment. Each call and save is checked as it is made.
type world struct {
	t   require.TestingT
	now Time

	// What is stored.
	hook    schema.Hook
	cursor  schema.StoredCursor
	health  schema.StoredHealth
	replays []schema.StoredReplay
	losses  []schema.Loss
	types   []string // of each event, from number 1
	keys    map[int64]string
	times   []stamp.Time
	trimmed int64
	saves   int

	leader       *Deliverer
	plan         Plan
	calls        []*Call // in flight
	unsaved      map[int64]bool
	someoneWaits bool
	madeWay      bool
	wasKeyed     bool

	// What the receiver has seen.
	called    []int64
	wasCalled map[int64]bool
	delivered map[int64]int
	newest    int64 // of the events that were called for the cursor, since the last seek
}

func newWorld(t require.TestingT, s schema.Settings) *world {
	w := &world{t: t, now: Time{Wall: epoch, Elapsed: 1}, delivered: map[int64]int{}, keys: map[int64]string{}, wasCalled: map[int64]bool{}}
	w.hook = schema.Hook{Record: schema.Record{Settings: s, Generation: 1}}
	w.cursor = schema.StoredCursor{Cursor: schema.Cursor{Progress: schema.Progress{Next: 1}}, Revision: 1}
	w.elect()
	return w
}

// elect replaces the leader. The answers to the old one's calls are lost.
func (w *world) elect() {
	w.leader = New(Config{Token: 7, Reach: "here", Began: w.now.Wall, Backoff: backoff.Ceiling})
	w.calls = nil
	w.unsaved = map[int64]bool{}
	w.leader.ReplaysChanged()
	w.sync()
}

// sync shows the leader what is stored, and lets it act.
func (w *world) sync() {
	w.show()
	w.run()
}

func (w *world) show() {
	if w.leader.hook.Generation != w.hook.Generation {
		w.leader.SetHook(w.hook)
		w.wasKeyed = w.wasKeyed || w.hook.OrderedByKey
	}
	if w.leader.cursor.Revision != w.cursor.Revision {
		w.leader.SetCursor(w.cursor)
	}
	for len(w.times) < len(w.types) {
		w.times = append(w.times, w.now.Wall)
	}
	w.leader.SetEnd(int64(len(w.types)))
}

// run steps until the leader has nothing more to ask for.
func (w *world) run() {
	for range 100_000 {
		w.plan = w.leader.Step(w.now)
		for _, call := range w.plan.Calls {
			w.start(call)
		}
		switch r := w.plan.Request.(type) {
		case nil:
			return
		case *Save:
			w.save(&r.Save)
		case Fetch:
			w.leader.Fetched(r, w.fetch(r.Range), w.now)
		case ReadHealth:
			health := w.health
			health.Attempts = slices.Clone(health.Attempts)
			w.leader.SetHealth(health, schema.LogTail{})
		case ReadReplay:
			w.leader.SetReplays(slices.DeleteFunc(slices.Clone(w.replays), func(s schema.StoredReplay) bool { return r.Key != "" && r.Key != s.Key }), w.now)
		case CheckWaiting:
			if w.someoneWaits {
				w.madeWay = true
				return
			}
			w.leader.NobodyWaits()
		}
	}
	require.Fail(w.t, "the leader never comes to rest")
}

func (w *world) fetch(r Range) schema.Fetched {
	fetched := schema.Fetched{Trimmed: w.trimmed}
	for n := r.From; n <= min(r.To, r.From+schema.FetchEvents-1); n++ {
		event := schema.Event{Number: n, Metadata: schema.Metadata{ID: fmt.Sprint("e", n), Type: w.types[n-1], OrderingKey: w.keys[n]}}
		if w.hook.CallWait > 0 { // which counts from the event's time
			segment := schema.Segment{First: n, Time: w.times[n-1], Events: []schema.Metadata{event.Metadata}}
			event, _ = schema.DecodeEvent(kv.Entry{Value: kv.Encode("", segment, nil).Value, Created: 1}, n)
		}
		fetched.Messages = append(fetched.Messages, schema.Message{Event: event, Gone: n <= w.trimmed, Filtered: w.filtered(n)})
	}
	return fetched
}

func (w *world) filtered(n int64) bool { return !w.hook.Types.Matches(w.types[n-1]) }

func (w *world) replay(key string) *schema.StoredReplay {
	for i, r := range w.replays {
		if key == "" || key == r.Key {
			return &w.replays[i]
		}
	}
	return nil
}

func numbers(call *Call) (all []int64) {
	for _, m := range call.Messages {
		all = append(all, m.Number)
	}
	return all
}

func (w *world) start(call *Call) {
	settings := w.leader.settings
	w.calls = append(w.calls, call)
	require.LessOrEqual(w.t, len(w.calls), settings.Parallel, "too many calls at once")
	require.LessOrEqual(w.t, len(call.Messages), settings.CallEvents, "too many events in a call")
	require.True(w.t, len(call.Messages) == 1 || callSize(call.Messages) <= settings.CallBytes, "too many bytes in a call")
	require.True(w.t, slices.IsSorted(numbers(call)))
	if w.cursor.Generation == w.leader.hook.Generation {
		require.LessOrEqual(w.t, w.cursor.NotBefore, w.now.Wall, "a call is made during the pause that the receiver asked for")
	}
	for _, n := range numbers(call) {
		require.False(w.t, w.filtered(n), "event %d is not wanted", n)
		// A leader that has yet to see a skip or a seek is not held to it.
		if call.track == w.leader.main && w.leader.cursor.Revision == w.cursor.Revision {
			w.checkLimits(n)
			w.checkOrder(n, call)
		}
		w.called = append(w.called, n)
		if call.track == w.leader.main {
			w.wasCalled[n] = true
			w.newest = max(w.newest, n)
		}
	}
}

func (w *world) checkLimits(n int64) {
	settings := w.leader.settings
	if open := w.cursor.Find(n); open != nil && open.Failures > 0 && w.cursor.Generation == w.leader.hook.Generation {
		require.LessOrEqual(w.t, open.Due, w.now.Wall, "event %d is called during its back-off", n)
		// A call with several keys is never given up, so that each key gets an attempt by itself.
		if settings.MaxAttempts > 0 && !w.wasKeyed {
			require.Less(w.t, open.Failures, settings.MaxAttempts, "event %d has no attempt left", n)
		}
	}
	if n >= w.cursor.Next && !w.unsaved[n] {
		w.unsaved[n] = true
		require.LessOrEqual(w.t, len(w.unsaved), settings.Window, "a crash would repeat more than a window")
	}
}

func (w *world) checkOrder(n int64, call *Call) {
	settings := w.leader.settings
	if w.wasCalled[n] {
		return
	}
	overtaken := 0
	for earlier := w.cursor.Floor() + 1; earlier < n; earlier++ {
		if w.finished(earlier) || slices.Contains(numbers(call), earlier) {
			continue
		}
		overtaken++
		if settings.OrderedByKey && w.keys[n] != "" {
			require.NotEqual(w.t, w.keys[n], w.keys[earlier], "event %d overtakes %d, of the same key", n, earlier)
		}
		if !w.wasKeyed && settings.CallEvents == 1 {
			require.True(w.t, w.wasCalled[earlier], "event %d is called before %d", n, earlier)
		}
	}
	if !w.wasKeyed {
		require.LessOrEqual(w.t, overtaken, (settings.Parallel-1)*settings.CallEvents, "event %d overtakes too many", n)
	}
}

func (w *world) finished(n int64) bool { return w.delivered[n] > 0 || w.filtered(n) || w.lost(n) }

func (w *world) lost(n int64) bool {
	return slices.ContainsFunc(w.losses, func(l schema.Loss) bool { return l.Has(n) })
}

func (w *world) save(s *schema.Save) {
	replayGone := s.Replay != nil && w.replay(s.Replay.Key) == nil
	edited := s.Disable != "" && s.Hook.Generation != w.hook.Generation
	if s.Cursor.Revision != w.cursor.Revision || replayGone || edited {
		w.leader.SaveRefused()
		w.show()
		return
	}
	w.saves++
	w.losses = append(w.losses, s.Losses...)
	if s.Health != nil {
		w.health = *s.Health
		w.health.Attempts = slices.Clone(w.health.Attempts)
	}
	if s.Replay != nil {
		stored := w.replay(s.Replay.Key)
		*stored = *s.Replay
		stored.Progress = stored.Clone()
		w.replays = slices.DeleteFunc(w.replays, func(r schema.StoredReplay) bool { return r.Done() })
	}
	if s.Disable != "" {
		w.hook.Disabled = s.Disable
		w.hook.Generation++
	}
	w.putCursor(s.Cursor)
	w.leader.Saved(w.now)
	w.leader.SetCursor(w.cursor)
}

func (w *world) putCursor(c schema.StoredCursor) {
	c.Progress = c.Clone()
	c.Revision++
	w.cursor = c
	clear(w.unsaved)
	require.NoError(w.t, schema.DecodeCursor(kv.Entry{Value: kv.Encode("", c.Cursor, nil).Value, Created: 1}).Err)
	unfinished := c.Unfinished()
	require.LessOrEqual(w.t, len(unfinished), schema.MaxUnfinished)
	for n := int64(1); n < c.Next; n++ {
		if !unfinished.Has(n) && !w.finished(n) {
			require.Fail(w.t, "an event was passed without a record", "event %d", n)
		}
	}
}

func (w *world) publish(types ...string) {
	w.types = append(w.types, types...)
	w.sync()
}

// publishKeys publishes an event for each letter, which is its ordering key. A space is none.
func (w *world) publishKeys(keys string) {
	for _, key := range keys {
		w.types = append(w.types, "a")
		w.keys[int64(len(w.types))] = strings.TrimSpace(string(key))
	}
	w.sync()
}

func (w *world) callsInFlight() (calls [][]int64) {
	for _, call := range w.calls {
		calls = append(calls, numbers(call))
	}
	return calls
}

func (w *world) publishMany(n int) { w.publish(slices.Repeat([]string{"a"}, n)...) }

func (w *world) answerCall(i int, v Verdict) Effect {
	call := w.calls[i]
	w.calls = slices.Delete(w.calls, i, i+1)
	v.Number = call.Messages[0].Number
	v.Time = w.now.Wall
	for _, n := range numbers(call) {
		if v.Succeeded() {
			w.delivered[n]++
		}
	}
	effect := w.leader.Answered(call, v, w.now)
	w.run()
	return effect
}

// answer answers the call for an event.
func (w *world) answer(number int64, v Verdict) Effect {
	i := slices.IndexFunc(w.calls, func(c *Call) bool { return c.Messages[0].Number == number })
	require.GreaterOrEqual(w.t, i, 0, "event %d is not being called", number)
	return w.answerCall(i, v)
}

func status(code int) Verdict { return Verdict{Attempt: schema.Attempt{Code: code}} }

func (w *world) inFlight() (numbers []int64) {
	for _, call := range w.calls {
		numbers = append(numbers, call.Messages[0].Number)
	}
	return numbers
}

func (w *world) advance(d time.Duration) {
	w.now = Time{Wall: w.now.Wall.Add(d), Elapsed: w.now.Elapsed + d}
	w.run()
}

// sleep advances to the time at which the leader asked to be woken, and returns how long that was.
func (w *world) sleep() time.Duration {
	wait := w.plan.Wake.Sub(w.now.Wall)
	if w.plan.Wake == 0 || w.plan.WakeElapsed != 0 && w.plan.WakeElapsed-w.now.Elapsed < wait {
		wait = w.plan.WakeElapsed - w.now.Elapsed
	}
	require.Positive(w.t, wait, "the leader has not asked to be woken")
	w.advance(wait)
	return wait
}

// The leader does not see what follows before the next sync, or a save that is refused.

func (w *world) edit(change func(*schema.Hook)) {
	change(&w.hook)
	w.hook.Generation++
}

func (w *world) raise(floor int64, reason schema.Reason) {
	c := w.cursor
	w.losses = append(w.losses, c.RaiseFloor(floor, reason)...)
	if reason == schema.Skipped {
		c.Skipped = floor
	}
	w.putCursor(c)
}

func (w *world) seek(next int64) {
	w.raise(next-1, schema.Skipped)
	c := w.cursor
	c.Epoch++
	c.Skipped, c.Next, c.Open, c.Held = 0, next, nil, nil
	w.putCursor(c)
}

func (w *world) addReplay(first, last int64) {
	replay := schema.Replay{Progress: schema.Progress{Next: first}, Last: last}
	w.replays = append(w.replays, schema.StoredReplay{Replay: replay, Key: fmt.Sprint(w.now.Elapsed, len(w.called), len(w.replays), first, last)})
	w.advance(1)
	w.leader.ReplaysChanged()
}

// deliverAll accepts every call, until the leader has nothing left to do.
func (w *world) deliverAll() {
	for len(w.calls) > 0 || w.plan.Wake != 0 || w.plan.WakeElapsed != 0 {
		if len(w.calls) > 0 {
			w.answerCall(0, status(200))
		} else {
			w.sleep()
		}
	}
}
