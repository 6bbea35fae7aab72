package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// BenchmarkPages times all the requests of each page, with 100,000 jobs, 10,000 tenants and 10,000 webhooks.
// "scan" reads those from etcd, and "of-scan" is a page's time over that.
func BenchmarkPages(b *testing.B) {
	st, ctx := Start(b).Store("a"), b.Context()
	jobs, hooks := Must(scheduler.New(st, scheduler.Config{}))(b), Must(webhook.New(st, webhook.Config{}))(b)
	many := make([]scheduler.Job, 100_000)
	for i := range many {
		many[i] = scheduler.Job{Kind: "k", Options: scheduler.Options{Tenant: fmt.Sprint("tenant-", i%10_000)}}
	}
	last := Must(jobs.EnqueueMany(ctx, many))(b)[len(many)-1]
	var creates errgroup.Group
	creates.SetLimit(16)
	for i := range 10_000 {
		creates.Go(func() error {
			_, err := hooks.Create(ctx, webhook.Spec{Name: fmt.Sprint("hook-", i), Topic: fmt.Sprint("topic-", i%100), URL: "https://example.com/"})
			return err
		})
	}
	require.NoError(b, creates.Wait())

	var scan time.Duration
	b.Run("scan", func(b *testing.B) {
		for b.Loop() {
			Must(jobs.Queue("").Tenants(ctx))(b) // which reads every job
			for _, err := range hooks.Statuses(ctx, webhook.Filter{}) {
				require.NoError(b, err)
			}
		}
		scan = b.Elapsed() / time.Duration(b.N)
	})

	h := Must(admin.New(st, admin.Config{}))(b)
	Run(b, h.Run)
	c := client{b, h}
	c.until("/api/overview", `"lag":`)
	for _, page := range []struct {
		name   string
		routes []string
	}{
		{"overview", []string{"overview"}},
		{"jobs", []string{"queues/names", "jobs/list", "jobs/counts"}},
		{"failed-jobs", []string{"queues/names", "jobs/list?state=failed", "jobs/counts", "jobs/dead-letters"}},
		{"filtered-jobs", []string{"queues/names", "jobs/list?search=T-9999", "jobs/counts?search=T-9999"}},
		{"job", []string{"workflows/get?id=" + last.ID}},
		{"tenants", []string{"queues/names", "tenants/list?sort=backlog"}},
		{"webhooks", []string{"webhooks/list"}},
		{"last-webhooks", []string{"webhooks/list?after=hook-9900"}},
		{"filtered-webhooks", []string{"webhooks/list?search=K-9999"}},
		{"unhealthy-webhooks", []string{"webhooks/list?state=unhealthy"}},
		{"topics", []string{"topics/list"}},
		{"search", []string{"search?search=9999"}},
	} {
		b.Run(page.name, func(b *testing.B) {
			for b.Loop() {
				for _, route := range page.routes {
					w := httptest.NewRecorder()
					h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/api/"+route, nil))
					require.Equal(b, http.StatusOK, w.Code, route)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(scan), "of-scan")
		})
	}
}
