package e2e_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestAReceiverBehindHTTPSAndOAuth(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	require.NoError(t, r.Add(r.route("/crm")))
	var valid, issued atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		id, password, _ := req.BasicAuth()
		switch {
		case req.URL.Path == "/token" && id+":"+password == "shop:s3cr3t":
			valid.Store(issued.Add(1))
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"Bearer","expires_in":3600}`, valid.Load())
		case req.Header.Get("Authorization") == fmt.Sprint("Bearer token-", valid.Load()):
			r.ServeHTTP(w, req)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)

	etcd, ctx := Start(t), Context(t)
	distrustful := nodeOn(t, etcd.Store("distrustful"))
	oauth := webhook.OAuth{TokenURL: server.URL + "/token", ClientID: "shop", ClientSecret: "s3cr3t"}
	Must(distrustful.hooks.Create(ctx, webhook.Spec{Name: "crm", Topic: "payments", URL: server.URL + "/crm", Secret: secret, OAuth: oauth}))(t)
	require.Contains(t, Must(distrustful.hooks.Webhook("crm").Test(ctx))(t).Excerpt, "certificate")
	require.Zero(t, issued.Load(), "the client's secret goes to nobody who is not trusted")

	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	n := nodeOn(t, etcd.Store("trusting"))
	n.hooks = Must(webhook.New(n.st, webhook.Config{TLS: &tls.Config{RootCAs: roots}, AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	n.pay(t, func(context.Context) error { return nil })
	Run(t, func(ctx context.Context) error { return tenure.Run(ctx, n.jobs.Run, n.hooks.Run) })
	n.enqueue(t, 5)
	r.await(t, 5)
	valid.Store(0) // the token is revoked
	n.enqueue(t, 5)
	require.Len(t, r.await(t, 10), 10)
	require.EqualValues(t, 2, issued.Load())
}

func TestTheLossOfOneMemberLosesAndRepeatsNoWork(t *testing.T) {
	t.Parallel()
	const count = 30
	cluster := Cluster(t, 3, nil)
	n := nodeOn(t, Open(t, Dial(t, clientv3.Config{Endpoints: Endpoints(cluster...)}), store.Config{Timeout: 3 * time.Second}))
	started, lost := make(chan struct{}, 1000), make(chan struct{})
	n.pay(t, func(ctx context.Context) error {
		started <- struct{}{}
		select {
		case <-lost:
		case <-ctx.Done():
		}
		return nil
	})
	Run(t, func(ctx context.Context) error { return tenure.Run(ctx, n.jobs.Run, n.hooks.Run) })
	r := newReceiver(t)
	r.subscribe(t, n)
	var ids []string
	for _, receipt := range n.enqueue(t, count) {
		ids = append(ids, receipt.ID)
	}
	Receive(t, started)

	cluster[slices.IndexFunc(cluster, func(m *Member) bool { return m.Server.Leader() == m.Server.MemberID() })].Crash()
	close(lost)
	require.ElementsMatch(t, ids, r.await(t, count))
	require.Equal(t, count, n.ledgerSize(t), "each has succeeded once")
}

func TestANightlyJobRunsOnceANightAcrossBothChangesOfDaylightSaving(t *testing.T) {
	t.Parallel()
	for start, ticks := range map[string][]string{
		"2030-03-29T12:00:00Z": {"03-30 01:30", "03-31 01:00", "04-01 00:30"}, // 02:30 is left out on the second night
		"2030-10-25T12:00:00Z": {"10-26 00:30", "10-27 00:30", "10-28 01:30"}, // and comes twice
	} {
		etcd, ctx := Start(t), Context(t)
		clock := schedulertest.NewClock(Must(time.Parse(time.RFC3339, start))(t))
		ran := make(chan string, 100)
		join := func() (*scheduler.Scheduler, func() error) {
			jobs := Must(scheduler.New(etcd.Store("node-"+clock.Now().Format("02-15")), scheduler.Config{Clock: clock}))(t)
			require.NoError(t, scheduler.Handle(jobs, pay, func(_ context.Context, job *scheduler.Attempt, _ int) error {
				ran <- job.ScheduledAt().UTC().Format("01-02 15:04")
				return nil
			}))
			require.NoError(t, jobs.PutSchedule(ctx, scheduler.Schedule{Name: "nightly", Cron: "30 2 * * *", Zone: "Europe/Berlin", Job: pay.Job(0)}))
			return jobs, Run(t, jobs.Run)
		}
		jobs, stop := join()
		for _, want := range ticks {
			at := Must(time.Parse("2006-01-02 15:04", "2030-"+want))(t)
			clock.Advance(at.Sub(clock.Now()))
			require.Equal(t, want, Receive(t, ran))
			Must(jobs.Queue("").Schedule("nightly").WaitTick(ctx, at))(t)
			// Another node takes over, within the hour that comes twice.
			require.NoError(t, stop())
			clock.Advance(90 * time.Minute)
			jobs, stop = join()
		}
		status := Must(jobs.Queue("").Schedule("nightly").Get(ctx))(t).Status
		require.Equal(t, []int64{3, 0}, []int64{status.Ticks, status.Skipped})
	}
}
