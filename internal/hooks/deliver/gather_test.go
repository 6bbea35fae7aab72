package deliver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/hooks/schema"
)

func TestACallGoesWhenItIsFullOrHasWaited(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 3, CallWait: time.Minute, Types: schema.Patterns{"a"}})
	w.publish("a", "b", "a")
	require.Empty(t, w.inFlight())
	w.publish("a", "a")
	require.Equal(t, [][]int64{{1, 3, 4}}, w.callsInFlight())
	w.answer(1, status(200))
	w.advance(time.Minute - time.Second)
	w.elect()
	require.Equal(t, time.Second, w.sleep())
	require.Equal(t, [][]int64{{5}}, w.callsInFlight())
}

func TestACallKeepsToItsSize(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 100, CallBytes: 350, Parallel: 3})
	w.publishMany(5)
	require.Equal(t, [][]int64{{1, 2}, {3, 4}, {5}}, w.callsInFlight())
}

func TestARetryHasTheSameEventsAndTheyAreGivenUpTogether(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 5, MaxAttempts: 2, Types: schema.Patterns{"a"}})
	w.publish("a", "b", "a")
	w.answer(1, status(500))
	w.publishMany(1)
	w.elect()
	w.sleep()
	require.Equal(t, [][]int64{{1, 3}}, w.callsInFlight())
	w.answer(1, status(500))
	require.Equal(t, []schema.Loss{{First: 1, Last: 3, Only: schema.Numbers{1, 3}, Reason: schema.Exhausted, Attempts: 2, Error: "status 500"}}, w.losses)
	require.Equal(t, [][]int64{{4}}, w.callsInFlight())
}

func TestA413SplitsACallInOrderAndUsesNoAttempt(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 4, MaxAttempts: 1})
	w.publishMany(8)
	var calls [][]int64
	for _, code := range []int{413, 200, 413, 413, 200} {
		calls = append(calls, w.callsInFlight()...)
		w.answerCall(0, status(code))
	}
	require.Equal(t, [][]int64{{1, 2, 3, 4}, {1, 2}, {3, 4}, {3}, {4}}, calls)
	require.Equal(t, []schema.Loss{{First: 3, Last: 3, Reason: schema.Exhausted, ID: "e3", Type: "a", Attempts: 1, Error: "status 413"}}, w.losses)
	require.Equal(t, [][]int64{{5}}, w.callsInFlight(), "later calls are no larger than what was refused")
}

// The world checks the window at each call.
func TestEventsThatGotA413StillCountForTheWindow(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 2, OrderedByKey: true, Parallel: 4, Window: 4})
	w.publishKeys("w")
	w.answer(1, status(200))
	w.sleep() // until the save, after which no other is due for a while
	w.publishKeys("xxyyzz")
	require.Equal(t, [][]int64{{2, 3}, {4, 5}}, w.callsInFlight())
	w.answer(2, status(413))
	w.answer(4, status(413))
	w.deliverAll()
	require.Len(t, w.delivered, 7)
}

func TestACallThatFailsIsSplitUntilTheFailingKeyIsAlone(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 8, OrderedByKey: true})
	w.publishKeys("wxyzwxyz")
	for len(w.delivered) < 6 {
		switch {
		case len(w.calls) == 0:
			w.sleep()
		case w.calls[0].Messages[0].OrderingKey == "w":
			w.answerCall(0, status(500))
		default:
			w.answerCall(0, status(200))
		}
	}
	w.advance(saveEvery)
	require.Equal(t, schema.Numbers{1, 5}, w.cursor.Unfinished())
}

func TestASkipTakesOneEventOutOfItsCall(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 3, Backoff: time.Hour})
	w.publishMany(3)
	w.answer(1, status(500))
	w.raise(1, schema.Skipped)
	w.sync()
	require.Equal(t, [][]int64{{2, 3}}, w.callsInFlight())
}

func TestTheNextLeaderGoesOnFillingACall(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 3, CallWait: time.Hour})
	w.publishMany(4)
	w.answer(1, status(200))
	w.advance(saveEvery)
	w.elect()
	w.publishMany(2)
	require.Equal(t, [][]int64{{4, 5, 6}}, w.callsInFlight())
}

func TestInOrderTheSecondHalfWaitsWhileTheFirstFails(t *testing.T) {
	w := newWorld(t, schema.Settings{CallEvents: 2})
	w.publishMany(2)
	w.answer(1, status(413))
	w.answer(1, status(500))
	require.Empty(t, w.inFlight())
}
