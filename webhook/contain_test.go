package webhook_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/webhook"
)

func (n *node) createSix(s spec) {
	for i := range 6 {
		s.Name = fmt.Sprint("w", i)
		n.create(s)
	}
}

func (n *node) untilAll(what string, holds func(webhook.Status) bool) {
	n.t.Helper()
	Until(n.t, what, func() bool {
		for _, s := range all(n.t, n.Statuses(Context(n.t), webhook.Filter{})) {
			if !holds(s) {
				return false
			}
		}
		return true
	})
}

func TestNodeThatCannotCallUsesNoAttemptAndMakesWay(t *testing.T) {
	t.Parallel()
	for reason, cfg := range map[string]webhook.Config{
		"AllowNets":    {},
		"proxyconnect": {AllowNets: loopback, Proxy: &url.URL{Scheme: "http", Host: "127.0.0.1:0"}}, // nothing listens on port 0
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			etcd, receiver := Start(t), newSink(t)
			Run(t, Must(webhook.New(etcd.Store("unable"), cfg))(t).Run)
			able := idle(t, etcd.Store("able"), nil, webhook.Config{})
			able.createSix(spec{URL: receiver.url, MaxAttempts: 1})
			able.publish(3)
			blocked := regexp.MustCompile(reason)
			able.untilAll("each says why it is stuck", func(s webhook.Status) bool { return blocked.MatchString(s.Blocked) })

			able.run()
			able.untilAll("each has finished", func(s webhook.Status) bool { return s.Cursor == 3 })
			able.untilAll("nothing is given up", func(s webhook.Status) bool { return s.GivenUp == 0 && s.Blocked == "" && s.Leader == "able" })
			require.Len(t, receiver.seen(), 18)
		})
	}
}

func TestNodeWithAKeyOfItsOwnEncryptsNothingUntilAllHaveIt(t *testing.T) {
	t.Parallel()
	etcd, receiver := Start(t), newSink(t)
	keyless := idle(t, etcd.Store("keyless"), nil, webhook.Config{}).run()
	keyless.createSix(spec{URL: receiver.url})
	keyless.untilAll("each is led", func(s webhook.Status) bool { return s.Leader == "keyless" })
	keyed := idle(t, etcd.Store("keyed"), nil, webhook.Config{Keys: [][]byte{key(1)}}).run()
	Until(t, "it leads one", func() bool {
		for _, seat := range Must(election.Seats(Context(t), keyed.st))(t) {
			if seat.Leader == "keyed" && seat.Election == "deliver" {
				return true
			}
		}
		return false
	})
	keyless.publish(1)
	keyless.untilAll("each has been called", func(s webhook.Status) bool { return s.Cursor == 1 })
	sealed := func() (count int) {
		for _, key := range etcd.Keys("/spec") {
			if regexp.MustCompile(`"sealed"`).MatchString(etcd.Value(key)) {
				count++
			}
		}
		return count
	}
	require.Zero(t, sealed())

	require.NoError(t, keyless.stop())
	Until(t, "all are encrypted", func() bool { return sealed() == 6 })
}

func TestSecretsThatAreLostOrDamagedCanBeGivenAnew(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	keyed := idle(t, etcd.Store("keyed"), nil, webhook.Config{Keys: [][]byte{key(1)}})
	requests := keyed.subscribe(spec{Headers: http.Header{"X-Key": {"old"}}})
	const stored = "/tenure/hooks/webhooks/crm/spec"
	etcd.Put(stored, regexp.MustCompile(`"data":"....`).ReplaceAllString(etcd.Value(stored), `"data":"AAAA`))
	keyed.run().publish(1)
	require.Contains(t, keyed.until("it says why", func(s webhook.Status) bool { return s.Blocked != "" }).Blocked, "do not decrypt")
	keyed.edit(func(s *spec) { s.Secret, s.Headers = aSecret, http.Header{"X-Key": {"mended"}} })
	require.Equal(t, "mended", expect(t, requests, 200, 1).Header.Get("X-Key"))
	require.Empty(t, keyed.cursorAt(1).Blocked)
	require.NoError(t, keyed.stop())

	keyless := idle(t, etcd.Store("keyless"), nil, webhook.Config{}).run()
	info := Must(keyless.crm.Get(ctx))(t)
	info.Secret = aSecret
	require.ErrorIs(t, keyless.Update(ctx, info), webhook.ErrNoKey, "the header's value would be lost")
	info.Headers = http.Header{"X-Key": {"new"}}
	_, err := keyless.Put(ctx, info.Spec)
	require.ErrorIs(t, err, webhook.ErrNoKey)
	require.NoError(t, keyless.Update(ctx, info))
	keyless.publish(1)
	require.NoError(t, verify(t, aSecret, expect(t, requests, 200, 2)))
}

func TestDeliveryGoesOnAfterALeaderWhoseClockWasFarAhead(t *testing.T) {
	etcd, good := single(t)
	requests := good.subscribe(spec{})
	good.publish(1)
	expect(t, requests, 500, 1)
	good.backingOff()
	require.NoError(t, good.stop())

	bad := idle(t, etcd.Store("bad"), schedulertest.NewClock(good.clock.Now().AddDate(1, 0, 0)), webhook.Config{}).run()
	expect(t, requests, 500, 1)
	bad.backingOff()
	bad.publish(1)
	bad.numbered(2)
	require.NoError(t, bad.stop())
	require.Empty(t, good.givenUp(), "neither retention nor MaxAge has acted on the wrong time")

	good.run().publish(1)
	expect(t, requests, 200, 1, 2, 3)
	good.cursorAt(3)
	events := all(t, good.orders.Events(Context(t), 2))
	require.WithinDuration(t, good.clock.Now(), events[0].Time, time.Millisecond)
	good.clock.Advance(73 * time.Hour)
	good.topicUntil("all have come of age", func(i webhook.TopicInfo) bool { return i.First == 4 })
}

func TestWhatWasOverdueAtATermsStartGoesAfterTheProbation(t *testing.T) {
	_, n := single(t)
	n.publish(1)
	n.numbered(1)
	require.NoError(t, n.stop())
	n.clock.Advance(100 * time.Hour)
	n.run()
	n.topicUntil("it has gone", func(i webhook.TopicInfo) bool { n.clock.Advance(time.Minute); return i.First == 2 })
}

func TestAllowanceTrimsOnlyWhatNoWebhookNeeds(t *testing.T) {
	etcd, n := single(t)
	requests := n.subscribe(spec{})
	n.publish(3)
	expect(t, requests, 200, 1, 2)
	status := n.cursorAt(2)
	require.WithinDuration(t, n.clock.Now(), status.WaitingSince, time.Millisecond)
	etcd.Put("/tenure/allowance", "1")
	n.topicUntil("two have gone", func(i webhook.TopicInfo) bool { return i.First == 3 })
	expect(t, requests, 200, 3)
	n.cursorAt(3)
	require.Empty(t, n.givenUp())
}
