package webhook_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
)

func (n *node) configure(c webhook.TopicConfig) {
	require.NoError(n.t, n.orders.Configure(Context(n.t), c))
}

func (n *node) startsAt(first int64) webhook.TopicInfo {
	n.t.Helper()
	return n.topicUntil(fmt.Sprint("the topic starts at ", first), func(i webhook.TopicInfo) bool { return i.First == first })
}

func TestEventsAreNumberedInCommitOrderNotByID(t *testing.T) {
	_, n := single(t)
	require.NoError(t, n.stop())
	var events []event
	for i := 350; i > 0; i-- {
		events = append(events, event{Topic: "orders", Type: "x", ID: fmt.Sprint(i), Payload: fmt.Append(nil, i)})
	}
	Must(n.PublishMany(Context(t), events))(t)
	require.EqualValues(t, 350, Must(n.orders.Get(Context(t)))(t).Pending)
	n.run().numbered(350)
	listed := all(t, n.orders.Events(Context(t), 0))
	require.Len(t, listed, 350)
	for i, e := range listed {
		require.Equal(t, events[i], e.Event)
		require.EqualValues(t, i+1, e.Number)
	}
	require.Len(t, all(t, n.orders.Events(Context(t), 340)), 10)
}

func TestEventIsPublishedWithItsCommitOrNotAtAll(t *testing.T) {
	_, n := single(t)
	requests, orders := n.subscribe(spec{}), store.NewCollection[int](n.st, "orders")
	for _, id := range []string{"first", "refused"} {
		_, _ = n.st.Commit(Context(t), orders.Create("o-1", 0), n.PublishWrite(event{Topic: "orders", Type: "x", ID: id}))
	}
	_, err := n.st.Commit(Context(t), orders.Create("o-2", 0), n.PublishWrite(event{Topic: "orders", Type: "x", ID: "first"}))
	require.ErrorIs(t, err, store.ErrExists)
	n.publish(1)
	require.Equal(t, "first", expect(t, requests, 200, 1).Header.Get("webhook-id"))
	require.Equal(t, "order.paid", expect(t, requests, 200, 2).Header.Get("Tenure-Event-Type"))
}

func TestABacklogOutlivesTheRetention(t *testing.T) {
	etcd, n := single(t)
	requests := n.subscribe(spec{})
	n.publish(1)
	expect(t, requests, 200, 1)
	n.cursorAt(1)
	require.NoError(t, n.crm.Pause(Context(t)))
	n.until("it is paused", func(s webhook.Status) bool { return s.Fresh })
	n.publish(3)
	n.numbered(4)
	n.clock.Advance(100 * time.Hour)
	n.startsAt(2)
	etcd.Put("/tenure/allowance", "1")
	n.publish(1)
	n.numbered(5)

	require.NoError(t, n.crm.Resume(Context(t)))
	expect(t, requests, 200, 2, 3, 4, 5)
	n.startsAt(6)
	require.Empty(t, n.givenUp())
}

func TestAGivenUpEventOutlivesTheRetention(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{DisableAfter: 1000 * time.Hour})
	n.publish(2)
	expect(t, requests, 200, 1)
	expect(t, requests, 500, 2)
	n.backingOff()
	n.clock.Advance(100 * time.Hour)
	expect(t, requests, 500, 2)
	n.cursorAt(2)
	n.startsAt(2)
	n.clock.Advance(100 * time.Hour)
	n.publish(1)
	expect(t, requests, 200, 3)

	// A retry that is cancelled leaves it as it was.
	require.EqualValues(t, 1, Must(n.crm.RetryGivenUp(Context(t)))(t))
	cancelled := Receive(t, requests)
	require.NoError(t, n.crm.CancelReplays(Context(t)))
	Receive(t, cancelled.Context().Done())
	n.publish(1)
	expect(t, requests, 200, 4)
	n.cursorAt(4)

	require.EqualValues(t, 1, Must(n.crm.RetryGivenUp(Context(t)))(t))
	expect(t, requests, 200, 2)
	n.startsAt(3)
}

func TestAtTheCapAWebhookThatWouldStopAnotherLosesOnRecord(t *testing.T) {
	etcd, n := single(t)
	n.configure(webhook.TopicConfig{MaxEvents: 20})
	n.subscribe(spec{AlertTopic: "alerts"})
	healthy := newSink(t)
	n.create(spec{Name: "healthy", URL: healthy.url})
	n.publish(19)
	Until(t, "the healthy one has all", func() bool { return Must(n.Webhook("healthy").Status(Context(t)))(t).Cursor == 19 })

	history := etcd.Record()
	n.publish(6)
	require.False(t, n.startsAt(9).Full)
	require.Equal(t, []run{{1, 8, webhook.Expired}}, n.givenUp())
	require.Less(t, history("/given-up/")[0].Kv.GetModRevision(), history("/orders/tail")[0].Kv.GetModRevision())
	require.Len(t, etcd.Keys("/events/alerts/payloads/"), 1)
	require.Zero(t, Must(n.crm.RetryGivenUp(Context(t)))(t))
	require.ErrorContains(t, n.crm.Seek(Context(t), webhook.Position{Number: 8}), "not retained")
}

func TestAtTheCapDeliveredEventsGoFirstAndThenTheTopicIsFull(t *testing.T) {
	for name, cap := range map[string]webhook.TopicConfig{"events": {MaxEvents: 20}, "bytes": {MaxBytes: 200}} {
		t.Run(name, func(t *testing.T) {
			_, n := single(t)
			n.configure(cap)
			requests := n.subscribe(spec{})
			n.publish(15)
			expect(t, requests, 200, 1, 2, 3, 4, 5)
			n.cursorAt(5)
			n.publish(10)
			n.topicUntil("it is full", func(i webhook.TopicInfo) bool { return i.Full && i.First == 6 })
			Until(t, "the error names the webhook", func() bool {
				_, err := n.Publish(Context(t), event{Topic: "orders", Type: "x"})
				require.ErrorIs(t, err, webhook.ErrTopicFull)
				return err.Error()[len(err.Error())-5:] == `"crm"`
			})

			expect(t, requests, 200, 6, 7, 8)
			n.topicUntil("it is open", func(i webhook.TopicInfo) bool { return !i.Full })
			n.publish(1)
			require.Empty(t, n.givenUp())
		})
	}
}

func TestDisabledWebhookNeverHoldsATopicBack(t *testing.T) {
	_, n := single(t)
	n.configure(webhook.TopicConfig{MaxEvents: 20})
	requests := n.subscribe(spec{})
	n.publish(19)
	expect(t, requests, 410, 1)
	require.EqualValues(t, 19, n.until("it is disabled", func(s webhook.Status) bool { return s.Info.Disabled != "" }).Lag)
	n.publish(11)
	require.False(t, n.startsAt(14).Full)
	require.Equal(t, []run{{1, 13, webhook.Expired}}, n.givenUp())
}

func TestBacklogLimitGivesUpTheOldestEvents(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{MaxBacklog: 5})
	n.publish(5)
	slow := Receive(t, requests)
	n.publish(3)
	n.cursorAt(3)

	// The call that was under way finishes, and its failure earns the receiver a rest.
	require.NoError(t, slow.Context().Err())
	slow.reply(500)
	n.until("that is noted", func(s webhook.Status) bool { return !s.FailingSince.IsZero() })
	require.Empty(t, requests)
	n.clock.Advance(time.Second)

	// So does the back-off of an event that is given up.
	expect(t, requests, 500, 4)
	wait := n.backingOff()
	n.publish(2)
	n.cursorAt(5)
	n.status()
	require.Empty(t, requests)
	n.clock.Advance(wait)
	expect(t, requests, 200, 6, 7, 8, 9, 10)
	require.EqualValues(t, 5, n.cursorAt(10).GivenUp)
	require.Equal(t, []run{{1, 5, webhook.Overflowed}}, n.givenUp())

	// A retry that is cancelled leaves what it has not sent on record.
	require.EqualValues(t, 5, Must(n.crm.RetryGivenUp(Context(t)))(t))
	expect(t, requests, 200, 1, 2)
	expect(t, requests, 500, 3)
	n.until("that is saved", func(s webhook.Status) bool { return !s.FailingSince.IsZero() })
	require.NoError(t, n.crm.CancelReplays(Context(t)))
	require.Equal(t, []run{{3, 5, webhook.Skipped}}, n.givenUp())
}

func TestWebhookThatKeepsUpGivesNothingUpAtItsBacklogLimit(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{MaxBacklog: 10})
	for round := range int64(40) {
		n.publish(3)
		expect(t, requests, 200, span(3*round+1, 3*round+3)...)
	}
	require.Zero(t, n.cursorAt(120).GivenUp)
}

func TestTopicFillsThoughItsWebhookKeepsMoving(t *testing.T) {
	_, n := single(t)
	n.configure(webhook.TopicConfig{MaxEvents: 100})
	n.create(spec{URL: newSink(t).url, Window: 1})
	Until(t, "it is full", func() bool {
		_, err := n.PublishMany(Context(t), slices.Repeat([]event{{Topic: "orders", Type: "x"}}, 100))
		return errors.Is(err, webhook.ErrTopicFull)
	})
}

func TestReplayOfWhatIsTrimmedFirstIsGivenUp(t *testing.T) {
	_, n := single(t)
	n.publish(300)
	n.numbered(300)
	requests := n.subscribe(spec{})
	require.NoError(t, n.crm.Pause(Context(t)))
	n.until("it is paused", func(s webhook.Status) bool { return s.Fresh })
	require.NoError(t, n.crm.Replay(Context(t), 1, 300))
	n.configure(webhook.TopicConfig{MaxEvents: 2})
	n.startsAt(300)
	require.NoError(t, n.crm.Resume(Context(t)))
	expect(t, requests, 200, 300)
	require.Equal(t, []run{{1, 299, webhook.Expired}}, n.givenUp())
}

func TestChosenIDDeduplicatesForItsTimeWhateverTheCap(t *testing.T) {
	etcd, n := single(t)
	n.configure(webhook.TopicConfig{MaxEvents: 2})
	publish := func(id string) store.Outcome {
		return Must(n.Publish(Context(t), event{Topic: "orders", Type: "x", ID: id, Payload: []byte("payload")}))(t).Outcome
	}
	publish("early")
	n.publish(2)
	n.startsAt(3)
	n.clock.Advance(59 * time.Minute)
	publish("late")
	n.publish(1)
	n.startsAt(5)
	require.Equal(t, store.Duplicate, publish("early"))
	require.Empty(t, etcd.Value("/tenure/events/orders/payloads/early"))

	n.clock.Advance(time.Minute)
	Until(t, "the id is free", func() bool { return publish("early") == store.Stored })
	require.Equal(t, store.Duplicate, publish("late"))
	n.startsAt(6)
	n.clock.Advance(59 * time.Minute)
	Until(t, "only the new event is left", func() bool { return len(etcd.Keys("/events/orders/")) == 2 })
	require.Equal(t, "payload", string(all(t, n.orders.Events(Context(t), 0))[0].Payload))
}

func TestTrimSparesWhatASubscriberItHasNotSeenNeeds(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	a := idle(t, st, schedulertest.NewClock(time.Now()), webhook.Config{}).run()
	b := a.peer(etcd, "b")
	b.publish(3)
	b.numbered(3)

	trim := tap.HoldCommits("/orders/tail")
	b.configure(webhook.TopicConfig{MaxEvents: 2})
	Receive(t, trim.Caught)
	requests := b.subscribe(spec{Start: webhook.Position{Oldest: true}})
	trim.Release()
	require.True(t, b.topicUntil("it is full, or trimmed", func(i webhook.TopicInfo) bool { return i.Full || i.First > 1 }).Full)
	expect(t, requests, 200, 1, 2, 3)
}

func TestDeletedTopicLeavesNoKeyAndStartsClean(t *testing.T) {
	etcd, n := single(t)
	ctx := Context(t)
	require.ErrorIs(t, n.orders.Delete(ctx), store.ErrNotFound)
	n.configure(webhook.TopicConfig{MaxEvents: 5000})
	n.subscribe(spec{})
	n.publish(1500)
	require.ErrorIs(t, n.orders.Delete(ctx), webhook.ErrInUse)
	require.Len(t, Must(n.Topics(ctx))(t), 1)
	require.NoError(t, n.crm.Delete(ctx))
	require.NoError(t, n.orders.Delete(ctx))
	require.Empty(t, etcd.Keys("orders"))
	require.Empty(t, Must(n.Topics(ctx))(t))

	requests := n.subscribe(spec{})
	n.publish(1)
	expect(t, requests, 200, 1)
	require.Zero(t, Must(n.orders.Get(ctx))(t).Config)
}

func TestTopicCanBeDeletedFromAFullEtcd(t *testing.T) {
	t.Parallel()
	etcd := StartWith(t, embedded.Config{QuotaBytes: 6 << 20})
	n := idle(t, etcd.Store("a"), nil, webhook.Config{Grace: Patience}).run()
	requests := n.subscribe(spec{})
	n.publish(2)
	held := Receive(t, requests)
	var err error
	for err == nil {
		_, err = n.Publish(Context(t), event{Topic: "ballast", Type: "x", Payload: make([]byte, 200<<10)})
	}
	require.ErrorIs(t, err, store.ErrNoSpace)
	held.reply(200)
	require.NoError(t, n.Topic("ballast").Delete(Context(t)))
	require.Empty(t, etcd.Keys("ballast"))

	etcd.Reclaim()
	expect(t, requests, 200, 2)
	n.cursorAt(2)
}

func TestWebhookOfANewTopicGetsNothingThatWasReadForTheOld(t *testing.T) {
	_, n := single(t)
	for _, payload := range []string{"old", "new"} {
		requests := n.subscribe(spec{})
		Must(n.Publish(Context(t), event{Topic: "orders", Type: "t", Payload: []byte(payload)}))(t)
		require.Equal(t, payload, string(Receive(t, requests).body))
		require.NoError(t, n.crm.Delete(Context(t)))
		require.NoError(t, n.orders.Delete(Context(t)))
	}
}

// Ids are generated when a write is made, which can be long before its commit.
func TestEachEventHasItsOwnPayloadWhateverTheOrderOfTheirIDs(t *testing.T) {
	_, n := single(t)
	var writes []store.Write
	for i := range 400 {
		writes = append(writes, n.PublishWrite(event{Topic: "orders", Type: strconv.Itoa(i), Payload: []byte(strconv.Itoa(i))}))
	}
	writes[0], writes[399] = writes[399], writes[0] // far apart
	writes[200], writes[205] = writes[205], writes[200]
	writes[253], writes[255] = writes[255], writes[253] // across the end of a fetch
	for chunk := range slices.Chunk(writes, 20) {
		Must(n.st.Commit(Context(t), chunk...))(t)
	}
	n.numbered(400)
	events := all(t, n.orders.Events(Context(t), 0))
	require.Len(t, events, 400)
	for _, e := range events {
		require.Equal(t, e.Type, string(e.Payload))
	}
}
