package webhook_test

import (
	"cmp"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestMain(m *testing.M) { Main(m) }

type (
	spec  = webhook.Spec
	event = webhook.Event
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// A node is a registry, with the webhook "crm" and the topic "orders" at hand.
type node struct {
	*webhook.Registry
	crm    webhook.Ref
	orders webhook.TopicRef
	t      *testing.T
	st     *store.Store
	clock  *schedulertest.Clock // nil for the wall clock
	stop   func() error
}

func idle(t *testing.T, st *store.Store, clock *schedulertest.Clock, cfg webhook.Config) *node {
	cfg.AllowNets, cfg.Grace = loopback, cmp.Or(cfg.Grace, time.Millisecond)
	r := Must(webhook.New(st, cfg))(t)
	if clock != nil {
		r.SetClock(clock)
	}
	return &node{Registry: r, crm: r.Webhook("crm"), orders: r.Topic("orders"), t: t, st: st, clock: clock}
}

func (n *node) run() *node {
	n.stop = Run(n.t, n.Run)
	return n
}

// single starts one node on a clock that moves by hand.
func single(t *testing.T) (*Etcd, *node) {
	t.Parallel()
	etcd := Start(t)
	return etcd, idle(t, etcd.Store("a"), schedulertest.NewClock(time.Now()), webhook.Config{}).run()
}

// peer is another node on the same clock. It does not run yet.
func (n *node) peer(etcd *Etcd, name string) *node {
	return idle(n.t, etcd.Store(name), n.clock, webhook.Config{})
}

func (n *node) create(s spec) (secret string) {
	n.t.Helper()
	s.Name, s.Topic = cmp.Or(s.Name, "crm"), cmp.Or(s.Topic, "orders")
	return Must(n.Create(Context(n.t), s))(n.t)
}

// subscribe creates a webhook whose calls the test answers.
func (n *node) subscribe(s spec) <-chan request {
	n.t.Helper()
	url, requests := puppet(n.t)
	s.URL = url
	n.create(s)
	return requests
}

func (n *node) edit(change func(*spec)) {
	n.t.Helper()
	info := Must(n.crm.Get(Context(n.t)))(n.t)
	change(&info.Spec)
	require.NoError(n.t, n.Update(Context(n.t), info))
}

func (n *node) publish(count int) {
	n.t.Helper()
	events := make([]event, count)
	for i := range events {
		events[i] = event{Topic: "orders", Type: "order.paid", Payload: []byte("0123456789")}
	}
	Must(n.PublishMany(Context(n.t), events))(n.t)
}

func (n *node) status() webhook.Status {
	n.t.Helper()
	return Must(n.crm.Status(Context(n.t)))(n.t)
}

func (n *node) until(what string, holds func(webhook.Status) bool) (s webhook.Status) {
	n.t.Helper()
	Until(n.t, what, func() bool { s = n.status(); return holds(s) })
	return s
}

func (n *node) cursorAt(number int64) webhook.Status {
	n.t.Helper()
	return n.until("the cursor is at "+strconv.FormatInt(number, 10), func(s webhook.Status) bool { return s.Cursor == number })
}

// backingOff waits until a failure has been saved, and returns the wait that follows.
func (n *node) backingOff() time.Duration {
	n.t.Helper()
	s := n.until("it backs off", func(s webhook.Status) bool { return s.NextAttempt.After(n.clock.Now()) })
	return s.NextAttempt.Sub(n.clock.Now())
}

func (n *node) retry() { n.t.Helper(); n.clock.Advance(n.backingOff()) }

func (n *node) topicUntil(what string, holds func(webhook.TopicInfo) bool) (info webhook.TopicInfo) {
	n.t.Helper()
	Until(n.t, what, func() bool { info = Must(n.orders.Get(Context(n.t)))(n.t); return holds(info) })
	return info
}

func (n *node) numbered(last int64) {
	n.t.Helper()
	n.topicUntil("they have numbers", func(i webhook.TopicInfo) bool { return i.Last == last })
}

type run struct {
	first, last int64
	reason      webhook.Reason
}

func (n *node) givenUp() (runs []run) {
	n.t.Helper()
	for _, g := range all(n.t, n.crm.GivenUp(Context(n.t))) {
		runs = append(runs, run{g.First, g.Last, g.Reason})
	}
	return runs
}

func all[T any](t *testing.T, values iter.Seq2[T, error]) (list []T) {
	t.Helper()
	for value, err := range values {
		require.NoError(t, err)
		list = append(list, value)
	}
	return list
}

// A request is a call, perhaps waiting to be told its answer.
type request struct {
	*http.Request
	body   []byte
	answer chan http.HandlerFunc
}

func (r request) number() int64 { return r.integer("Tenure-Event-Number") }
func (r request) token() int64  { return r.integer("Tenure-Token") }

func (r request) integer(header string) int64 {
	n, _ := strconv.ParseInt(r.Header.Get(header), 10, 64)
	return n
}

func (r request) reply(code int) {
	r.answer <- func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func serve(t *testing.T, handle func(http.ResponseWriter, request)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			handle(w, request{r, body, make(chan http.HandlerFunc, 1)})
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// puppet hands each call to the test, and holds it until it is answered.
func puppet(t *testing.T) (url string, requests <-chan request) {
	arrivals := make(chan request, 1000)
	return serve(t, func(w http.ResponseWriter, r request) {
		arrivals <- r
		select {
		case answer := <-r.answer:
			answer(w, r.Request)
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}), arrivals
}

// expect answers the next calls with a code, and checks their numbers.
func expect(t *testing.T, requests <-chan request, code int, numbers ...int64) (last request) {
	t.Helper()
	for _, number := range numbers {
		last = Receive(t, requests)
		require.Equal(t, number, last.number())
		last.reply(code)
	}
	return last
}

// A sink accepts every call, and keeps it.
type sink struct {
	url string

	mu       sync.Mutex
	requests []request
}

func newSink(t *testing.T) *sink {
	s := &sink{}
	s.url = serve(t, func(_ http.ResponseWriter, r request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, r)
	})
	return s
}

func (s *sink) seen() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *sink) numbers() (numbers []int64) {
	for _, r := range s.seen() {
		numbers = append(numbers, r.number())
	}
	return numbers
}

func span(first, last int64) (numbers []int64) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}
