package archive_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A receiver refuses the events whose payload says so, until it is mended.
type receiver struct {
	url      string
	mended   atomic.Bool
	mu       sync.Mutex
	accepted []int
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		payload, _ := io.ReadAll(request.Body)
		if strings.Contains(string(payload), "fail") && !r.mended.Load() {
			http.Error(w, "no", http.StatusInternalServerError)
			return
		}
		number, _ := strconv.Atoi(request.Header.Get("Tenure-Event-Number"))
		assert.Contains(t, string(payload), fmt.Sprintf(" %d.", number))
		r.mu.Lock()
		defer r.mu.Unlock()
		r.accepted = append(r.accepted, number)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// take waits for so many events, and forgets them.
func (r *receiver) take(t *testing.T, count int) (numbers []int) {
	Until(t, "the events have arrived", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.accepted) >= count {
			numbers, r.accepted = r.accepted, nil
		}
		return numbers != nil
	})
	return numbers
}

func numbers(first, last int) (all []int) {
	for n := first; n <= last; n++ {
		all = append(all, n)
	}
	return all
}

// publish outwaits a topic that is full.
func (s *shop) publish(what string, first, last int) {
	for _, n := range numbers(first, last) {
		event := webhook.Event{Topic: "orders", Type: "paid", ID: fmt.Sprint("e-", n), Payload: fmt.Appendf(nil, `"%s %d."`, what, n), Labels: webhook.Labels{"order": fmt.Sprint(n)}}
		Until(s.t, "the topic takes it", func() bool {
			_, err := s.hooks.Publish(s.ctx, event)
			require.True(s.t, err == nil || errors.Is(err, webhook.ErrTopicFull), err)
			return err == nil
		})
	}
	Until(s.t, "they have numbers", func() bool { return Must(s.hooks.Topic("orders").Get(s.ctx))(s.t).Last == int64(last) })
}

func (s *shop) subscribe(spec webhook.Spec, cfg webhook.TopicConfig) (webhook.TopicRef, webhook.Ref) {
	cfg.MaxEvents, cfg.Dedup = 20, time.Nanosecond
	spec.Name, spec.Topic, spec.MaxAttempts = "crm", "orders", 1
	require.NoError(s.t, s.hooks.Topic("orders").Configure(s.ctx, cfg))
	Must(s.hooks.Create(s.ctx, spec))(s.t)
	return s.hooks.Topic("orders"), s.hooks.Webhook("crm")
}

func (s *shop) awaitMove(topic webhook.TopicRef) {
	Until(s.t, "the events have left etcd", func() bool { return Must(topic.Get(s.ctx))(s.t).Bytes <= 20*int64(len(`"fail 100."`)) })
}

func TestEventsThatAreOwedLeaveEtcdAndAreDeliveredOnce(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s, r := newShop(t, kind), newReceiver(t)
		// What a webhook needs outlasts even the archive's retention.
		topic, hook := s.subscribe(webhook.Spec{URL: r.url}, webhook.TopicConfig{ArchiveFor: time.Nanosecond})
		keepsUp := newReceiver(t)
		Must(s.hooks.Create(s.ctx, webhook.Spec{Name: "other", Topic: "orders", URL: keepsUp.url}))(t)
		require.NoError(t, hook.Pause(s.ctx))
		s.publish("x", 1, 200)
		s.awaitMove(topic)
		require.Equal(t, numbers(1, 200), keepsUp.take(t, 200))
		require.ErrorIs(t, archive.Detach(s.ctx, s.st), archive.ErrOwed)

		s.db.Fail()
		require.NoError(t, hook.Resume(s.ctx))
		Until(t, "it says what it lacks", func() bool { return strings.Contains(Must(hook.Status(s.ctx))(t).Blocked, "archive") })
		s.db.Mend()
		require.Equal(t, numbers(1, 200), r.take(t, 200))
		require.Zero(t, Must(hook.Status(s.ctx))(t).GivenUp)
		Until(t, "retention has taken them", func() bool { return s.db.Count(t, "tenure_events") <= 20 })
		_, err := topic.Event(s.ctx, "e-1")
		require.ErrorIs(t, err, store.ErrNotFound)
	})
}

func TestAnEventAndItsFailureAreFoundLongAfter(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s, r := newShop(t, kind), newReceiver(t)
		topic, hook := s.subscribe(webhook.Spec{URL: r.url, LogCount: 10}, webhook.TopicConfig{})
		s.publish("fail", 1, 1)
		want := Must(topic.Event(s.ctx, "e-1"))(t)
		s.publish("x", 2, 300)
		r.take(t, 299)
		s.awaitMove(topic)
		log := func(f webhook.LogFilter) []webhook.LogEntry { return Must(seq.Collect(hook.Log(s.ctx, f), 0))(t) }
		Until(t, "the failure has left etcd's log", func() bool {
			return len(log(webhook.LogFilter{Outcome: webhook.CallFailed, SkipArchive: true})) == 0 && Must(hook.Status(s.ctx))(t).Cursor == 300
		})
		Until(t, "every call is logged", func() bool { return len(log(webhook.LogFilter{})) == 300 })
		require.Equal(t, "e-1", log(webhook.LogFilter{Outcome: webhook.CallFailed})[0].ID)

		require.Equal(t, want, Must(topic.Event(s.ctx, "e-1"))(t))
		require.Equal(t, []webhook.EventInfo{want}, Must(s.hooks.FindEvents(s.ctx, "e-1"))(t))
		require.Len(t, Must(seq.Collect(topic.Events(s.ctx, 0), 0))(t), 300)
		for _, n := range []string{"1", "300"} {
			require.Len(t, Must(seq.Collect(topic.Select(s.ctx, webhook.EventFilter{Labels: webhook.Labels{"order": n}}), 0))(t), 1)
			require.Len(t, Must(s.hooks.FindLabelled(s.ctx, "order="+n))(t), 1)
		}
		require.Equal(t, []webhook.EventInfo{want}, Must(seq.Collect(topic.Select(s.ctx, webhook.EventFilter{Until: want.Time}), 0))(t))
		fate := Must(hook.Fate(s.ctx, "e-1"))(t)
		require.Equal(t, []any{webhook.FateGivenUp, 1}, []any{fate.State, len(fate.Attempts)})
		require.Equal(t, webhook.FateDelivered, Must(hook.Fate(s.ctx, "e-2"))(t).State)

		r.mended.Store(true)
		require.EqualValues(t, 1, Must(hook.RetryGivenUp(s.ctx))(t))
		require.Equal(t, []int{1}, r.take(t, 1))
		require.NoError(t, hook.Replay(s.ctx, 5, 50))
		require.Equal(t, numbers(5, 50), r.take(t, 46))

		require.NoError(t, errors.Join(hook.Delete(s.ctx), topic.Delete(s.ctx)))
		s.publish("anew", 1, 1)
		require.Contains(t, string(Must(topic.Event(s.ctx, "e-1"))(t).Payload), "anew")
		s.caughtUp()
		require.Equal(t, []int{1, 1, 0}, []int{s.db.Count(t, "tenure_events"), s.db.Count(t, "tenure_event_labels"), s.db.Count(t, "tenure_calls")})
	})
}
