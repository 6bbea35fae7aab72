package webhook_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
)

func TestAWebhookThatGivesUpEventsIsFailingUntilTheyAreRetriedOrAnHourHasPassed(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{MaxAttempts: 1})
	began := n.clock.Now()
	n.publish(2)
	expect(t, requests, 500, 1, 2)
	require.Equal(t, "its calls fail: status 500", n.cursorAt(2).Failing)

	for range 3 {
		require.EqualValues(t, 2, Must(n.crm.RetryGivenUp(Context(t)))(t))
		expect(t, requests, 500, 1, 2)
		n.until("the retry is over", func(s webhook.Status) bool { return s.Replays == 0 })
	}

	n.clock.Advance(time.Minute)
	n.publish(1)
	expect(t, requests, 200, 3)
	s := n.cursorAt(3)
	require.Equal(t, "it has given up event 2: status 500", s.Failing, "a success does not hide it")
	require.WithinDuration(t, began, s.FailingSince, time.Millisecond)

	Must(n.crm.RetryGivenUp(Context(t)))(t)
	expect(t, requests, 200, 1, 2)
	s = n.until("both are recovered", func(s webhook.Status) bool { return s.Recovered == 2 })
	require.Empty(t, s.Failing)
	require.Zero(t, s.FailingSince)
	require.EqualValues(t, 2, s.GivenUp, "each counts once")

	n.publish(2)
	expect(t, requests, 500, 4)
	expect(t, requests, 200, 5)
	require.NotEmpty(t, n.cursorAt(5).Failing)
	n.clock.Advance(time.Hour)
	require.Empty(t, n.status().Failing)
}

func TestAWebhookThatOverflowsIsFailingThoughNoCallFails(t *testing.T) {
	_, n := single(t)
	n.subscribe(spec{MaxBacklog: 2})
	n.publish(5)
	require.Contains(t, n.cursorAt(3).Failing, "beyond MaxBacklog")
}

func TestOneFailingEventAmongSuccessesIsFailingAndASkipIsNot(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Parallel: 2})
	n.publish(1)
	expect(t, requests, 503, 1)
	n.backingOff()
	n.publish(1)
	expect(t, requests, 200, 2)
	s := n.until("the success is saved", func(s webhook.Status) bool { return !s.LastSuccess.IsZero() })
	require.Equal(t, "event 1 fails while others get through: status 503", s.Failing)
	require.NoError(t, n.crm.Skip(Context(t), 1))
	require.Empty(t, n.status().Failing)
}

func TestAWebhookIsFailingWhileAnyLossIsLeftOrAResentEventFails(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{MaxAttempts: 1})
	n.publishIDs("t", "e1", "e2")
	expect(t, requests, 500, 1, 2)
	n.cursorAt(2)
	require.NoError(t, n.crm.Resend(Context(t), "e2"))
	expect(t, requests, 200, 2)
	require.Equal(t, "it has given up event 1: status 500", n.until("it is recovered", func(s webhook.Status) bool { return s.Recovered == 1 }).Failing)

	n.edit(func(s *spec) { s.MaxAttempts = 0 })
	n.until("the edit is in effect", func(s webhook.Status) bool { return s.Fresh })
	require.NoError(t, n.crm.Resend(Context(t), "e1"))
	expect(t, requests, 500, 1)
	n.publish(1)
	expect(t, requests, 200, 3)
	require.Equal(t, "event 1 is being sent again, and fails", n.cursorAt(3).Failing)
}
