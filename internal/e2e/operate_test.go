package e2e_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// api runs the node's admin handler. What it returns posts if there is a body.
func (n *node) api(t *testing.T) func(route, body string) (int, string) {
	h := Must(admin.New(n.st, admin.Config{Writes: true, Webhooks: n.hooks}))(t)
	Run(t, h.Run)
	return func(route, body string) (int, string) {
		method, w := http.MethodPost, httptest.NewRecorder()
		if body == "" {
			method = http.MethodGet
		}
		h.ServeHTTP(w, httptest.NewRequestWithContext(Context(t), method, "http://localhost/api/"+route, strings.NewReader(body)))
		return w.Code, w.Body.String()
	}
}

func (n *node) ledgerSize(t *testing.T) (size int) {
	for _, err := range n.ledger.List(Context(t), "") {
		require.NoError(t, err)
		size++
	}
	return size
}

func TestALossOfQuorumStopsWorkAndLosesNone(t *testing.T) {
	t.Parallel()
	const count = 30
	cluster := Cluster(t, 3, nil)
	n := nodeOn(t, Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(cluster...)}), store.Config{Timeout: 3 * time.Second, LeaseTTL: 5 * time.Second}))
	var back atomic.Bool
	started, stopped := make(chan struct{}, 1000), make(chan struct{}, 1000)
	n.pay(t, func(ctx context.Context) error {
		if !back.Load() {
			started <- struct{}{}
			<-ctx.Done()
			stopped <- struct{}{}
		}
		return nil // even if it has lost its term
	})
	Run(t, func(ctx context.Context) error { return tenure.Run(ctx, n.jobs.Run, n.hooks.Run) })
	api, r := n.api(t), newReceiver(t)
	r.subscribe(t, n)
	receipts := n.enqueue(t, count)
	Receive(t, started)

	for _, member := range cluster {
		member.Isolate(cluster)
	}
	Receive(t, stopped)
	var asking sync.WaitGroup
	for route, body := range map[string]string{
		"overview": "", "jobs/list": "", "jobs/counts": "", "tenants/list": "", "webhooks/list": "", "search?search=crm": "", "queues/pause": `{"name":"other"}`,
	} {
		asking.Go(func() {
			code, answer := api(route, body)
			assert.Equal(t, http.StatusServiceUnavailable, code, "%s gives no old figures: %s", route, answer)
		})
	}
	asking.Wait()

	back.Store(true)
	for _, member := range cluster {
		member.Rejoin(cluster)
	}
	Until(t, "all have succeeded", func() bool {
		_, body := api("jobs/counts", "")
		return strings.Contains(body, `"succeeded":30`)
	})
	var ids []string
	for _, receipt := range receipts {
		ids = append(ids, receipt.ID)
	}
	require.ElementsMatch(t, ids, r.await(t, count))
	require.Equal(t, count, n.ledgerSize(t), "each has succeeded once")
}

func TestADeadLetterThatIsRetriedSucceedsOnce(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	n := newNode(t, Start(t), store.Config{}).pay(t, func(context.Context) error {
		if mended.Load() {
			return nil
		}
		return errors.New("the gateway is down")
	}).run(t)
	api, r := n.api(t), newReceiver(t)
	r.subscribe(t, n)
	job := n.enqueue(t, 1)[0]
	require.Equal(t, scheduler.Failed, Must(job.Wait(Context(t)))(t).State)
	_, body := api("jobs/dead-letters", "")
	require.Contains(t, body, `"cause":"the gateway is down"`)
	require.Zero(t, n.ledgerSize(t))

	mended.Store(true)
	const retry = `{"queue":"default","cause":"the gateway is down"}`
	_, body = api("jobs/retry-all", retry)
	require.JSONEq(t, `{"count":1}`, body)
	info := Must(job.Wait(Context(t)))(t)
	require.Equal(t, scheduler.Succeeded, info.State)
	require.Equal(t, []string{job.ID}, r.await(t, 1))
	require.Equal(t, 1, n.ledgerSize(t))

	_, body = api("jobs/retry-all", retry)
	require.JSONEq(t, `{"count":0}`, body)
	_, body = api("jobs/dead-letters", "")
	require.Contains(t, body, `"items":[]`)
	Until(t, "it needs no attention", func() bool {
		_, body := api("overview", "")
		return strings.Contains(body, `"finding_count":0`)
	})
}
