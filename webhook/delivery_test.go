package webhook_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func verify(t *testing.T, secret string, r request) error {
	return Must(standard.NewWebhook(secret))(t).Verify(r.body, r.Header)
}

func TestPayloadArrivesUnchangedAndVerifies(t *testing.T) {
	_, n := single(t)
	url, requests := puppet(t)
	secret := n.create(spec{URL: strings.Replace(url, "//", "//ann:p%40ss@", 1) + "/in?x=1", Headers: http.Header{"x-tenant": {"7", "8"}}})
	odd := []byte(`{ "z" :"<a>",  "a":12345678901234567890 }` + "\n\xff\x00")
	Must(n.PublishMany(Context(t), []event{
		{Topic: "orders", Type: "order.paid", ID: "o/1", Payload: odd},
		{Topic: "orders", Type: "empty", ContentType: "text/plain; charset=utf-8"},
		{Topic: "orders", Type: "big", Payload: bytes.Repeat([]byte{1}, 512<<10)},
	}))(t)

	first := expect(t, requests, 200, 1)
	require.Equal(t, odd, first.body)
	require.NoError(t, verify(t, secret, first))
	require.Equal(t, "/in?x=1", first.RequestURI)
	require.Equal(t, []string{"7", "8"}, first.Header["X-Tenant"])
	user, password, _ := first.BasicAuth()
	require.Equal(t, []string{"ann", "p@ss", "o/1", "order.paid", "application/json"},
		[]string{user, password, first.Header.Get("webhook-id"), first.Header.Get("Tenure-Event-Type"), first.Header.Get("Content-Type")})

	second := expect(t, requests, 204, 2)
	require.Empty(t, second.body)
	require.Equal(t, "text/plain; charset=utf-8", second.Header.Get("Content-Type"))
	require.Equal(t, first.RemoteAddr, second.RemoteAddr, "the connection is reused")
	require.Len(t, expect(t, requests, 299, 3).body, 512<<10)

	s := n.cursorAt(3)
	require.Equal(t, []any{true, "a", first.token(), int64(0), 3}, []any{s.Fresh, s.Leader, s.Token, s.Lag, len(s.Attempts)})
	require.False(t, s.LastSuccess.IsZero())
}

func TestLaterRetryIsSignedAnew(t *testing.T) {
	_, n := single(t)
	n.clock.Advance(-10 * time.Minute)
	url, requests := puppet(t)
	secret := n.create(spec{URL: url})
	n.publish(1)
	first := expect(t, requests, 500, 1)
	require.ErrorIs(t, verify(t, secret, first), standard.ErrMessageTooOld)
	n.backingOff()
	n.clock.Advance(10 * time.Minute)
	second := expect(t, requests, 200, 1)
	require.Equal(t, first.body, second.body)
	require.Equal(t, first.Header.Get("webhook-id"), second.Header.Get("webhook-id"))
	require.NotEqual(t, first.Header.Get("webhook-signature"), second.Header.Get("webhook-signature"))
	require.NoError(t, verify(t, secret, second))
}

func TestBackoffDoublesAndRetryAfterIsHonouredWithinABound(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Backoff: 4 * time.Second, MaxBackoff: 10 * time.Second})
	n.publish(2)
	for _, ceiling := range []time.Duration{4 * time.Second, 8 * time.Second, 10 * time.Second} {
		expect(t, requests, 503, 1)
		require.InDelta(t, ceiling*3/4, n.backingOff(), float64(ceiling/4+time.Microsecond))
		require.Empty(t, requests)
		n.retry()
	}
	for header, want := range map[string]time.Duration{"120": 2 * time.Minute, "99999999999999999999": time.Hour} {
		Receive(t, requests).answer <- func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			http.Error(w, "slow\x1b[31m\r\ndown", http.StatusTooManyRequests)
		}
		require.InDelta(t, want, n.backingOff(), float64(time.Microsecond))
		s := n.status()
		require.Equal(t, []any{429, "slow [31m down", int64(2)}, []any{s.Attempts[len(s.Attempts)-1].Code, s.Attempts[len(s.Attempts)-1].Excerpt, s.Lag})
		require.False(t, s.FailingSince.IsZero())
		n.retry()
	}
	expect(t, requests, 200, 1, 2)
	require.True(t, n.cursorAt(2).FailingSince.IsZero())
}

func TestRedirectIsAFailure(t *testing.T) {
	_, n := single(t)
	page, requests := newSink(t), n.subscribe(spec{})
	n.publish(1)
	Receive(t, requests).answer <- http.RedirectHandler(page.url, http.StatusTemporaryRedirect).ServeHTTP
	n.backingOff()
	require.Equal(t, 307, n.status().Attempts[0].Code)
	require.Zero(t, n.status().Cursor)
	require.Empty(t, page.seen())
}

func TestEndlessOrStalledBodyIsOneSuccess(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Timeout: 2 * Patience})
	n.publish(2)
	written := make(chan int)
	Receive(t, requests).answer <- func(w http.ResponseWriter, _ *http.Request) {
		total := 0
		for err := error(nil); err == nil && total < 1<<30; total += 1 << 16 {
			_, err = w.Write(make([]byte, 1<<16))
		}
		written <- total
	}
	require.Less(t, Receive(t, written), 64<<20, "only the sockets' buffers took any of it")
	Receive(t, requests).answer <- func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
	require.Len(t, n.cursorAt(2).Attempts, 2)
}

func TestTimeoutFailsTheAttemptAndAHangingReceiverHoldsUpNoOther(t *testing.T) {
	_, n := single(t)
	hanging, healthy := n.subscribe(spec{Timeout: 2 * Patience}), n.subscribe(spec{Name: "other"})
	n.publish(3)
	held := Receive(t, hanging)
	expect(t, healthy, 200, 1, 2, 3)

	n.edit(func(s *spec) { s.Timeout = 50 * time.Millisecond })
	n.until("the edit is in effect", func(s webhook.Status) bool { return s.Fresh })
	held.reply(200)
	n.backingOff()
	require.Equal(t, "no answer within 50ms", n.status().Attempts[1].Excerpt)
}

func TestEventThatAlwaysFailsHoldsBackTheRestInOrder(t *testing.T) {
	_, n := single(t)
	requests, alerts := n.subscribe(spec{MaxAge: time.Hour, AlertTopic: "alerts"}), n.subscribe(spec{Name: "pager", Topic: "alerts"})
	n.publish(3)
	expect(t, requests, 500, 1)
	n.backingOff()
	n.clock.Advance(time.Hour)
	id := expect(t, requests, 500, 1).Header.Get("webhook-id")

	expect(t, requests, 500, 2)
	n.backingOff()
	require.ErrorIs(t, n.crm.Skip(Context(t), 1), store.ErrConflict)
	require.NoError(t, n.crm.Skip(Context(t), 2))
	expect(t, requests, 200, 3)
	require.EqualValues(t, 2, n.cursorAt(3).GivenUp)
	require.Equal(t, []run{{1, 1, webhook.Exhausted}, {2, 2, webhook.Skipped}}, n.givenUp())
	require.ErrorContains(t, n.crm.Skip(Context(t), 0), "no event is waiting")

	var notice webhook.Notice
	alert := expect(t, alerts, 200, 1)
	require.NoError(t, json.Unmarshal(alert.body, &notice))
	require.Equal(t, webhook.TypeGaveUp, alert.Header.Get("Tenure-Event-Type"))
	require.Equal(t, webhook.Notice{Webhook: "crm", Topic: "orders", GivenUp: []webhook.GivenUp{
		{First: 1, Last: 1, Reason: webhook.Exhausted, Time: notice.GivenUp[0].Time, ID: id, Type: "order.paid", Attempts: 2, Error: "status 500"},
	}}, notice)
	expect(t, alerts, 200, 2)

	require.EqualValues(t, 2, Must(n.crm.RetryGivenUp(Context(t)))(t))
	expect(t, requests, 200, 1, 2)
	n.until("the replays are done", func(s webhook.Status) bool { return s.Replays == 0 })
	require.Empty(t, n.givenUp())
}

func TestParallelCallsPassAFailingEventAndAHandoverKeepsIt(t *testing.T) {
	etcd, a := single(t)
	requests := a.subscribe(spec{Parallel: 3})
	a.publish(6)
	open := map[int64]request{}
	for range 3 {
		r := Receive(t, requests)
		open[r.number()] = r
	}
	require.Empty(t, requests)
	open[1].reply(500)
	open[2].reply(200)
	expect(t, requests, 200, 4, 5, 6)
	open[3].reply(200)
	s := a.until("all six are saved", func(s webhook.Status) bool { return len(s.Attempts) == 6 })
	require.Zero(t, s.Cursor)
	require.NoError(t, a.stop())

	b := a.peer(etcd, "b").run()
	b.retry()
	expect(t, requests, 200, 1)
	b.cursorAt(6)
	require.Empty(t, requests)
}

func TestGoneDisablesAndNoticesShareItsCommit(t *testing.T) {
	etcd, n := single(t)
	requests, history := n.subscribe(spec{AlertTopic: "alerts"}), etcd.Record()
	n.publish(2)
	expect(t, requests, 410, 1)
	s := n.until("it is disabled", func(s webhook.Status) bool { return s.Info.Disabled != "" && s.Fresh })
	require.Contains(t, s.Info.Disabled, "410")
	require.Equal(t, []int64{0, 2, 0}, []int64{s.Cursor, s.Lag, s.Token})
	require.Empty(t, etcd.Keys("@tenure.webhooks"))
	notices := history("/events/alerts/payloads/")
	require.Len(t, notices, 1)
	require.Equal(t, history("/crm/spec")[0].Kv.GetModRevision(), notices[0].Kv.GetModRevision())

	Must(n.Put(Context(t), s.Info.Spec))(t)
	require.NotEmpty(t, n.status().Info.Disabled)
	require.NoError(t, n.crm.Resume(Context(t)))
	expect(t, requests, 200, 1, 2)
}

func TestWebhookThatFailsForTooLongIsDisabled(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{DisableAfter: time.Hour, MaxAttempts: 2})
	n.publish(3)
	expect(t, requests, 500, 1)
	n.backingOff()
	n.clock.Advance(59 * time.Minute)
	expect(t, requests, 500, 1, 2)
	n.cursorAt(1)
	n.backingOff()
	n.clock.Advance(time.Minute)
	expect(t, requests, 502, 2)
	s := n.until("it is disabled", func(s webhook.Status) bool { return s.Info.Disabled != "" })
	require.Equal(t, "every call has failed for 1h0m0s; the last: status 502", s.Info.Disabled)
	require.EqualValues(t, 1, s.Cursor)

	// It gets a new chance, not one call.
	require.NoError(t, n.crm.Resume(Context(t)))
	expect(t, requests, 500, 2)
	n.retry()
	expect(t, requests, 200, 2, 3)
}

func TestChangesTakeEffectDuringABackoff(t *testing.T) {
	etcd, a := single(t)
	b, requests := a.peer(etcd, "b"), a.subscribe(spec{})
	a.publish(1)
	expect(t, requests, 500, 1)
	a.backingOff() // which never ends, as the clock stands still

	require.NoError(t, b.crm.Pause(Context(t)))
	b.until("it has no leader", func(s webhook.Status) bool { return s.Fresh })
	require.Empty(t, etcd.Keys("@tenure.webhooks"))
	require.NoError(t, b.crm.Resume(Context(t)))
	expect(t, requests, 500, 1)
	b.until("it runs the resumed generation", func(s webhook.Status) bool { return s.Generation == 3 && len(s.Attempts) == 2 })

	url, moved := puppet(t)
	b.edit(func(s *spec) { s.URL = url })
	expect(t, moved, 500, 1)
	b.until("it runs the edit", func(s webhook.Status) bool { return s.Fresh && s.Generation == 4 && len(s.Attempts) == 3 })

	require.NoError(t, b.crm.Delete(Context(t)))
	require.Empty(t, etcd.Keys("/crm/"))
	require.NoError(t, a.stop())
	require.Empty(t, requests)
	require.Empty(t, moved)
}

func TestStatusIsStaleUntilALeaderRunsTheEdit(t *testing.T) {
	_, n := single(t)
	n.subscribe(spec{})
	n.until("it is fresh", func(s webhook.Status) bool { return s.Fresh })
	require.NoError(t, n.stop())
	n.edit(func(s *spec) { s.Rate = 5 })
	s := n.status()
	require.Equal(t, []any{false, int64(1), int64(2)}, []any{s.Fresh, s.Generation, s.Info.Generation})
	n.run().until("it is fresh again", func(s webhook.Status) bool { return s.Fresh && s.Generation == 2 })
}

func TestRateLimitSpacesCalls(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Rate: 0.5, Parallel: 4})
	n.publish(3)
	began := n.clock.Now().Unix()
	for number := range int64(3) {
		require.Equal(t, began+2*number, expect(t, requests, 200, number+1).integer("webhook-timestamp"))
		n.cursorAt(number + 1)
		require.Empty(t, requests)
		n.clock.Advance(2 * time.Second)
	}
}

func TestFilterByType(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Types: []string{"order.*", "*.deleted"}})
	var events []event
	for _, name := range append([]string{"order.paid", "orders"}, append(strings.Fields(strings.Repeat("noise ", 300)), "user.deleted", "user.made")...) {
		events = append(events, event{Topic: "orders", Type: name})
	}
	Must(n.PublishMany(Context(t), events))(t)
	expect(t, requests, 200, 1, 303)
	require.Zero(t, n.cursorAt(304).GivenUp)
}

func TestReplayedTwiceIsTwoRequestsAndPublishedTwiceIsOne(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{})
	for _, want := range []store.Outcome{store.Stored, store.Duplicate} {
		require.Equal(t, want, Must(n.Publish(Context(t), event{Topic: "orders", Type: "x", ID: "once"}))(t).Outcome)
	}
	n.publish(2)
	expect(t, requests, 200, 1, 2, 3)
	n.cursorAt(3)

	require.NoError(t, n.crm.Replay(Context(t), 1, 1))
	require.ErrorContains(t, n.crm.Replay(Context(t), 1, 1), "still waiting")
	expect(t, requests, 200, 1)
	n.until("the replay is done", func(s webhook.Status) bool { return s.Replays == 0 })
	require.NoError(t, n.crm.Replay(Context(t), 1, 1))
	require.NoError(t, n.crm.Replay(Context(t), 2, 3))
	require.Equal(t, "once", expect(t, requests, 200, 1).Header.Get("webhook-id"))
	expect(t, requests, 200, 2, 3)
	require.EqualValues(t, 3, n.until("the replays are done", func(s webhook.Status) bool { return s.Replays == 0 }).Cursor)
	require.Empty(t, requests)

	require.ErrorContains(t, n.crm.Replay(Context(t), 1, 4), "event 4 does not exist")
	require.ErrorContains(t, n.crm.Replay(Context(t), 0, 1), "event 0 is not retained")
	require.ErrorContains(t, n.crm.Replay(Context(t), 2, 1), "backwards")
}

func TestFailingReplayHoldsBackNoNewEventAndCanBeCancelled(t *testing.T) {
	etcd, a := single(t)
	requests := a.subscribe(spec{})
	a.publish(2)
	expect(t, requests, 200, 1, 2)
	a.cursorAt(2)
	require.NoError(t, a.crm.Replay(Context(t), 1, 2))
	expect(t, requests, 200, 1)
	expect(t, requests, 500, 2)
	a.publish(1)
	expect(t, requests, 200, 3)
	a.cursorAt(3)
	require.NoError(t, a.stop())

	b := a.peer(etcd, "b").run()
	b.clock.Advance(time.Second)
	held := Receive(t, requests)
	require.EqualValues(t, 2, held.number(), "the replay goes on where it was")
	require.NoError(t, b.crm.CancelReplays(Context(t)))
	Receive(t, held.Context().Done())
	b.publish(1)
	expect(t, requests, 200, 4)
	require.Zero(t, b.cursorAt(4).Replays)
}

func TestStartAndSeek(t *testing.T) {
	_, n := single(t)
	n.publish(2)
	n.numbered(2)
	n.clock.Advance(time.Minute)
	n.publish(2)
	n.numbered(4)
	require.NoError(t, n.stop())
	n.publish(1) // which has no number yet when the webhooks are made

	sinks := map[int64]*sink{}
	for first, start := range map[int64]webhook.Position{1: {Oldest: true}, 2: {Number: 2}, 3: {Time: n.clock.Now()}} {
		sinks[first] = newSink(t)
		n.create(spec{Name: sinks[first].url, URL: sinks[first].url, Start: start})
	}
	requests := n.subscribe(spec{})
	n.run().publish(3)
	for first, s := range sinks {
		Until(t, "all have arrived", func() bool { return len(s.seen()) == int(9-first) })
		require.Equal(t, span(first, 8), s.numbers())
	}

	held := Receive(t, requests)
	require.EqualValues(t, 6, held.number())
	require.NoError(t, n.crm.Seek(Context(t), webhook.Position{Number: 8}))
	Receive(t, held.Context().Done())
	expect(t, requests, 200, 8)
	n.cursorAt(8)
	require.Equal(t, []run{{6, 7, webhook.Skipped}}, n.givenUp())
	require.NoError(t, n.crm.Seek(Context(t), webhook.Position{Oldest: true}))
	expect(t, requests, 200, span(1, 8)...)

	require.ErrorContains(t, n.crm.Seek(Context(t), webhook.Position{Number: 10}), "event 10 does not exist")
	require.ErrorContains(t, n.crm.Seek(Context(t), webhook.Position{Time: n.clock.Now().Add(time.Hour)}), "future")
}

func TestTestEventIsSentByTheCaller(t *testing.T) {
	_, n := single(t)
	require.NoError(t, n.stop())
	receiver := newSink(t)
	secret := n.create(spec{URL: receiver.url, Types: []string{"other"}})
	require.NoError(t, n.crm.Pause(Context(t)))
	require.True(t, Must(n.crm.Test(Context(t)))(t).Succeeded())
	require.NoError(t, verify(t, secret, receiver.seen()[0]))
	require.Equal(t, webhook.TypeTest, receiver.seen()[0].Header.Get("Tenure-Event-Type"))
	require.Empty(t, n.status().Attempts)
}

func TestFailuresWithALongSilenceBetweenAreNoRun(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{MaxAttempts: 1})
	for number := range int64(2) {
		n.publish(1)
		expect(t, requests, 500, number+1)
		s := n.until("it is saved", func(s webhook.Status) bool { return len(s.Attempts) == int(number)+1 })
		require.Empty(t, s.Info.Disabled)
		n.clock.Advance(73 * time.Hour)
	}
}

func TestSkipCutsOffTheCall(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Timeout: 2 * Patience})
	n.publish(2)
	held := Receive(t, requests)
	require.NoError(t, n.crm.Skip(Context(t), 0))
	Receive(t, held.Context().Done())
	expect(t, requests, 200, 2)
}
