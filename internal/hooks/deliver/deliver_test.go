package deliver

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

func TestOneEventAtATimeAndSuccessesAreSavedTwiceASecond(t *testing.T) {
	w := newWorld(t, schema.Settings{})
	w.publishMany(3)
	for n := int64(1); n <= 3; n++ {
		require.Equal(t, []int64{n}, w.inFlight())
		w.answer(n, status(200))
	}
	require.Zero(t, w.cursor.Floor())
	require.Equal(t, saveEvery, w.sleep())
	require.EqualValues(t, 3, w.cursor.Floor())
	require.Equal(t, Plan{}, w.plan, "an idle webhook sets no timer")
}

// Two successes and the call under way fill a window of three.
func TestAFullWindowIsSavedAtOnce(t *testing.T) {
	w := newWorld(t, schema.Settings{Window: 3})
	w.publishMany(10)
	for n := int64(1); n <= 5; n++ {
		w.answer(n, status(200))
	}
	require.EqualValues(t, 4, w.cursor.Floor())
	w.elect()
	require.Equal(t, []int64{5}, w.inFlight())
}

func TestBackOffDoublesToItsLimitAndHoldsAcrossHandovers(t *testing.T) {
	w := newWorld(t, schema.Settings{Backoff: time.Second, MaxBackoff: 5 * time.Second})
	w.publishMany(2)
	for i, seconds := range []int{1, 2, 4, 5, 5} {
		require.Equal(t, i+1, w.answer(1, status(500)).Failures)
		w.elect()
		require.Empty(t, w.inFlight())
		require.Equal(t, time.Duration(seconds)*time.Second, w.sleep())
	}
	w.answer(1, busy(time.Minute))
	require.Equal(t, time.Minute, w.sleep())
	require.NotContains(t, w.called, int64(2))
}

func busy(wait time.Duration) Verdict {
	return Verdict{Attempt: schema.Attempt{Code: 429}, RetryAfter: wait}
}

func TestRetryAfterPausesTheWholeWebhook(t *testing.T) {
	for name, s := range map[string]schema.Settings{
		"when the event is given up": {MaxAttempts: 1},
		"in parallel":                {Parallel: 4},
		"by key":                     {Parallel: 4, OrderedByKey: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, s)
			w.publishMany(1)
			w.answer(1, busy(2*time.Minute))
			w.publishMany(4)
			w.addReplay(1, 1)
			require.Empty(t, w.inFlight())
			w.elect()
			require.Equal(t, []int64{1}, w.called)
			require.Equal(t, 2*time.Minute, w.sleep())
			require.NotEmpty(t, w.inFlight())

			w.answerCall(0, busy(time.Hour))
			called := len(w.called)
			w.edit(func(*schema.Hook) {})
			w.elect()
			require.Greater(t, len(w.called), called, "an edit ends the pause")
		})
	}
}

func TestAShortRetryAfterDoesNotShortenTheBackOff(t *testing.T) {
	w := newWorld(t, schema.Settings{})
	w.publishMany(1)
	for range 8 {
		w.answer(1, status(503))
		w.sleep()
	}
	for _, want := range []time.Duration{256 * time.Second, 512 * time.Second} {
		w.answer(1, busy(time.Second))
		require.Equal(t, time.Second, w.sleep())
		require.Empty(t, w.inFlight())
		require.Equal(t, want-time.Second, w.sleep())
	}
}

func TestAnEditEndsABackOffAndExcusesTheCallUnderWay(t *testing.T) {
	w := newWorld(t, schema.Settings{Backoff: time.Hour, MaxAttempts: 2})
	w.publishMany(1)
	w.answer(1, status(500))
	w.edit(func(*schema.Hook) {})
	w.sync()
	w.edit(func(*schema.Hook) {})
	w.sync()
	require.Zero(t, w.answer(1, status(500)).Failures)
	require.Equal(t, 1, w.answer(1, status(500)).Failures)
}

func TestGivingUpByAttemptsAndByAge(t *testing.T) {
	for name, s := range map[string]schema.Settings{"attempts": {MaxAttempts: 3}, "age": {MaxAge: 3 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, s)
			w.publishMany(2)
			for range 2 {
				w.answer(1, status(500))
				w.sleep()
			}
			w.answer(1, status(503))
			require.Equal(t, []schema.Loss{{First: 1, Last: 1, Reason: schema.Exhausted, ID: "e1", Type: "a", Attempts: 3, Error: "status 503"}}, w.losses)
			require.EqualValues(t, 1, w.health.GivenUpInARow)
			require.Equal(t, []int64{2}, w.inFlight())
		})
	}
}

func TestAnAgeThatWasLongPastAtTheTermsStartWaitsForProbation(t *testing.T) {
	w := newWorld(t, schema.Settings{MaxAge: time.Hour})
	w.publishMany(1)
	w.answer(1, status(500))
	w.now.Wall = w.now.Wall.Add(24 * time.Hour)
	w.elect()
	w.answer(1, status(500))
	require.Empty(t, w.losses)
	w.advance(stamp.Probation)
	w.answer(1, status(500))
	require.Len(t, w.losses, 1)
}

func TestDisabling(t *testing.T) {
	w := newWorld(t, schema.Settings{})
	w.publishMany(2)
	w.answer(1, status(410))
	require.Equal(t, "the receiver answered 410 Gone", w.hook.Disabled)
	w.advance(time.Hour)
	require.Empty(t, w.inFlight())

	w = newWorld(t, schema.Settings{DisableAfter: 3 * time.Second})
	w.publishMany(2)
	w.answer(1, status(500))
	w.sleep()
	w.answer(1, status(200)) // which breaks the run
	for range 2 {
		w.answer(2, status(500))
		require.Empty(t, w.hook.Disabled)
		w.sleep()
	}
	w.answer(2, status(500))
	require.Equal(t, "every call has failed for 3s; the last: status 500", w.hook.Disabled)
}

func TestInParallelAFailureHoldsOnlyItsOwnSlot(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 2})
	w.publishMany(4)
	w.answer(1, status(500))
	w.answer(2, status(200))
	require.Equal(t, []int64{3}, w.inFlight())
	w.answer(3, status(500))
	require.Empty(t, w.inFlight())
	require.Zero(t, w.cursor.Floor())
}

func TestRateSpacesCalls(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 8, Rate: 10})
	w.publishMany(3)
	require.Equal(t, []int64{1}, w.inFlight())
	require.Equal(t, 100*time.Millisecond, w.sleep())
	require.Equal(t, []int64{1, 2}, w.inFlight())
}

func TestFilteredEventsArePassedAndTrimmedOnesAreLost(t *testing.T) {
	w := newWorld(t, schema.Settings{Types: schema.Patterns{"a"}})
	w.trimmed = 2
	w.publish("a", "a", "b", "a")
	require.Equal(t, []int64{4}, w.called)
	require.Equal(t, []schema.Loss{{First: 1, Last: 2, Reason: schema.Expired}}, w.losses)
}

func TestASkipEndsTheBackOffButAnOverflowDoesNot(t *testing.T) {
	for reason, calledAtOnce := range map[schema.Reason]bool{schema.Skipped: true, schema.Overflowed: false} {
		w := newWorld(t, schema.Settings{Backoff: time.Minute})
		w.publishMany(2)
		w.answer(1, status(500))
		w.raise(1, reason)
		w.sync()
		require.Equal(t, calledAtOnce, len(w.inFlight()) == 1, reason)
	}
}

func TestASeekCutsOffCallsWhoseVerdictsThenCountForNothing(t *testing.T) {
	w := newWorld(t, schema.Settings{MaxAttempts: 1})
	w.publishMany(3)
	first := w.calls[0]
	w.seek(3)
	w.sync()
	require.Equal(t, []*Call{first}, w.plan.CutOff)
	require.Equal(t, Effect{}, w.answer(1, status(410)))
	require.Empty(t, w.hook.Disabled)
	require.Equal(t, []int64{3}, w.inFlight())
}

func TestAReplayTakesTurnsWithTheCursorAndCanBeDropped(t *testing.T) {
	w := newWorld(t, schema.Settings{})
	w.publishMany(7)
	for n := int64(1); n <= 3; n++ {
		w.answer(n, status(200))
	}
	w.addReplay(1, 3)
	for range 3 {
		w.answerCall(0, status(200))
	}
	require.Equal(t, []int64{1, 2, 3, 4, 1, 5, 2}, w.called)

	w.replays = nil // the leader learns of this from the refusal of its save
	w.answer(2, status(500))
	require.Equal(t, []int64{6}, w.inFlight())
	require.EqualValues(t, 5, w.cursor.Floor())
}

func TestABlockedLeaderUsesNoAttemptAndMakesWay(t *testing.T) {
	blocked := Verdict{Attempt: schema.Attempt{Excerpt: "not allowed"}, Blocked: true}
	w := newWorld(t, schema.Settings{MaxAttempts: 1})
	w.publishMany(1)
	require.True(t, w.answer(1, blocked).NewlyBlocked)
	require.Equal(t, []string{"here"}, w.cursor.Unable.Of(1))
	require.Equal(t, schema.Blocked{Token: 7, Generation: 1, Reason: "not allowed"}, w.health.Blocked)
	require.Equal(t, 50*time.Millisecond, w.sleep())
	require.False(t, w.answer(1, blocked).NewlyBlocked)
	require.Empty(t, w.losses)

	w.someoneWaits = true
	w.sleep()
	require.True(t, w.madeWay)

	w.someoneWaits = false
	w.run()
	w.answer(1, status(200))
	w.sleep()
	require.Zero(t, w.cursor.Unable)
	require.Zero(t, w.health.Blocked)
}

func TestADrainWaitsForCallsAndSaves(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 2, MaxAttempts: 1})
	w.publishMany(3)
	w.leader.Drain()
	w.answer(1, status(200))
	require.False(t, w.plan.Done)
	w.answer(2, Verdict{Aborted: true})
	require.True(t, w.plan.Done)
	require.Equal(t, []int64{1, 2}, w.called)
	require.EqualValues(t, 1, w.cursor.Floor())
	require.Empty(t, w.losses)
}

// The world checks order, parallelism, the window, back-off and the limit on attempts at each
// call, and at each save that nothing is passed without a record.
func TestAnyHistoryKeepsTheGuaranteesAndEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, schema.Settings{
			Types:        schema.Patterns{"a"},
			Parallel:     rapid.IntRange(1, 4).Draw(t, "parallel"),
			Window:       rapid.IntRange(1, 9).Draw(t, "window"),
			OrderedByKey: rapid.Bool().Draw(t, "keyed"),
			CallEvents:   rapid.SampledFrom([]int{1, 1, 3, 5}).Draw(t, "events"),
			CallBytes:    rapid.SampledFrom([]int64{0, 500}).Draw(t, "bytes"),
			CallWait:     rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "wait"),
			MaxAttempts:  rapid.IntRange(0, 3).Draw(t, "attempts"),
			Rate:         rapid.SampledFrom([]float64{0, 0, 2}).Draw(t, "rate"),
		})
		w.publishMany(8)
		someEvent := func(t *rapid.T) int64 { return rapid.Int64Range(1, int64(len(w.types))).Draw(t, "event") }
		answer := func(t *rapid.T) {
			if len(w.calls) == 0 {
				w.advance(2 * time.Second)
				return
			}
			verdict := rapid.SampledFrom([]Verdict{status(200), status(200), status(200), status(500), status(500), status(410), status(413), busy(time.Second), {Blocked: true, Attempt: schema.Attempt{Excerpt: "no"}}})
			w.answerCall(rapid.IntRange(0, len(w.calls)-1).Draw(t, "call"), verdict.Draw(t, "verdict"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"answer": answer,
			"answer several": func(t *rapid.T) {
				for range 8 {
					answer(t)
				}
			},
			"publish": func(t *rapid.T) {
				w.publish(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "b"}), 1, 9).Draw(t, "types")...)
			},
			"publish keys": func(t *rapid.T) { w.publishKeys(rapid.StringMatching("[xxyz ]{1,12}").Draw(t, "keys")) },
			"toggle order": func(*rapid.T) { w.edit(func(h *schema.Hook) { h.OrderedByKey = !h.OrderedByKey }) },
			"wait":         func(t *rapid.T) { w.advance(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond) },
			"crash":        func(*rapid.T) { w.elect() },
			"sync":         func(*rapid.T) { w.sync() },
			"resume":       func(*rapid.T) { w.edit(func(h *schema.Hook) { h.Disabled = "" }) },
			"skip":         func(*rapid.T) { w.raise(min(w.cursor.Floor()+1, int64(len(w.types))), schema.Skipped) },
			"seek":         func(t *rapid.T) { w.seek(max(someEvent(t), w.trimmed+1)) },
			"trim": func(t *rapid.T) {
				w.trimmed = max(w.trimmed, someEvent(t)/2)
				w.raise(w.trimmed, schema.Expired)
			},
			"replay": func(t *rapid.T) {
				first := someEvent(t)
				w.addReplay(first, min(first+3, int64(len(w.types))))
			},
			"cancel replays": func(*rapid.T) { w.replays = nil },
		})

		// Once the receiver is well, everything gets through without another nudge.
		w.edit(func(h *schema.Hook) { h.Disabled = "" })
		w.sync()
		w.deliverAll()
		require.EqualValues(t, len(w.types), w.cursor.Floor())
		require.Empty(t, w.replays)
	})
}

// A stored cursor that is accepted must lead to the end of its topic.
func FuzzCursor(f *testing.F) {
	for _, seed := range []string{
		`{"next":3}`, `{"next":5,"open":[{"number":2,"failures":1},{"number":4}]}`, `{"next":2,"open":[{"number":7},{"number":7}]}`,
		`{"next":2,"open":[{"number":0}]}`, `{"next":9,"open":[{"number":5},{"number":-3}]}`, `{}`,
		`{"next":9,"open":[{"number":2,"with":[4,1],"keys":["k"]}],"held":{"k":[6,2],"":[3]}}`, `{"next":9,"held":{"k":[]}}`,
		`{"next":9,"open":[{"number":2,"keys":["k","k",""]}],"held":{"k":[3],"":[4]}}`, `{"next":9,"held":{"a":[3],"b":[3]}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c := schema.DecodeCursor(kv.Entry{Value: data, Created: 1})
		if c.Err != nil || c.Next > 20 {
			return
		}
		for _, keyed := range []bool{false, true} {
			w := newWorld(t, schema.Settings{OrderedByKey: keyed, Parallel: 64, CallEvents: 20})
			w.wasKeyed = true
			w.cursor = c
			w.cursor.NotBefore, w.cursor.Generation = 0, 0
			w.types = slices.Repeat([]string{"a"}, 20)
			for n := int64(1); n <= 20; n++ {
				if c.Finished(n) {
					w.delivered[n] = 1
				}
			}
			w.cursor.Revision = 2
			w.elect()
			w.deliverAll()
			require.EqualValues(t, 20, w.cursor.Floor())
		}
	})
}
