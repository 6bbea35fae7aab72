package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/hooks/signature"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

// giveUp has the webhook give up one event of each type.
func (n *node) giveUp(types ...string) <-chan request {
	requests := n.subscribe(spec{MaxAttempts: 1})
	for i, eventType := range types {
		Must(n.Publish(Context(n.t), event{Topic: "orders", Type: eventType}))(n.t)
		expect(n.t, requests, 500, int64(i+1))
	}
	n.cursorAt(int64(len(types)))
	return requests
}

func (n *node) replayed() webhook.Status {
	return n.until("the replays are done", func(s webhook.Status) bool { return s.Replays == 0 })
}

func TestRetryingTheGivenUpKeepsOnRecordWhatTheTypesNoLongerTake(t *testing.T) {
	_, n := single(t)
	requests := n.giveUp("a", "b", "a")
	n.edit(func(s *spec) { s.Types = []string{"a"} })
	require.EqualValues(t, 2, Must(n.crm.RetryGivenUp(Context(t)))(t))
	expect(t, requests, 200, 1, 3)
	n.replayed()
	require.Equal(t, []run{{2, 2, webhook.Exhausted}}, n.givenUp())
}

func TestAReplayTakesEventsOffTheRecord(t *testing.T) {
	_, n := single(t)
	requests := n.giveUp("a", "a", "a")
	require.NoError(t, n.crm.Replay(Context(t), 1, 3))
	require.Zero(t, Must(n.crm.RetryGivenUp(Context(t)))(t))
	expect(t, requests, 200, 1, 2, 3)
	status := n.replayed()
	require.Empty(t, n.givenUp())
	require.Empty(t, status.Failing)
	require.Empty(t, requests)
}

func TestAReplayOfWaitingEventsIsRefused(t *testing.T) {
	_, n := single(t)
	n.subscribe(spec{})
	n.publish(3)
	n.numbered(3)
	require.ErrorContains(t, n.crm.Replay(Context(t), 2, 3), "event 2 is still waiting")
	require.ErrorContains(t, n.crm.Replay(Context(t), 3, 0), "backwards")
}

func TestAResendPassesAReplayThatKeepsFailing(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{})
	for _, id := range []string{"stuck", "wanted"} {
		Must(n.Publish(Context(t), event{Topic: "orders", Type: "a", ID: id}))(t)
	}
	expect(t, requests, 200, 1, 2)
	n.cursorAt(2)
	require.NoError(t, n.crm.Resend(Context(t), "stuck"))
	expect(t, requests, 500, 1)
	require.NoError(t, n.crm.Resend(Context(t), "wanted"))
	expect(t, requests, 200, 2)
}

func TestBadKeysInLargeCallsCostNoOtherKeyItsEvents(t *testing.T) {
	t.Parallel()
	n := idle(t, Start(t).Store("a"), nil, webhook.Config{}).run()
	isBad := func(d receive.Delivery) bool { return d.Number%100 == 37 }
	var arrived sync.Map
	secret := signature.Generate()
	url := receiver(t, receive.Config{}, receive.Route{Secrets: []string{secret}, HandleMany: func(_ context.Context, all []receive.Delivery) error {
		if slices.ContainsFunc(all, isBad) {
			return errors.New("bad")
		}
		for _, d := range all {
			arrived.Store(d.Number, true)
		}
		return nil
	}})
	n.create(spec{URL: url, Secret: secret, OrderedByKey: true, CallEvents: 100, Parallel: 4, MaxAttempts: 3, Backoff: time.Millisecond, MaxBackoff: 5 * time.Millisecond})
	events := make([]event, 2000)
	for i := range events {
		events[i] = event{Topic: "orders", Type: "t", OrderingKey: fmt.Sprint(i), Payload: []byte("{}")}
	}
	Must(n.PublishMany(Context(t), events))(t)
	require.EqualValues(t, 20, n.cursorAt(2000).GivenUp)
	for number := int64(1); number <= 2000; number++ {
		_, has := arrived.Load(number)
		require.Equal(t, !isBad(receive.Delivery{Number: number}), has, number)
	}
}
