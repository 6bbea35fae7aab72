package browser

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"database/sql"
	"encoding/json"

	"go.uber.org/zap"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/gateway/remote"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/service/address"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

func TestTheClusterAndANodesLeads(t *testing.T) {
	d := openDesk(t)
	d.visit("cluster", "healthyleader", "None has been made")
	Must(server.Backup(Context(t), d.etcd.Client(), filepath.Join(t.TempDir(), "tonight.backup")))(t)
	d.sees("tonight.backup")

	for i := range 60 {
		d.webhook(webhook.Spec{Name: fmt.Sprintf("hook-%02d", i)})
	}
	d.visit("nodes")
	d.click("All that it leads", "")
	d.sees("It leads 61")
	require.NotContains(t, d.text("main"), "hook-59")
	d.click("Next page", "")
	d.sees("hook-59")
}

func TestTheOutboxTheArchiveARemoteWorkerAndABlockedRun(t *testing.T) {
	etcd, ctx := Start(t), Context(t)
	database := Must(cluster.StartPostgres(ctx))(t)
	t.Cleanup(database.Close)
	db := Must(sql.Open("pgx", database.URL))(t)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.NoError(t, postgres.Migrate(ctx, db))
	node := Must(tenure.Open(ctx, tenure.Config{
		Client:  etcd.Client(),
		Admin:   admin.Config{Writes: true},
		Outbox:  tenure.OutboxConfig{DB: db},
		Archive: archive.Config{Database: sqltest.SQLite.New(t).Archive()},
	}))(t)
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	flow := workflow.New[int, int]("trip")
	wait := func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		return workflow.NewSignal[int]("go").Receive(ctx, run, "wait", 0)
	}
	dashboard := httptest.NewServer(node.Dashboard())
	t.Cleanup(dashboard.Close)
	Run(t, node.Run)
	b := (&tab{t: t, clock: time.Now().Add(time.Hour)}).start(dashboard.URL)

	Must(db.ExecContext(ctx, `SELECT tenure.enqueue('{"kind": "note", "id": "n", "timeout": "soon", "labels": {"order": "7"}}')`))(t)
	b.visit("outbox", "Refused 1", "soon")
	b.accessible("outbox")
	Must(db.ExecContext(ctx, `UPDATE tenure.refused SET request = replace(request, 'soon', '1h')`))(t)
	b.click("Send again", "soon")
	b.sees("1 row will be sent again")

	Run(t, (&remote.Worker{
		Address:  Must(address.Resolve(dashboard.URL, ""))(t),
		Hello:    api.WorkerHello{Protocol: wire.Version, Name: "laptop", Capacity: 1, Kinds: []api.WorkerKind{{Name: "note"}}},
		Handle:   func(context.Context, *scheduler.Attempt, json.RawMessage) error { return nil },
		Log:      zap.NewNop(),
		Welcomed: func(string) {},
	}).Run)
	b.visit("nodes", "laptop remote worker", "Connected to")

	require.NoError(t, node.Jobs.Queue("").Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Age: time.Millisecond}, Dedup: time.Millisecond}))
	Until(t, "the job has succeeded", func() bool {
		return b.eval("fetch('api/jobs/get?id=n').then(r => r.json()).then(j => j.state)") == "succeeded"
	})
	Until(t, "it has left etcd", func() bool { return len(etcd.Keys("/jobs/n")) == 0 })
	b.visit("jobs?label=order%3D7&since=7d", "n note succeeded")
	b.visit("cluster", "Database SQLite")
	b.visit("overview?span=7d", "Queue depth")
	require.NotContains(t, b.text("main"), "Only an archive")

	// A run that has begun under a later version is blocked once that is rolled back.
	deploy := func(version int) (stop func() error) {
		jobs := Must(scheduler.New(node.Store, scheduler.Config{}))(t)
		require.NoError(t, workflow.Handle(jobs, flow.WithVersion(version), wait))
		return Run(t, jobs.Run)
	}
	stop := deploy(2)
	run := Must(node.Jobs.Enqueue(ctx, flow.Job(0).With(scheduler.Options{ID: "r"})))(t).JobRef
	b.visit("runs", "It waits for signal go")
	require.NoError(t, stop())
	deploy(1)
	require.NoError(t, workflow.NewSignal[int]("go").Send(ctx, run, 1))
	b.sees("waitingblocked")
	b.visit("job?id=r", "It is blocked", "Force cancel")
}
