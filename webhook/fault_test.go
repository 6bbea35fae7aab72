package webhook_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// faulty starts a node that can be cut off, or frozen with its lease still alive.
func faulty(t *testing.T, etcd *Etcd, name string) (*node, *proxy.Proxy) {
	st, link := etcd.Faulty(store.Config{Node: name, Timeout: 2 * Patience})
	n := idle(t, st, nil, webhook.Config{}).run()
	t.Cleanup(link.Mend)
	return n, link
}

func TestCleanStopRepeatsNothing(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a := idle(t, etcd.Store("a"), nil, webhook.Config{Grace: Patience}).run()
	requests := a.subscribe(spec{})
	a.publish(5)
	expect(t, requests, 200, 1)
	second := Receive(t, requests)
	stopped := Go(a.stop)
	Until(t, "it drains", func() bool { return len(etcd.Keys("/groups/"))+len(etcd.Keys("@tenure.topics")) == 0 })
	second.reply(200)
	require.NoError(t, Receive(t, stopped))
	require.Empty(t, etcd.Leased())

	a.peer(etcd, "b").run()
	require.Greater(t, expect(t, requests, 200, 3, 4, 5).token(), second.token())
}

func TestCallCutOffByAStopIsNotCharged(t *testing.T) {
	etcd, a := single(t)
	requests := a.subscribe(spec{MaxAttempts: 1})
	a.publish(1)
	Receive(t, requests)
	require.NoError(t, a.stop())
	b := a.peer(etcd, "b").run()
	expect(t, requests, 200, 1)
	require.Zero(t, b.cursorAt(1).GivenUp)
}

func TestAttemptLimitHoldsAcrossAHandover(t *testing.T) {
	etcd, a := single(t)
	requests := a.subscribe(spec{MaxAttempts: 3})
	a.publish(1)
	expect(t, requests, 403, 1)
	a.retry()
	expect(t, requests, 403, 1)
	a.backingOff()
	require.NoError(t, a.stop())

	b := a.peer(etcd, "b").run()
	b.retry()
	expect(t, requests, 403, 1)
	require.Len(t, b.cursorAt(1).Attempts, 3)
	require.Equal(t, 3, all(t, b.crm.GivenUp(Context(t)))[0].Attempts)
}

func TestHandoversBackAndForthRepeatNothing(t *testing.T) {
	t.Parallel()
	etcd, receiver := Start(t), newSink(t)
	nodes := []*node{idle(t, etcd.Store("a"), nil, webhook.Config{Grace: Patience}).run(), idle(t, etcd.Store("b"), nil, webhook.Config{Grace: Patience}).run()}
	nodes[0].create(spec{URL: receiver.url})
	for round := range int64(10) {
		n := nodes[round%2]
		n.publish(50)
		require.NoError(t, n.stop())
		n.run()
	}
	nodes[0].cursorAt(500)
	require.Equal(t, span(1, 500), receiver.numbers())
}

// The old leader hears nothing from etcd, so only its fence stands in the way.
func TestFailureOfADeletedWebhookDoesNotReachItsSuccessor(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	old, link := faulty(t, etcd, "old")
	operator := old.peer(etcd, "operator")
	requests := operator.subscribe(spec{MaxAttempts: 1, AlertTopic: "alerts"})
	operator.publish(2)
	expect(t, requests, 200, 1)
	held := Receive(t, requests)
	operator.cursorAt(1)
	Must(old.st.Commit(Context(t), store.NewCollection[int](old.st, "barrier").Create("x", 0)))(t)

	link.Hold(proxy.Replies)
	require.NoError(t, operator.crm.Delete(Context(t)))
	operator.subscribe(spec{})
	require.NoError(t, operator.crm.Pause(Context(t)))
	history := etcd.Record()
	held.reply(500)
	Until(t, "its save has reached etcd", func() bool { return len(history("/lanes/")) > 0 })
	link.Mend()
	require.NoError(t, old.stop())

	require.Empty(t, append(history("/webhooks/crm/"), history("/deliveries/")...))
	require.Empty(t, history("alerts"))
	require.Equal(t, webhook.Status{Info: operator.status().Info, Fresh: true, Cursor: 2}, operator.status())
}

func TestDeposedLeaderDoesNotMoveTheCursor(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	old, link := faulty(t, etcd, "old")
	operator := old.peer(etcd, "operator")
	requests := operator.subscribe(spec{MaxAttempts: 1})
	operator.publish(2)
	expect(t, requests, 200, 1)
	held := Receive(t, requests)
	operator.cursorAt(1)
	Must(old.st.Commit(Context(t), store.NewCollection[int](old.st, "barrier").Create("x", 0)))(t)

	link.Hold(proxy.Replies)
	etcd.Delete("/tenure/elections/@tenure.webhooks/")
	history := etcd.Record()
	held.reply(500)
	Until(t, "its save has reached etcd", func() bool { return len(history("/lanes/")) > 0 })
	require.Empty(t, history("/crm/cursor"))
	link.Mend()
	require.Greater(t, expect(t, requests, 200, 2).token(), held.token())
}

func TestLeaderThatIsCutOffSendsAtMostOneWindow(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a, link := faulty(t, etcd, "a")
	b, receiver := a.peer(etcd, "b"), newSink(t)
	var cut sync.Once
	b.create(spec{Window: 10, URL: serve(t, func(_ http.ResponseWriter, r request) {
		if r.number() == 15 {
			cut.Do(link.Cut)
		}
		receiver.mu.Lock()
		defer receiver.mu.Unlock()
		receiver.requests = append(receiver.requests, r)
	})})
	b.publish(100)
	Until(t, "it is cut off", func() bool { return len(receiver.seen()) >= 15 })
	saved := b.status().Cursor
	etcd.RevokeLeaseOf(etcd.Keys("@tenure.webhooks")[0])
	etcd.Delete("/tenure/groups/")
	b.run().cursorAt(100)

	byToken := map[int64][]int64{}
	for _, r := range receiver.seen() {
		byToken[r.token()] = append(byToken[r.token()], r.number())
	}
	first, second := byToken[receiver.seen()[0].token()], byToken[b.status().Token]
	require.Equal(t, span(1, int64(len(first))), first)
	require.Equal(t, span(second[0], 100), second)
	require.Greater(t, second[0], saved)
	require.LessOrEqual(t, len(first)+len(second)-100, 10, "repeats")
}

func TestLostReplyToASaveRecordsALossOnce(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a, link := faulty(t, etcd, "a")
	b := a.peer(etcd, "b")
	requests, held := b.subscribe(spec{MaxAttempts: 1, Parallel: 3}), map[int64]request{}
	b.publish(3)
	for range 3 {
		r := Receive(t, requests)
		held[r.number()] = r
	}
	held[3].reply(200)
	b.until("that is saved", func(s webhook.Status) bool { return len(s.Attempts) == 1 })
	Must(a.st.Commit(Context(t), store.NewCollection[int](a.st, "barrier").Create("x", 0)))(t)

	link.Hold(proxy.Replies)
	held[2].reply(500)
	b.until("that is saved too", func(s webhook.Status) bool { return s.GivenUp == 1 })
	etcd.Compact() // so that the leader cannot learn the result
	link.Hangup()
	held[1].reply(200)
	require.EqualValues(t, 1, b.cursorAt(3).GivenUp)
	require.Equal(t, []run{{2, 2, webhook.Exhausted}}, b.givenUp())
}

func TestNewLeaderCatchesUpBeforeItSends(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a := idle(t, etcd.Store("a"), nil, webhook.Config{}).run() // the name that "crm" prefers
	requests := a.subscribe(spec{})
	a.publish(2)
	first := Receive(t, requests)
	st, tap := etcd.Tapped("b")
	saves := tap.HoldChanges("/crm/cursor")
	b := idle(t, st, nil, webhook.Config{}).run()
	Until(t, "b has joined", func() bool { return len(etcd.Keys("/groups/")) == 2 })

	first.reply(200)
	expect(t, requests, 200, 2)
	a.cursorAt(2)
	require.NoError(t, a.stop())
	b.until("b leads", func(s webhook.Status) bool { return s.Leader == "b" })
	b.publish(1)
	b.status() // more round trips than it would need to send
	require.Empty(t, requests)
	saves.Release()
	expect(t, requests, 200, 3)
}

func TestRollingRestartUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	var nodes []*node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, idle(t, etcd.Store(name), nil, webhook.Config{Grace: Patience}).run())
	}
	publisher, sinks := idle(t, etcd.Store("publisher"), nil, webhook.Config{}), make([]*sink, 6)
	for i := range sinks {
		sinks[i] = newSink(t)
		publisher.create(spec{Name: fmt.Sprint("hook-", i), URL: sinks[i].url, Timeout: Patience})
	}
	var published []string
	stop := Run(t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			receipt, err := publisher.Publish(Context(t), event{Topic: "orders", Type: "x"})
			if published = append(published, receipt.ID); err != nil {
				return err
			}
		}
		return nil
	})
	for _, n := range slices.Concat(nodes, nodes) {
		for _, step := range []func(){func() { require.NoError(t, n.stop()) }, func() { n.run() }} {
			before := len(sinks[0].seen())
			step()
			Until(t, "more has arrived", func() bool { return len(sinks[0].seen()) > before+20 })
		}
	}
	require.NoError(t, stop())

	terms := map[int64]bool{}
	for _, s := range sinks {
		Until(t, "all has arrived", func() bool { return slices.Contains(s.numbers(), int64(len(published))) })
		var ids []string
		for _, r := range s.seen() {
			ids, terms[r.token()] = append(ids, r.Header.Get("webhook-id")), true
		}
		require.Equal(t, published, ids)
	}
	require.Greater(t, len(terms), len(sinks), "the webhooks did move")
}

// Each publisher makes its event, and is then held up while later ones commit.
func TestDelayedPublishersAreNotSkipped(t *testing.T) {
	t.Parallel()
	etcd, receiver := Start(t), newSink(t)
	n := idle(t, etcd.Store("a"), nil, webhook.Config{}).run()
	n.create(spec{URL: receiver.url})
	var publishers sync.WaitGroup
	for p := range 4 {
		st, link := etcd.Faulty(store.Config{Timeout: 2 * Patience})
		slow := idle(t, st, nil, webhook.Config{})
		publishers.Go(func() {
			for i := range 10 {
				held := link.HoldRequestWith("slow")
				done := Go(func() error {
					_, err := slow.Publish(Context(t), event{Topic: "orders", Type: "slow", Payload: fmt.Append(nil, p, i)})
					return err
				})
				<-held
				quick, err := n.Publish(Context(t), event{Topic: "orders", Type: "quick"})
				assert.NoError(t, err)
				Until(t, "a later event has arrived", func() bool {
					return slices.ContainsFunc(receiver.seen(), func(r request) bool { return r.Header.Get("webhook-id") == quick.ID })
				})
				link.Release(proxy.Requests)
				assert.NoError(t, <-done)
			}
		})
	}
	publishers.Wait()
	n.cursorAt(80)
	require.Equal(t, span(1, 80), receiver.numbers())
	bodies := map[string]bool{}
	for _, r := range receiver.seen() {
		bodies[string(r.body)] = true
	}
	require.Len(t, bodies, 41)
}

func TestCreatePublishAndDeleteRace(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		t.Run(fmt.Sprint("frozen=", frozen), func(t *testing.T) {
			t.Parallel()
			race(t, frozen)
		})
	}
}

// race runs 200 incarnations of one webhook. Each has a URL of its own, and fails
// some calls, so that it leaves records.
func race(t *testing.T, frozen bool) {
	etcd, seed := Start(t), rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var nodes []*node
	links := map[string]*proxy.Proxy{}
	for _, name := range []string{"a", "b", "c"} {
		n, link := faulty(t, etcd, name)
		nodes, links[name] = append(nodes, n), link
	}
	operator, receiver := nodes[0].peer(etcd, "operator"), newSink(t)
	var called sync.Map
	url := serve(t, func(w http.ResponseWriter, r request) {
		called.Store(r.URL.Path, true)
		receiver.mu.Lock()
		defer receiver.mu.Unlock()
		if receiver.requests = append(receiver.requests, r); r.number()%2 == 0 {
			http.Error(w, "round "+r.URL.Path[1:]+".", http.StatusInternalServerError)
		}
	})
	history := etcd.Record()
	anyNode := func() *node { return nodes[random.IntN(len(nodes))] }
	events := func(round int) []event {
		return slices.Repeat([]event{{Topic: "orders", Type: "x", Payload: fmt.Append(nil, round)}}, 3)
	}

	thaw := func() {}
	for round := range 200 {
		ctx, creator, publisher, deleter := Context(t), anyNode(), anyNode(), anyNode()
		if frozen {
			creator, publisher, deleter = operator, operator, operator
		}
		creator.create(spec{URL: fmt.Sprint(url, "/", round), MaxAttempts: 1})
		thaw()
		published := Go(func() error { _, err := publisher.PublishMany(ctx, events(round)); return err })
		if frozen || random.IntN(2) == 0 {
			Until(t, "it is sending", func() bool { _, ok := called.Load(fmt.Sprint("/", round)); return ok })
			s := operator.until("it has a leader", func(s webhook.Status) bool { return s.Leader != "" })
			if frozen {
				links[s.Leader].Freeze()
				thaw = links[s.Leader].Mend
			}
		}
		require.NoError(t, deleter.crm.Delete(ctx))
		require.NoError(t, Receive(t, published))
	}
	thaw()
	for _, n := range nodes {
		require.NoError(t, n.stop())
	}
	require.Empty(t, etcd.Keys("/crm/"))

	require.NotEmpty(t, receiver.seen())
	for _, r := range receiver.seen() {
		require.Equal(t, r.URL.Path[1:], string(r.body), "an incarnation got another's event")
	}
	judge(t, history("crm"), receiver.seen())
}

// judge replays etcd's history of a webhook. No key may exist outside an incarnation, or
// be written in it on behalf of another; and a call's token must be that of a key which
// was first in line in the call's incarnation.
func judge(t *testing.T, history []*clientv3.Event, calls []request) {
	const spec = "/tenure/hooks/webhooks/crm/spec"
	round, created, led := -1, map[string]int64{}, map[int64]int{}
	for i, e := range history {
		key, value := string(e.Kv.GetKey()), string(e.Kv.GetValue())
		if created[key] = e.Kv.GetCreateRevision(); e.Type == clientv3.EventTypeDelete {
			delete(created, key)
		} else if key == spec {
			round++
		}
		require.Equal(t, strings.Count(value, "round "), strings.Count(value, fmt.Sprintf("round %d.", round)), value)
		if i+1 < len(history) && history[i+1].Kv.GetModRevision() == e.Kv.GetModRevision() {
			continue
		}
		require.True(t, created[spec] != 0 || len(created) == 0, "left over at revision %d: %v", e.Kv.GetModRevision(), created)
		first := int64(math.MaxInt64)
		for key, token := range created {
			if strings.Contains(key, "/elections/") {
				first = min(first, token)
			}
		}
		led[first] = round
	}
	require.Equal(t, 199, round)
	for _, r := range calls {
		round, ok := led[r.token()]
		require.True(t, ok, "token %d never led", r.token())
		require.Equal(t, r.URL.Path[1:], fmt.Sprint(round))
	}
}

func TestRunFailsWhenItsStoreIsClosed(t *testing.T) {
	_, n := single(t)
	requests := n.subscribe(spec{})
	n.publish(1)
	held := Receive(t, requests)
	require.ErrorContains(t, n.Run(Context(t)), "already running")
	require.NoError(t, n.st.Close())
	Receive(t, held.Context().Done())
	require.ErrorIs(t, n.stop(), store.ErrClosed)
}

// A leader that has been replaced may see its successor's cursor long before it sees its own key go. If it
// went on from that cursor, it could send far more than a window.
func TestLeaderThatSeesAnotherLeadersSaveEndsItsTerm(t *testing.T) {
	etcd, n := single(t)
	requests := n.subscribe(spec{})
	n.publish(1)
	Receive(t, requests).reply(http.StatusOK)
	n.clock.Advance(time.Second)
	first := n.cursorAt(1).Token

	etcd.Put("/tenure/hooks/webhooks/crm/cursor", `{"next":2,"generation":1,"saves":100,"start":1}`)
	n.until("a new term has begun", func(s webhook.Status) bool { return s.Token > first })
	n.publish(1)
	Receive(t, requests).reply(http.StatusOK)
	n.cursorAt(2)
}
