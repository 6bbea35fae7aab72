package webhook_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func (r request) say(code int, body string) {
	r.answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func (n *node) log(f webhook.LogFilter) (lines []string) {
	n.t.Helper()
	for _, e := range all(n.t, n.crm.Log(Context(n.t), f)) {
		lines = append(lines, fmt.Sprint(e.ID, " ", e.Code, " ", e.Excerpt))
	}
	return lines
}

func (n *node) publishIDs(eventType string, ids ...string) {
	n.t.Helper()
	for _, id := range ids {
		Must(n.Publish(Context(n.t), event{Topic: "orders", Type: eventType, ID: id, Payload: []byte("{}")}))(n.t)
	}
}

func TestTheLogHasEachCallAcrossHandoversAndNoSecret(t *testing.T) {
	etcd, a := single(t)
	url, requests := puppet(t)
	secret := a.create(spec{URL: url + "/path-token", Headers: http.Header{"X-Key": {"header-token"}}})
	began := a.clock.Now()
	a.publishIDs("order.paid", "e1")
	a.publishIDs("user.left", "e2")
	Receive(t, requests).say(500, "no\nroom for "+secret)
	a.retry()
	Receive(t, requests).say(200, "thanks, header-token at /path-token")
	second := Receive(t, requests)
	require.NoError(t, a.stop()) // which cuts that call off
	b := a.peer(etcd, "b").run()
	require.Equal(t, second.number(), expect(t, requests, 202, 2).number())
	b.cursorAt(2)

	lines := []string{"e2 202 ", "e2 0 the call was cut off", "e1 200 thanks, xxxxx at xxxxx", "e1 500 no room for xxxxx"}
	require.Equal(t, lines, b.log(webhook.LogFilter{}))
	require.Equal(t, lines[2:], b.log(webhook.LogFilter{ID: "e1"}))
	require.Equal(t, lines[:2], b.log(webhook.LogFilter{Type: "user.*"}))
	require.Equal(t, []string{lines[1], lines[3]}, b.log(webhook.LogFilter{Outcome: webhook.CallFailed}))
	require.Equal(t, lines[:3], b.log(webhook.LogFilter{Since: began.Add(time.Millisecond)}))
	require.Equal(t, lines[3:], b.log(webhook.LogFilter{Until: began.Add(time.Millisecond)}))
	require.Len(t, etcd.Keys("/deliveries/crm/log/"), 1, "a call costs no key, even if it has a save to itself")

	for _, f := range []webhook.LogFilter{{Outcome: "lost"}, {Since: began, Until: began.Add(-time.Hour)}} {
		for _, err := range b.crm.Log(Context(t), f) {
			require.ErrorIs(t, err, store.ErrInvalid)
		}
	}
	b.edit(func(s *spec) { s.NoLog = true })
	b.until("the edit is in effect", func(s webhook.Status) bool { return s.Fresh })
	b.publish(1)
	expect(t, requests, 200, 3)
	b.cursorAt(3)
	require.Empty(t, etcd.Keys("/deliveries/crm/log/"))
}

func TestTheLogKeepsToItsBounds(t *testing.T) {
	for name, c := range map[string]struct {
		spec         spec
		least, count int
		bytes        int
	}{
		"by default":  {spec: spec{}, least: 850, count: 1000, bytes: 256 << 10},
		"by count":    {spec: spec{LogCount: 50, Window: 7}, least: 40, count: 50, bytes: 256 << 10},
		"a few":       {spec: spec{LogCount: 10}, least: 8, count: 10, bytes: 256 << 10},
		"by bytes":    {spec: spec{LogBytes: 8 << 10}, least: 40, count: 100, bytes: 8 << 10},
		"many a call": {spec: spec{CallEvents: 1000, LogCount: 100}, least: 80, count: 100, bytes: 256 << 10},
		"large":       {spec: spec{CallEvents: 1000, LogCount: 100_000}, least: 3000, count: 3000, bytes: 32 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			etcd, n := single(t)
			c.spec.URL = newSink(t).url
			n.create(c.spec)
			for i := range 2 {
				n.publish(1500)
				n.cursorAt(int64(1500 * (i + 1)))
				require.NoError(t, n.stop())
				n.run()
			}
			entries := all(t, n.crm.Log(Context(t), webhook.LogFilter{}))
			require.GreaterOrEqual(t, len(entries), c.least)
			require.LessOrEqual(t, len(entries), c.count)
			for i, e := range entries {
				require.EqualValues(t, 3000-i, e.Number, "the newest are kept, without a gap")
			}
			size := 0
			pages := etcd.Keys("/deliveries/crm/log/")
			for _, key := range pages {
				size += len(etcd.Value(key))
			}
			require.LessOrEqual(t, size, c.bytes)
			require.LessOrEqual(t, len(pages), max(10, len(entries)/25))
		})
	}
}

func TestADamagedPageOfTheLogCostsOnlyItself(t *testing.T) {
	etcd, n := single(t)
	n.create(spec{URL: newSink(t).url, LogCount: 80})
	n.publish(25)
	n.cursorAt(25)
	require.NoError(t, n.stop())
	Must(etcd.Client().Put(Context(t), etcd.Keys("/deliveries/crm/log/")[0], "[{"))(t)
	n.run().publish(1)
	n.cursorAt(26)
	lines := all(t, n.crm.Log(Context(t), webhook.LogFilter{}))
	require.Len(t, lines, 21)
	require.EqualValues(t, 26, lines[0].Number)
}

func (n *node) fates(id string) string {
	n.t.Helper()
	var fates []string
	for _, f := range all(n.t, n.orders.Fates(Context(n.t), id)) {
		fates = append(fates, strings.TrimSpace(fmt.Sprint(f.Webhook, " ", f.State, " ", f.Reason)))
	}
	return strings.Join(fates, ", ")
}

func (n *node) fatesBecome(want string) {
	n.t.Helper()
	Until(n.t, "e1 is "+want, func() bool { return n.fates("e1") == want })
}

func TestAnEventsFateAtEachWebhook(t *testing.T) {
	_, n := single(t)
	ctx, ok := Context(t), newSink(t).url
	requests := n.subscribe(spec{MaxAttempts: 1})
	n.create(spec{Name: "filter", URL: ok, Types: []string{"user.*"}})
	n.create(spec{Name: "nolog", URL: ok, NoLog: true})
	n.create(spec{Name: "other", Topic: "users", URL: ok})
	n.publishIDs("order.paid", "e1")
	n.numbered(1)
	n.create(spec{Name: "late", URL: ok})
	n.fatesBecome("crm waiting, filter filtered, late before_start, nolog delivered")
	require.ErrorContains(t, n.crm.Resend(ctx, "e1"), "waiting")
	Receive(t, requests).say(422, "no such order")
	n.fatesBecome("crm given_up exhausted, filter filtered, late before_start, nolog delivered")
	require.Equal(t, "no such order", Must(n.crm.Fate(ctx, "e1"))(t).Attempts[0].Excerpt)

	require.NoError(t, n.crm.Resend(ctx, "e1"))
	require.Empty(t, n.givenUp())
	n.fatesBecome("crm waiting, filter filtered, late before_start, nolog delivered")
	expect(t, requests, 200, 1)
	require.NoError(t, n.Webhook("late").Resend(ctx, "e1"))
	n.fatesBecome("crm delivered, filter filtered, late delivered, nolog delivered")
	require.True(t, Must(n.crm.Fate(ctx, "e1"))(t).Attempts[0].Replay)
	require.ErrorContains(t, n.Webhook("filter").Resend(ctx, "e1"), "Types")
	require.ErrorIs(t, n.Webhook("other").Resend(ctx, "e1"), store.ErrNotFound)

	// The new filter would take it, but it was never sent.
	Until(t, "the filter has passed it", func() bool { return Must(n.Webhook("filter").Status(ctx))(t).Cursor == 1 })
	Must(n.Put(ctx, spec{Name: "filter", Topic: "orders", URL: ok}))(t)
	require.Equal(t, webhook.FateUnknown, Must(n.Webhook("filter").Fate(ctx, "e1"))(t).State)
}

func TestResendingTakesOneEventOutOfARun(t *testing.T) {
	_, n := single(t)
	ctx := Context(t)
	requests := n.subscribe(spec{})
	require.NoError(t, n.crm.Pause(ctx))
	n.until("it is paused", func(s webhook.Status) bool { return s.Fresh })
	n.publishIDs("t", "e1", "e2", "e3", "e4")
	n.numbered(4)
	require.NoError(t, n.crm.Seek(ctx, webhook.Position{}))
	require.NoError(t, n.crm.Resend(ctx, "e2"))
	require.NoError(t, n.crm.Resend(ctx, "e4"))
	require.Equal(t, []run{{1, 1, webhook.Skipped}, {3, 3, webhook.Skipped}}, n.givenUp())
	require.NoError(t, n.crm.Resume(ctx))
	expect(t, requests, 200, 2, 4)
	s := n.until("both have arrived", func(s webhook.Status) bool { return s.Recovered == 2 })
	require.EqualValues(t, 4, s.GivenUp)
}

func TestAnEventIsFoundByItsID(t *testing.T) {
	t.Parallel()
	n := idle(t, Start(t).Store("a"), nil, webhook.Config{})
	ctx := Context(t)
	Must(n.Publish(ctx, event{Topic: "orders", Type: "t", ID: "first", OrderingKey: "k", Payload: []byte("1")}))(t)
	pending := Must(n.orders.Event(ctx, "first"))(t)
	require.Equal(t, webhook.EventInfo{Event: event{Topic: "orders", Type: "t", ID: "first", OrderingKey: "k", Payload: []byte("1")}}, pending)

	n.run()
	for _, count := range []int{1, 700, 3, 300} { // of which hundreds share a revision
		n.publish(count)
	}
	n.numbered(1005)
	for _, want := range all(t, n.orders.Events(ctx, 0)) {
		if want.Number%37 == 0 || want.Number < 4 || want.Number > 1003 {
			require.Equal(t, []webhook.EventInfo{want}, Must(n.FindEvents(ctx, want.ID))(t))
		}
	}
	Must(n.Publish(ctx, event{Topic: "users", Type: "t", ID: "first"}))(t)
	require.Len(t, Must(n.FindEvents(ctx, "first"))(t), 2)

	require.NoError(t, n.orders.Configure(ctx, webhook.TopicConfig{MaxEvents: 100}))
	n.topicUntil("it is trimmed", func(i webhook.TopicInfo) bool { return i.First > 900 })
	for _, id := range []string{"first", "never"} {
		_, err := n.orders.Event(ctx, id)
		require.ErrorIs(t, err, store.ErrNotFound, id)
	}
	require.Len(t, Must(n.FindEvents(ctx, "first"))(t), 1)
}
