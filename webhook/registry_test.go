package webhook_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

const aSecret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"

func key(b byte) []byte { return bytes.Repeat([]byte{b}, 32) }

func TestPutIsIdempotentAndUpdateIsConditional(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	n, ctx := idle(t, etcd.Store("a"), nil, webhook.Config{Keys: [][]byte{key(1)}}), Context(t)
	s := spec{Name: "crm", Topic: "orders", URL: "https://me:pass@receiver.test/in", Headers: http.Header{"X-Key": {"value"}}, Types: []string{}}
	secrets := make([]string, 5)
	var putting sync.WaitGroup
	for i := range secrets {
		putting.Go(func() {
			var err error
			secrets[i], err = n.Put(ctx, s)
			assert.NoError(t, err)
		})
	}
	putting.Wait()
	require.Equal(t, 1, strings.Count(strings.Join(secrets, " "), "whsec_"))
	_, err := n.Create(ctx, s)
	require.ErrorIs(t, err, store.ErrExists)

	stale := Must(n.crm.Get(ctx))(t)
	require.Equal(t, spec{Name: "crm", Topic: "orders", URL: "https://xxxxx@receiver.test/in", Headers: http.Header{"X-Key": nil}}, stale.Spec)
	require.Equal(t, []webhook.Info{stale}, all(t, n.Webhooks(ctx, webhook.Filter{})))
	require.NoError(t, n.crm.Pause(ctx))
	history := etcd.Record()
	s.Secret = strings.Join(secrets, "")
	Must(n.Put(ctx, s))(t)
	Must(n.Put(ctx, stale.Spec))(t)
	require.NoError(t, n.crm.Pause(ctx))
	require.Empty(t, history("/crm/"))

	stale.Rate = 1
	require.ErrorIs(t, n.Update(ctx, stale), store.ErrConflict)
	s.Topic = "other"
	_, err = n.Put(ctx, s)
	require.ErrorContains(t, err, "cannot be changed")
	s.Topic, s.URL = "orders", "https://xxxxx@elsewhere.test/"
	_, err = n.Put(ctx, s)
	require.ErrorContains(t, err, "for the same host")

	require.NoError(t, n.crm.Delete(ctx))
	require.ErrorIs(t, n.crm.Delete(ctx), store.ErrNotFound)
	require.ErrorIs(t, n.Update(ctx, stale), store.ErrNotFound)
	n.create(spec{URL: "https://receiver.test/"})
	require.ErrorIs(t, n.Update(ctx, stale), store.ErrConflict, "the same generation, of another incarnation")
}

func TestEditKeepsTheSecretsThatItDoesNotGive(t *testing.T) {
	_, n := single(t)
	receiver := newSink(t)
	secret := n.create(spec{URL: strings.Replace(receiver.url, "//", "//me:pass@", 1), Headers: http.Header{"Kept": {"1"}, "Dropped": {"2"}}})
	n.edit(func(s *spec) {
		s.URL += "/new"
		s.Headers.Del("Dropped")
		s.Headers.Set("Added", "3")
	})
	Must(n.crm.Test(Context(t)))(t)
	r := receiver.seen()[0]
	_, password, _ := r.BasicAuth()
	require.Equal(t, []string{"pass", "1", "", "3"}, []string{password, r.Header.Get("Kept"), r.Header.Get("Dropped"), r.Header.Get("Added")})
	require.NoError(t, verify(t, secret, r))

	moved := Must(n.crm.Get(Context(t)))(t)
	moved.URL = newSink(t).url
	require.ErrorContains(t, n.Update(Context(t), moved), "for the same host")

	n.edit(func(s *spec) { s.URL = receiver.url })
	Must(n.crm.Test(Context(t)))(t)
	require.Empty(t, receiver.seen()[1].Header.Get("Authorization"))
}

func TestBothSecretsSignDuringARotation(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{Secret: aSecret})
	newer := Must(n.crm.Rotate(Context(t), "", time.Minute))(t)
	require.Equal(t, newer, Must(n.crm.Rotate(Context(t), newer, time.Hour))(t))
	n.edit(func(s *spec) { s.Secret = aSecret }) // as a process that has not heard of it would
	n.until("the leader has it", func(s webhook.Status) bool { return s.Fresh })
	n.publish(1)
	during := expect(t, requests, 200, 1)
	require.NoError(t, verify(t, aSecret, during))
	require.NoError(t, verify(t, newer, during))

	n.clock.Advance(time.Minute)
	n.publish(1)
	after := expect(t, requests, 200, 2)
	require.Error(t, verify(t, aSecret, after))
	require.NoError(t, verify(t, newer, after))
}

func TestOnlyANodeWithTheKeyTakesAWebhook(t *testing.T) {
	t.Parallel()
	etcd, receiver := Start(t), newSink(t)
	keyless := idle(t, etcd.Store("keyless"), nil, webhook.Config{}).run()
	keyed := idle(t, etcd.Store("keyed"), nil, webhook.Config{Keys: [][]byte{key(1)}})
	history := etcd.Record()
	for name := range strings.FieldsSeq("crm b c d e f g h") {
		keyed.create(spec{Name: name, URL: receiver.url, Secret: aSecret, Headers: http.Header{"X-Key": {"hush"}}})
	}
	keyless.publish(1)
	keyless.numbered(1)
	keyless.edit(func(s *spec) { s.Rate = 100 })
	_, err := keyless.crm.Rotate(Context(t), "", 0)
	require.ErrorIs(t, err, webhook.ErrNoKey)

	keyed.run()
	Until(t, "each has been called", func() bool { return len(receiver.seen()) == 8 })
	require.NoError(t, verify(t, aSecret, receiver.seen()[0]))
	for _, e := range history("@tenure.webhooks") {
		require.NotContains(t, string(e.Kv.GetValue()), "keyless")
	}
	for _, e := range history("") {
		require.NotContains(t, string(e.Kv.GetValue()), aSecret[6:])
		require.NotContains(t, string(e.Kv.GetValue()), "hush")
	}
}

func TestKeysCanBeRotated(t *testing.T) {
	t.Parallel()
	etcd, receiver := Start(t), newSink(t)
	with := func(keys ...[]byte) *node { return idle(t, etcd.Store(""), nil, webhook.Config{Keys: keys}) }
	with().create(spec{Name: "plain", URL: receiver.url, Secret: aSecret})
	with(key(1)).create(spec{URL: receiver.url, Secret: aSecret})
	with(key(3)).create(spec{Name: "foreign", URL: receiver.url})

	resealed, err := with(key(2), key(1)).Reseal(Context(t))
	require.Equal(t, 2, resealed)
	require.ErrorIs(t, err, webhook.ErrNoKey)
	require.ErrorContains(t, err, `"foreign"`)
	require.NotContains(t, etcd.Value("/tenure/hooks/webhooks/plain/spec"), "whsec_")

	n := with(key(2)).run()
	n.publish(1)
	require.EqualValues(t, 1, n.cursorAt(1).Info.Generation)
	require.NoError(t, verify(t, aSecret, receiver.seen()[0]))

	// Sealed secrets are of no use under another name.
	etcd.Put("/tenure/hooks/webhooks/plain/spec", etcd.Value("/tenure/hooks/webhooks/crm/spec"))
	_, err = n.Webhook("plain").Test(Context(t))
	require.ErrorIs(t, err, store.ErrCorrupt)
}

func TestSimilarNamesDoNotTouch(t *testing.T) {
	etcd, n := single(t)
	sinks := map[string]*sink{}
	for _, name := range []string{"a", "a-1", "a/spec", "é\n%"} {
		sinks[name] = newSink(t)
		n.create(spec{Name: name, Topic: name, URL: sinks[name].url})
	}
	require.NoError(t, n.Webhook("a").Delete(Context(t)))
	require.NoError(t, n.Topic("a").Delete(Context(t)))
	require.Empty(t, etcd.Keys("/a/"))
	delete(sinks, "a")
	require.Len(t, all(t, n.Webhooks(Context(t), webhook.Filter{})), 3)
	for name, s := range sinks {
		Must(n.Publish(Context(t), event{Topic: name, Type: "x"}))(t)
		Until(t, "it arrives", func() bool { return len(s.seen()) == 1 })
		require.Equal(t, name, Must(url.PathUnescape(s.seen()[0].Header.Get("Tenure-Topic")))(t))
	}
}

func TestCorruptStateIsReportedAndTheRestRuns(t *testing.T) {
	etcd, n := single(t)
	ctx, requests := Context(t), n.subscribe(spec{})
	n.subscribe(spec{Name: "broken"})
	etcd.Put("/tenure/hooks/webhooks/broken/spec", "{")
	_, err := n.Webhook("broken").Get(ctx)
	require.ErrorIs(t, err, store.ErrCorrupt)
	require.NoError(t, n.Webhook("broken").Delete(ctx))

	etcd.Put("/tenure/hooks/webhooks/crm/cursor", "[]")
	Must(n.PublishMany(ctx, []event{{Topic: "orders", Type: "x", ID: "damaged"}, {Topic: "orders", Type: "x"}}))(t)
	n.numbered(2)
	_, err = n.crm.Status(ctx)
	require.ErrorIs(t, err, store.ErrCorrupt)
	etcd.Delete("/tenure/events/orders/payloads/damaged")
	require.NoError(t, n.crm.Seek(ctx, webhook.Position{Oldest: true}))
	expect(t, requests, 200, 2)
	require.Equal(t, []run{{1, 1, webhook.Expired}}, n.givenUp())
}

func TestUnknownFieldsAreKept(t *testing.T) {
	etcd, n := single(t)
	require.NoError(t, n.stop())
	requests := n.subscribe(spec{})
	keys := []string{"/tenure/hooks/webhooks/crm/spec", "/tenure/hooks/webhooks/crm/cursor"}
	for _, key := range keys {
		etcd.Put(key, `{"later":1,`+etcd.Value(key)[1:])
	}
	n.run().edit(func(s *spec) { s.Parallel = 2 })
	n.publish(1)
	expect(t, requests, 200, 1)
	n.cursorAt(1)
	for _, key := range keys {
		require.Contains(t, etcd.Value(key), `"later":1`)
	}
}

func TestBadInputIsRefusedAndNothingIsStored(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	n, ctx := idle(t, etcd.Store("a"), nil, webhook.Config{}), Context(t)
	history := etcd.Record()
	for cause, change := range map[string]func(*spec){
		"Name is empty":               func(s *spec) { s.Name = "" },
		"Topic is too large":          func(s *spec) { s.Topic = strings.Repeat("t", 257) },
		"must start with http://":     func(s *spec) { s.URL = "file:///etc/passwd" },
		"has no host":                 func(s *spec) { s.URL = "https:///x" },
		"user info is not valid":      func(s *spec) { s.URL = "https://u:p%FFq@receiver.test" },
		"port must be":                func(s *spec) { s.URL = "https://receiver.test:70000" },
		`must start with "whsec_"`:    func(s *spec) { s.Secret = "hunter2" },
		"not base64":                  func(s *spec) { s.Secret = aSecret + "\n" },
		"holds 3 bytes":               func(s *spec) { s.Secret = "whsec_YWJj" },
		"has a line break":            func(s *spec) { s.Headers = http.Header{"X-A": {"a\r\nX-B: b"}} },
		`starts "X-Key" is not valid`: func(s *spec) { s.Headers = http.Header{"X-Key hunter2": {"a"}} },
		`"Webhook-Id" is reserved`:    func(s *spec) { s.Headers = http.Header{"webhook-id": {"a"}} },
		`"Tenure-Token" is reserved`:  func(s *spec) { s.Headers = http.Header{"TENURE-TOKEN": {"1"}} },
		`"Host" is reserved`:          func(s *spec) { s.Headers = http.Header{"Host": {"a"}} },
		"has no value":                func(s *spec) { s.Headers = http.Header{"X-A": nil} },
		"Headers is too large":        func(s *spec) { s.Headers = http.Header{"X-A": {strings.Repeat("a", 9000)}} },
		"Parallel is 65":              func(s *spec) { s.Parallel = 65 },
		"Rate is NaN":                 func(s *spec) { s.Rate = math.NaN() },
		"Timeout is -1s":              func(s *spec) { s.Timeout = -time.Second },
		"a pattern in Types":          func(s *spec) { s.Types = []string{""} },
		"own topic":                   func(s *spec) { s.AlertTopic = s.Topic },
		"at most one of":              func(s *spec) { s.Start = webhook.Position{Oldest: true, Number: 1} },
		"event 5 does not exist":      func(s *spec) { s.Start.Number = 5 },
	} {
		s := spec{Name: "crm", Topic: "orders", URL: "https://receiver.test/"}
		change(&s)
		secret, err := n.Put(ctx, s)
		require.ErrorContains(t, err, cause)
		require.Empty(t, secret)
	}
	for cause, e := range map[string]event{
		"Topic is empty":       {Type: "x"},
		"Type is empty":        {Topic: "t"},
		`cannot contain '\n'`:  {Topic: "t", Type: "a\nb"},
		`cannot contain '.'`:   {Topic: "t", Type: "x", ID: "a.b"},
		"Payload is too large": {Topic: "t", Type: "x", Payload: make([]byte, 512<<10+1)},
		"is not a media type":  {Topic: "t", Type: "x", ContentType: "a/b\r\n"},
	} {
		receipts, err := n.PublishMany(ctx, []event{{Topic: "t", Type: "fine"}, e})
		require.ErrorContains(t, err, cause)
		require.Equal(t, store.NotStored, receipts[0].Outcome)
		_, err = n.st.Commit(ctx, n.PublishWrite(e))
		require.ErrorContains(t, err, cause)
	}
	require.ErrorContains(t, n.orders.Configure(ctx, webhook.TopicConfig{MaxBytes: -1}), "MaxBytes")
	require.Empty(t, append(history("/hooks/"), history("/gates/")...))

	for cause, cfg := range map[string]webhook.Config{
		"must have 32": {Keys: [][]byte{[]byte("short")}},
		"AllowNets":    {AllowNets: []netip.Prefix{{}}},
		"Proxy":        {Proxy: &url.URL{Path: "proxy:3128"}},
		"Grace":        {Grace: -1},
	} {
		_, err := webhook.New(n.st, cfg)
		require.ErrorContains(t, err, cause)
	}
	_, err := webhook.New(nil, webhook.Config{})
	require.ErrorContains(t, err, "the store is nil")
}

func TestLeaderWithAKeyEncryptsWhatItFindsInTheClear(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	keyless := idle(t, etcd.Store("keyless"), nil, webhook.Config{})
	requests := keyless.subscribe(spec{Secret: aSecret})
	idle(t, etcd.Store("keyed"), nil, webhook.Config{Keys: [][]byte{key(1)}}).run().publish(1)
	require.NoError(t, verify(t, aSecret, expect(t, requests, 200, 1)))
	require.EqualValues(t, 1, keyless.cursorAt(1).Info.Generation)
	require.NotContains(t, etcd.Value("/tenure/hooks/webhooks/crm/spec"), "whsec_")
}

func TestWouldChangeSeesSecretsAndWritesNothing(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	n := idle(t, etcd.Store("a"), nil, webhook.Config{})
	s := spec{Name: "crm", Topic: "orders", URL: "https://receiver.test/", Headers: http.Header{"X-Key": {"1"}}}
	require.True(t, Must(n.WouldChange(Context(t), s))(t))
	require.Empty(t, etcd.Keys("/crm/"))
	n.create(s)
	require.False(t, Must(n.WouldChange(Context(t), s))(t))
	s.Headers.Set("X-Key", "2")
	require.True(t, Must(n.WouldChange(Context(t), s))(t))
	s.Topic = "other"
	_, err := n.WouldChange(Context(t), s)
	require.ErrorContains(t, err, "cannot be changed")
}

func TestStatusesAgreeWithEachStatus(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	n := idle(t, etcd.Store("a"), nil, webhook.Config{})
	var want []webhook.Status
	for i := range 60 {
		n.create(spec{Name: fmt.Sprintf("%02d", i), URL: "https://receiver.test/"})
		n.publish(1)
	}
	require.NoError(t, n.Webhook("30").Replay(Context(t), 1, 1))
	for i := range 60 {
		want = append(want, Must(n.Webhook(fmt.Sprintf("%02d", i)).Status(Context(t)))(t))
		require.EqualValues(t, 60-i, want[i].Lag)
	}
	require.Equal(t, want, all(t, n.Statuses(Context(t), webhook.Filter{})))

	etcd.Put("/tenure/hooks/webhooks/07/cursor", "?")
	listed := 0
	for s, err := range n.Statuses(Context(t), webhook.Filter{}) {
		require.Equal(t, s.Info.Name == "07", errors.Is(err, store.ErrCorrupt))
		listed++
	}
	require.Equal(t, 60, listed)
}

func TestFilterSelectsByPrefixAndTopic(t *testing.T) {
	_, n := single(t)
	for name, topic := range map[string]string{"ann/crm": "a", "ann/erp": "b", "anna/crm": "a", "ann": "a"} {
		Must(n.Create(Context(t), spec{Name: name, Topic: topic, URL: "https://receiver.test"}))(t)
	}
	for filter, want := range map[webhook.Filter][]string{
		{Prefix: "ann/"}:             {"ann/crm", "ann/erp"},
		{Prefix: "ann/", Topic: "a"}: {"ann/crm"},
		{Topic: "b"}:                 {"ann/erp"},
		{Prefix: "bob/"}:             nil,
	} {
		var listed, described []string
		for _, info := range all(t, n.Webhooks(Context(t), filter)) {
			listed = append(listed, info.Name)
		}
		for _, status := range all(t, n.Statuses(Context(t), filter)) {
			described = append(described, status.Info.Name)
		}
		require.Equal(t, want, listed, filter)
		require.Equal(t, want, described, filter)
	}
}
