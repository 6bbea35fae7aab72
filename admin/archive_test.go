package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/archive"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
)

// archivedHouse has two jobs with the id "shared", both only in the archive: globex's, and then acme's.
func archivedHouse(t *testing.T) (h *house, db *sqltest.Database, ofGlobex, ofAcme int64) {
	t.Parallel()
	h, db = emptyHouse(t), sqltest.SQLite.New(t)
	ctx := Context(t)
	Run(t, Must(archive.Open(ctx, h.st, archive.Config{Database: db.Archive()}))(t).Run)
	kind := scheduler.NewKind[string]("k")
	require.NoError(t, errors.Join(
		h.jobs.Queue("").Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Age: time.Nanosecond}, Dedup: time.Nanosecond}),
		scheduler.Handle(h.jobs, kind, func(_ context.Context, job *scheduler.Attempt, text string) error {
			job.Logger().Info(text)
			return nil
		})))
	Run(t, h.jobs.Run)
	finish := func(tenant string) int64 {
		job := kind.Job("hush " + tenant).With(scheduler.Options{ID: "shared", Tenant: tenant, Labels: scheduler.Labels{"order": "1234"}})
		info := Must(Must(h.jobs.Enqueue(ctx, job))(t).Wait(ctx))(t)
		Until(t, "it has left etcd", func() bool { return len(h.etcd.Keys("/jobs/shared")) == 0 })
		return info.Incarnation
	}
	return h, db, finish("globex"), finish("acme")
}

func TestATenantReachesOnlyItsOwnOfTheJobsThatHadOneID(t *testing.T) {
	h, _, ofGlobex, ofAcme := archivedHouse(t)
	acme, globex := h.key("a", `"role":"admin","tenant":"acme"`), h.key("g", `"role":"admin","tenant":"globex"`)
	for _, path := range []string{"jobs/get", "jobs/logs", "workflows/get"} {
		acme.want(200, "hush acme", path+"?id=shared", "")
		globex.want(200, "hush globex", fmt.Sprint(path, "?id=shared&incarnation=", ofGlobex), "")
		acme.want(404, "not_found", fmt.Sprint(path, "?id=shared&incarnation=", ofGlobex), "")
		globex.want(404, "not_found", path+"?id=shared", "")
	}
	for _, path := range []string{"search?search=1234", "search?search=shared", "jobs/list?label=order%3D1234", "jobs/list?whole=true"} {
		body := acme.want(200, fmt.Sprint(`"incarnation":`, ofAcme), path, "")
		require.NotContains(t, body, fmt.Sprint(`"incarnation":`, ofGlobex), path)
	}
	acme.want(404, "not_found", "jobs/delete", fmt.Sprintf(`{"id":"shared","if_incarnation":%d}`, ofGlobex))
	h.root().want(200, `"succeeded":2`, "jobs/counts", "")
	h.key("v", `"role":"viewer"`).want(403, "forbidden", "jobs/logs?id=shared", "")
}

func TestWhatIsLiveIsServedWhileTheArchiveIsDown(t *testing.T) {
	h, db, _, _ := archivedHouse(t)
	acme := h.key("a", `"role":"admin","tenant":"acme"`)
	db.Fail()
	acme.want(200, "stored", "jobs/enqueue", `{"kind":"unhandled","id":"live"}`)
	acme.want(200, "acme/live", "jobs/get?id=live", "")
	acme.want(200, "", "jobs/cancel", `{"id":"live"}`)
	for _, path := range []string{"jobs/list?", "search?search=live&", "audit/list?"} {
		h.root().want(503, "no_archive", path, "")
		h.root().want(200, "acme/live", path+"skip_archive=true", "")
	}
	h.root().want(200, `"partial":true`, "queues/list", "")
	h.root().want(409, "may have dead letters", "queues/delete", `{"name":"default"}`)
	h.root().until("/api/doctor", "the database is down")
}

func TestTheAuditTrailAndTheChartsOutlastEtcdAndTheProcess(t *testing.T) {
	h, db, _, _ := archivedHouse(t)
	for _, name := range []string{"first", "second"} {
		h.root().want(200, "", "queues/pause", `{"new":true,"name":"`+name+`"}`)
	}
	Until(t, "both are archived", func() bool { return db.Count(t, "tenure_audit") == 2 })
	h.etcd.Delete(h.etcd.Keys("/audit/")[1])
	body := h.root().want(200, "", "audit/list", "")
	require.Regexp(t, `"record":"second".*"record":"first"`, body)
	require.Equal(t, 2, strings.Count(body, "queues/pause"))

	Must(db.ExecContext(Context(t), fmt.Sprint("INSERT INTO tenure_samples (minute, ready) VALUES (", time.Now().Unix()/60-10, ", 77), (", time.Now().Unix()/60-30*24*60, ", 99)")))(t)
	h.root().want(200, `"ready":99`, "charts", "")
	require.NotContains(t, h.root().want(200, `"ready":77`, "charts?since=1d", ""), `"ready":99`)
	h.root().want(200, "stored", "jobs/enqueue", `{"kind":"unhandled","in":"1h"}`)
	restarted := Must(admin.New(h.st, admin.Config{}))(t)
	Run(t, restarted.Run)
	client{t, restarted}.until("/api/overview", `"ready":77`)
	Until(t, "it keeps its own samples there", func() bool { return db.Count(t, "tenure_samples WHERE scheduled = 1") > 0 })
}
