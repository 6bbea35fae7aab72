package webhook_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/hooks/signature"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

// A ledger is a receiver that keeps each key's first arrivals, and refuses the key "bad" until it is mended.
type ledger struct {
	mu      sync.Mutex
	mended  bool
	byKey   map[string][]int64
	arrived int
}

func (l *ledger) handle(_ context.Context, deliveries []receive.Delivery) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mended && slices.ContainsFunc(deliveries, func(d receive.Delivery) bool { return d.OrderingKey == "bad" }) {
		return errors.New("bad")
	}
	for _, d := range deliveries {
		if !slices.Contains(l.byKey[d.OrderingKey], d.Number) {
			l.byKey[d.OrderingKey] = append(l.byKey[d.OrderingKey], d.Number)
			l.arrived++
		}
	}
	return nil
}

func (l *ledger) await(t *testing.T, count int) {
	t.Helper()
	Until(t, fmt.Sprint(count, " have arrived"), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.arrived == count
	})
}

func receiver(t *testing.T, cfg receive.Config, route receive.Route) (url string) {
	route.Path = "/"
	h := Must(receive.New(cfg))(t)
	require.NoError(t, h.Add(route))
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// publishKeys publishes events of the key "bad" and of nine others, in turn.
func (n *node) publishKeys(count int) {
	events := make([]event, count)
	for i := range events {
		events[i] = event{Topic: "orders", Type: "t", OrderingKey: fmt.Sprint("kéy /", i%10), Payload: []byte("{}")}
		if i%10 == 0 {
			events[i].OrderingKey = "bad"
		}
	}
	Must(n.PublishMany(Context(n.t), events))(n.t)
}

func TestAFailingKeyHoldsBackOnlyItself(t *testing.T) {
	for name, events := range map[string]int{"one event a call": 0, "many": 25} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := Start(t)
			n := idle(t, etcd.Store("a"), nil, webhook.Config{}).run()
			l, secret := &ledger{byKey: map[string][]int64{}}, signature.Generate()
			url := receiver(t, receive.Config{}, receive.Route{Secrets: []string{secret}, HandleMany: l.handle})
			n.create(spec{URL: url, Secret: secret, Parallel: 8, OrderedByKey: true, CallEvents: events, Backoff: 20 * time.Millisecond, MaxBackoff: 50 * time.Millisecond})
			for i := range 3 {
				n.publishKeys(1500)
				require.NoError(t, n.stop()) // amid the calls
				n = idle(t, etcd.Store(fmt.Sprint("n", i)), nil, webhook.Config{}).run()
			}
			l.await(t, 4050)
			s := n.until("the rest is held", func(s webhook.Status) bool { return s.Held >= int64(450-max(events, 1)) && s.Failing != "" })
			require.Zero(t, s.Cursor)
			require.False(t, s.FailingSince.IsZero())

			l.mu.Lock()
			l.mended = true
			l.mu.Unlock()
			require.Empty(t, n.cursorAt(4500).Failing)
			l.await(t, 4500)
			require.Len(t, l.byKey, 10)
			for key, numbers := range l.byKey {
				require.True(t, slices.IsSorted(numbers), key)
			}
		})
	}
}

func TestHeldEventsAreGivenUpAndRetriedWithoutTheirNeighbours(t *testing.T) {
	_, n := single(t)
	ctx := Context(t)
	l, secret := &ledger{byKey: map[string][]int64{}}, signature.Generate()
	url := receiver(t, receive.Config{}, receive.Route{Secrets: []string{secret}, HandleMany: l.handle})
	n.create(spec{URL: url, Secret: secret, Parallel: 8, OrderedByKey: true, AlertTopic: "alerts"})
	n.publishKeys(3000)
	l.await(t, 2700)
	n.until("that is saved", func(s webhook.Status) bool { return s.Held == 299 })
	require.NoError(t, n.crm.Pause(ctx))
	n.until("it is paused", func(s webhook.Status) bool { return s.Fresh })
	require.NoError(t, n.crm.Seek(ctx, webhook.Position{}))
	require.Len(t, n.givenUp(), 300)
	require.EqualValues(t, 300, Must(n.crm.RetryGivenUp(ctx))(t))
	require.NoError(t, n.crm.CancelReplays(ctx))
	require.Len(t, n.givenUp(), 300)
	require.EqualValues(t, 300, Must(n.crm.RetryGivenUp(ctx))(t))

	l.mu.Lock()
	l.mended = true
	l.mu.Unlock()
	require.NoError(t, n.crm.Resume(ctx))
	s := n.until("the retry is over", func(s webhook.Status) bool { return s.Recovered >= 300 })
	l.await(t, 3000)
	require.True(t, slices.IsSorted(l.byKey["bad"]))
	require.Equal(t, [2]int64{300, 300}, [2]int64{s.GivenUp, s.Recovered})
}

func envelopeOf(t *testing.T, r request) (numbers []int64) {
	var body struct{ Events []struct{ Number int64 } }
	require.NoError(t, json.Unmarshal(r.body, &body))
	require.Equal(t, "*", r.Header.Get("Tenure-Event-Type"))
	for _, e := range body.Events {
		numbers = append(numbers, e.Number)
	}
	return numbers
}

func TestManyEventsACall(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{CallEvents: 4, CallWait: time.Minute})
	n.publish(5)
	first := Receive(t, requests)
	require.Equal(t, span(1, 4), envelopeOf(t, first))
	first.reply(500)
	n.retry()
	again := Receive(t, requests)
	require.Equal(t, first.body, again.body)
	require.Equal(t, first.Header.Get("Webhook-Id"), again.Header.Get("Webhook-Id"))

	again.reply(413)
	ids := map[string]bool{first.Header.Get("Webhook-Id"): true}
	for _, want := range [][]int64{{1, 2}, {3, 4}} {
		half := Receive(t, requests)
		require.Equal(t, want, envelopeOf(t, half))
		ids[half.Header.Get("Webhook-Id")] = true
		half.reply(200)
	}
	require.Len(t, ids, 3)
	require.Empty(t, n.cursorAt(4).Failing)
	require.Empty(t, requests, "the last waits for others")
	n.clock.Advance(time.Minute)
	require.Equal(t, []int64{5}, envelopeOf(t, expect(t, requests, 200, 5)))
	n.cursorAt(5)
	require.Len(t, n.log(webhook.LogFilter{ID: first.Header.Get("Webhook-Id")}), 8)
}

func TestAReceiverUnpacksACallAndHandlesEachEventOnce(t *testing.T) {
	t.Parallel()
	n := idle(t, Start(t).Store("a"), nil, webhook.Config{})
	secret := signature.Generate()
	handled := make(chan receive.Delivery, 100)
	var failOnce sync.Once
	url := receiver(t, receive.Config{MaxBody: 2500}, receive.Route{Secrets: []string{secret}, Dedup: time.Hour, RefuseStale: true,
		Handle: func(_ context.Context, d receive.Delivery) (err error) {
			if d.Number == 2 {
				failOnce.Do(func() { err = errors.New("not yet") })
			}
			if err == nil {
				handled <- d
			}
			return err
		}})
	n.create(spec{URL: url, Secret: secret, CallEvents: 100, Backoff: time.Millisecond})
	var events []event
	for i := range 12 {
		e := event{Topic: "orders", Type: fmt.Sprint("t", i), ID: fmt.Sprint("e", i), ContentType: "application/json", Payload: []byte(`{"a": "` + strings.Repeat("<", 300) + `"}`)}
		if i%2 == 0 {
			e.ContentType, e.Payload, e.OrderingKey = "image/png", []byte{0xff, 0, byte(i)}, "k\n"
		}
		events = append(events, e)
	}
	Must(n.PublishMany(Context(t), events))(t)
	n.run()
	for i, want := range events {
		d := Receive(t, handled)
		require.Equal(t, want, event{Topic: d.Topic, Type: d.Type, ID: d.ID, ContentType: d.ContentType, Payload: d.Payload, OrderingKey: d.OrderingKey})
		require.EqualValues(t, i+1, d.Number)
	}
	n.cursorAt(12)
	require.Empty(t, handled)
	require.Equal(t, 204, Must(n.crm.Test(Context(t)))(t).Code)
	require.Equal(t, webhook.TypeTest, Receive(t, handled).Type)
}

func TestRetryAfterHoldsForTheNextEventAndTheNextLeader(t *testing.T) {
	etcd, a := single(t)
	requests := a.subscribe(spec{MaxAttempts: 1})
	a.publish(5)
	Receive(t, requests).answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	require.InDelta(t, 2*time.Minute, a.backingOff(), float64(time.Microsecond))
	require.NoError(t, a.stop())
	b := a.peer(etcd, "b").run()
	b.until("b leads", func(s webhook.Status) bool { return s.Leader == "b" })
	b.clock.Advance(2 * time.Minute)
	second := expect(t, requests, 200, 2)
	require.Equal(t, fmt.Sprint(b.clock.Now().Unix()), second.Header.Get("Webhook-Timestamp"), "it was not made before the clock moved")
}
