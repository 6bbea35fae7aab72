package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

func TestMain(m *testing.M) { Main(m) }

var (
	pay    = scheduler.NewKind[int]("pay")
	secret = signature.Generate()
)

// A node is a process that embeds the whole library.
type node struct {
	st     *store.Store
	link   *proxy.Proxy
	jobs   *scheduler.Scheduler
	hooks  *webhook.Registry
	ledger *store.Collection[string]
	stop   func() error
}

func newNode(t *testing.T, etcd *Etcd, cfg store.Config) *node {
	st, link := etcd.Faulty(cfg)
	n := nodeOn(t, st)
	n.link = link
	return n
}

func nodeOn(t *testing.T, st *store.Store) *node {
	n := &node{st: st}
	n.jobs = Must(scheduler.New(n.st, scheduler.Config{Capacity: 20, Grace: time.Millisecond}))(t)
	n.hooks = Must(webhook.New(n.st, webhook.Config{Grace: time.Second, AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	n.ledger = store.NewCollection[string](n.st, "ledger")
	return n
}

func (n *node) run(t *testing.T) *node {
	n.stop = Run(t, func(ctx context.Context) error { return tenure.Run(ctx, n.jobs.Run, n.hooks.Run) })
	t.Cleanup(n.link.Mend)
	return n
}

// pay has each job leave a record and an event that name its attempt, so a second
// success could not hide behind the first.
func (n *node) pay(t *testing.T, before func(context.Context) error) *node {
	require.NoError(t, scheduler.Handle(n.jobs, pay, func(ctx context.Context, job *scheduler.Attempt, _ int) error {
		job.OnSuccess(n.ledger.Create(fmt.Sprint(job.ID(), ":", job.Token()), n.st.Node()),
			n.hooks.PublishWrite(webhook.Event{Topic: "payments", Type: "paid", Payload: []byte(job.ID())}))
		return before(ctx)
	}))
	return n
}

func (n *node) enqueue(t *testing.T, count int) []scheduler.Receipt {
	jobs := make([]scheduler.Job, count)
	for i := range jobs {
		jobs[i] = pay.Job(i).With(scheduler.Options{MaxAttempts: 1})
	}
	return Must(n.jobs.EnqueueMany(Context(t), jobs))(t)
}

// A receiver keeps the payload of each event that has arrived, by its number.
type receiver struct {
	*receive.Handler
	url string

	mu       sync.Mutex
	payloads map[int64]string
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{Handler: Must(receive.New(receive.Config{}))(t), payloads: map[int64]string{}}
	server := Must(receive.NewServer(r.Handler, receive.ServerConfig{Grace: time.Millisecond}))(t)
	Run(t, server.Run)
	r.url = "http://" + Must(server.Ready(Context(t)))(t).String()
	return r
}

func (r *receiver) route(path string) receive.Route {
	return receive.Route{Path: path, Secrets: []string{secret}, Handle: func(_ context.Context, d receive.Delivery) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.payloads[d.Number] = string(d.Payload)
		return nil
	}}
}

func (r *receiver) subscribe(t *testing.T, n *node) webhook.Ref {
	require.NoError(t, r.Add(r.route("/crm")))
	Must(n.hooks.Create(Context(t), webhook.Spec{Name: "crm", Topic: "payments", URL: r.url + "/crm", Secret: secret, MaxAttempts: 1}))(t)
	return n.hooks.Webhook("crm")
}

func (r *receiver) await(t *testing.T, count int) (payloads []string) {
	Until(t, "all events have arrived", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		payloads = nil
		for _, payload := range r.payloads {
			payloads = append(payloads, payload)
		}
		return len(payloads) >= count
	})
	return payloads
}

func unsigned(t *testing.T, url string) int {
	req := Must(http.NewRequestWithContext(Context(t), http.MethodPost, url, nil))(t)
	req.Close = true
	resp, err := new(http.Transport).RoundTrip(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	return resp.StatusCode
}

func TestEveryJobHasOneOutcomeThroughAStopAndACut(t *testing.T) {
	t.Parallel()
	etcd, crm := Start(t), newReceiver(t)
	history, started := etcd.Record(), atomic.Int64{}
	midway, held := make(chan struct{}), make(chan string, 1000)
	var nodes []*node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, newNode(t, etcd, store.Config{Node: name, LeaseTTL: 5 * time.Second}).pay(t, func(ctx context.Context) error {
			if started.Add(1) < 400 {
				return nil
			}
			held <- name
			select {
			case <-midway:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}).run(t))
	}
	operator := newNode(t, etcd, store.Config{Node: "operator"})
	crm.subscribe(t, operator)
	receipts := operator.enqueue(t, 1000)

	// Every node has jobs in hand. The one that is cut off leads the queue.
	for busy := map[string]bool{}; len(busy) < 3; {
		busy[Receive(t, held)] = true
	}
	leader := 0
	Until(t, "the queue has a leader", func() bool {
		for _, seat := range Must(election.Seats(Context(t), operator.st))(t) {
			if strings.HasPrefix(seat.Owner, "tenure.queues/") {
				leader = int(seat.Leader[0] - 'a')
				return true
			}
		}
		return false
	})
	cut, stopped := nodes[leader], nodes[(leader+1)%3]
	cut.link.Cut()
	require.NoError(t, stopped.stop())
	close(midway)

	var ids []string
	lost := 0
	for _, receipt := range receipts {
		job := Must(receipt.Wait(Context(t)))(t)
		require.Equal(t, scheduler.Succeeded, job.State, job.Errors)
		ids, lost = append(ids, job.ID), lost+job.Lost
	}
	require.Positive(t, lost, "the cut did cost attempts")
	cut.link.Mend()
	require.NoError(t, cut.stop())

	outcomes, records := map[string]int64{}, map[string]int64{}
	for _, e := range history("/queues/default/jobs/") {
		id := strings.TrimPrefix(string(e.Kv.GetKey()), "/tenure/queues/default/jobs/")
		require.Zero(t, outcomes[id], "job %s was written after its outcome", id)
		if strings.Contains(string(e.Kv.GetValue()), `"succeeded"`) {
			outcomes[id] = e.Kv.GetModRevision()
		}
	}
	for _, e := range history("/ledger/") {
		name := string(e.Kv.GetKey())
		name = name[strings.LastIndex(name, "/")+1 : strings.LastIndex(name, ":")]
		require.Zero(t, records[name], "job %s was paid twice", name)
		records[name] = e.Kv.GetModRevision()
	}
	require.Len(t, outcomes, 1000)
	require.Equal(t, outcomes, records, "each record was written at its job's success")
	require.ElementsMatch(t, ids, crm.await(t, 1000))
	topic := Must(operator.hooks.Topic("payments").Get(Context(t)))(t)
	require.EqualValues(t, 1000, topic.Last+topic.Pending)
}

func TestDeletedWebhookGoesAtOneRevision(t *testing.T) {
	t.Parallel()
	etcd, crm := Start(t), newReceiver(t)
	a, b := newNode(t, etcd, store.Config{Node: "a"}).run(t), newNode(t, etcd, store.Config{Node: "b"})
	hook := crm.subscribe(t, b)
	Must(b.hooks.Publish(Context(t), webhook.Event{Topic: "payments", Type: "paid"}))(t)
	Until(t, "the cursor has moved", func() bool { return Must(hook.Status(Context(t)))(t).Cursor == 1 })

	// Candidates wait in line behind the leader, as a successor does in a handover.
	const spec = "/tenure/hooks/webhooks/crm/spec"
	incarnation := Must(hook.Get(Context(t)))(t).Incarnation
	var waiting []<-chan error
	for _, name := range []string{"c", "d"} {
		owner := kv.Ref{DB: (*kv.DB)(etcd.Store(name)), Scope: kv.Scope("tenure.webhooks", "crm"), Incarnation: incarnation, Alive: []kv.Guard{kv.Created(spec, incarnation)}}
		waiting = append(waiting, Go(func() error {
			_, err := election.Bound(kv.Hide[store.Owner](owner), "deliver").Campaign(Context(t))
			return err
		}))
	}
	Until(t, "they are in line", func() bool { return len(etcd.Keys("/elections/@tenure.webhooks/crm/")) == 3 })

	keys, history := etcd.Keys("/crm/"), etcd.Record()
	require.Subset(t, keys, []string{spec, "/tenure/hooks/webhooks/crm/cursor", "/tenure/deliveries/crm/health"})
	require.NoError(t, hook.Delete(Context(t)))
	for _, result := range waiting {
		require.ErrorIs(t, Receive(t, result), store.ErrNotFound)
	}
	Must(b.hooks.Publish(Context(t), webhook.Event{Topic: "payments", Type: "paid"}))(t)
	Until(t, "a later event has its number", func() bool { return Must(b.hooks.Topic("payments").Get(Context(t)))(t).Last == 2 })
	require.NoError(t, a.stop())

	var deleted []string
	events := history("/crm/")
	for _, e := range events {
		require.Equal(t, clientv3.EventTypeDelete, e.Type)
		require.Equal(t, events[0].Kv.GetModRevision(), e.Kv.GetModRevision())
		deleted = append(deleted, string(e.Kv.GetKey()))
	}
	require.ElementsMatch(t, keys, deleted)
}

func TestNodesResumeWhenEtcdReturns(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	etcd, crm := Start(t), newReceiver(t)
	running, back := make(chan struct{}, 100), make(chan struct{})
	var nodes []*node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, newNode(t, etcd, store.Config{Node: name, LeaseTTL: ttl}).pay(t, func(ctx context.Context) error {
			running <- struct{}{}
			select {
			case <-back:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}).run(t))
	}
	n := nodes[0]
	hook, receipts := crm.subscribe(t, n), n.enqueue(t, 10)
	for range receipts {
		Receive(t, running)
	}
	for _, n := range nodes {
		n.link.Cut()
	}

	// The calls' deadlines add up to an outage of three leases.
	for name, call := range map[string]func(context.Context) error{
		"enqueue": func(ctx context.Context) error {
			_, err := n.jobs.Enqueue(ctx, scheduler.Job{Kind: "none"})
			return err
		},
		"publish": func(ctx context.Context) error {
			_, err := n.hooks.Publish(ctx, webhook.Event{Topic: "other", Type: "x"})
			return err
		},
		"get": func(ctx context.Context) error { _, err := hook.Get(ctx); return err },
	} {
		ctx, cancel := context.WithTimeout(Context(t), ttl)
		err := call(ctx)
		cancel()
		require.True(t, errors.Is(err, store.ErrUnavailable) && errors.Is(err, context.DeadlineExceeded), "%s: %v", name, err)
		require.ErrorContains(t, err, "etcd", name)
	}
	Until(t, "every lease has expired", func() bool { return len(etcd.Leased()) == 0 })

	close(back)
	for _, n := range nodes {
		n.link.Mend()
	}
	for _, receipt := range receipts {
		require.Equal(t, scheduler.Succeeded, Must(receipt.Wait(Context(t)))(t).State)
	}
	require.Len(t, crm.await(t, 10), 10)
	status := Must(hook.Status(Context(t)))(t)
	require.Empty(t, status.Info.Disabled)
	require.Zero(t, status.GivenUp)
}
