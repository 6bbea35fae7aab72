package deliver

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/hooks/schema"
)

func TestAFailingKeyHoldsBackOnlyItselfAcrossHandovers(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 2, OrderedByKey: true, Window: 4, Backoff: time.Minute})
	w.publishKeys("xxy")
	require.Equal(t, []int64{1, 3}, w.inFlight())
	w.answer(1, status(500))
	w.answer(3, status(500)) // as many keys fail as there are slots
	w.advance(saveEvery)
	w.publishKeys(strings.Repeat("xz ", 20))
	for range 2 {
		w.elect()
		for len(w.calls) > 0 {
			w.answerCall(0, status(200))
		}
	}
	require.Len(t, w.delivered, 40)
	w.advance(saveEvery)
	require.Equal(t, 21, w.cursor.HeldCount())
	require.Zero(t, w.cursor.Floor())

	w.called = nil
	w.elect()
	w.deliverAll()
	require.Equal(t, []int64{1, 3, 2, 4, 7}, w.called[:5])
	require.Len(t, w.called, 23, "what was delivered beyond the failing keys is not repeated")
	require.EqualValues(t, 63, w.cursor.Floor())
}

func TestAtTheBoundOnHeldEventsNothingNewIsTakenUpOrGivenUp(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 2, OrderedByKey: true, Backoff: time.Minute})
	w.publishKeys(strings.Repeat("x", schema.MaxUnfinished-1) + "y")
	w.answer(1, status(500))
	w.answer(schema.MaxUnfinished, status(200))
	w.publishKeys("xy")
	require.Empty(t, w.inFlight())
	require.Empty(t, w.leader.main.buffer.messages, "a webhook that is stuck holds no payloads")

	w.advance(time.Minute)
	w.answer(1, status(200))
	require.Equal(t, []int64{2, schema.MaxUnfinished + 2}, w.inFlight())
	require.Empty(t, w.losses)

	w.raise(9000, schema.Overflowed)
	require.Len(t, w.losses, 1, "one record has them all")
}

func TestAtTheBoundOnFailingKeysNothingNewIsTakenUp(t *testing.T) {
	w := newWorld(t, schema.Settings{OrderedByKey: true, Backoff: time.Minute})
	w.publishMany(schema.MaxFailing + 2)
	for len(w.calls) > 0 {
		w.answerCall(0, status(500))
	}
	require.Len(t, w.called, schema.MaxFailing+1)
}

func TestAKeyStaysBusyWhileTheCallOfAnEventThatWasGivenUpGoesOn(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 2, OrderedByKey: true})
	w.publishKeys("xx")
	w.raise(1, schema.Overflowed)
	w.sync()
	require.Equal(t, []int64{1}, w.inFlight())
	w.answer(1, status(200))
	require.Equal(t, []int64{2}, w.inFlight())
}

func TestTurningOrderByKeyOnRespectsTheEventThatFails(t *testing.T) {
	w := newWorld(t, schema.Settings{})
	w.publishKeys("xxy")
	w.answer(1, status(500))
	w.edit(func(h *schema.Hook) { h.OrderedByKey, h.Parallel = true, 4 })
	w.elect()
	require.Equal(t, []int64{1, 3}, w.inFlight())
}

func TestAFailingKeyThatOverflowsDoesNotPauseTheOthers(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 2, OrderedByKey: true, Backoff: time.Minute})
	w.publishKeys("x")
	w.answer(1, status(500))
	w.advance(saveEvery)
	w.raise(1, schema.Overflowed)
	w.publishKeys("y")
	require.Equal(t, []int64{2}, w.inFlight())
}

func TestAnOutageCostsFewSavesAndFewCalls(t *testing.T) {
	w := newWorld(t, schema.Settings{Parallel: 4, OrderedByKey: true, CallEvents: 20, Window: 1000})
	w.publishMany(600)
	calls := 0
	for w.now.Elapsed < 10*time.Second {
		if len(w.calls) == 0 {
			w.sleep()
			continue
		}
		w.answerCall(0, status(503))
		calls++
	}
	require.Less(t, calls, 250)
	require.Less(t, w.saves, 10)
}

func TestByKeyAFailureIsSavedBeforeItsRetry(t *testing.T) {
	w := newWorld(t, schema.Settings{OrderedByKey: true, Backoff: time.Millisecond})
	w.publishKeys("x")
	w.answer(1, status(500))
	w.advance(time.Millisecond)
	require.Equal(t, []int64{1}, w.inFlight())
	require.Equal(t, 1, w.cursor.Open[0].Failures)
}
