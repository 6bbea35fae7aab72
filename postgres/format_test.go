package postgres_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

var dumpTo = flag.String("dump", "", "write an outbox with rows to a new file of this name")

// Each outbox-N.sql in testdata is a database as a release has left it. Its rows wait, and their transactions have
// already been run once, as after the loss of etcd.
func TestStoredRowsAreRelayed(t *testing.T) {
	t.Parallel()
	paths := Must(filepath.Glob("../testdata/outbox-*.sql"))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		finishOutbox(t, string(Must(os.ReadFile(path))(t)))
	}
}

func TestTodaysRowsAreRelayed(t *testing.T) {
	script := fillOutbox(t)
	finishOutbox(t, script)
	if *dumpTo != "" {
		require.NoFileExists(t, *dumpTo)
		require.NoError(t, os.WriteFile(*dumpTo, []byte(script), 0o600))
	}
}

func encrypting(t *testing.T) func(*tenure.Config) {
	return func(cfg *tenure.Config) { cfg.Store.Payloads.MasterKey = master(t, 1) }
}

// fillOutbox returns the SQL that makes such a database.
func fillOutbox(t *testing.T) string {
	s := newShop(t, encrypting(t))
	s.enqueue(
		pay.Job("from Go").With(scheduler.Options{ID: "job", Tenant: "acme", Labels: scheduler.Labels{"order": "7"}}),
		trip.Job("Rome").With(scheduler.Options{ID: "run"}))
	s.signal("run", "yes")
	Must(s.outbox.Publish(s.ctx, s.db, webhook.Event{Topic: "t", Type: "a", ContentType: "text/plain", Payload: []byte("\xff")}))(t)
	s.call("enqueue", `{"kind": "pay", "id": "sql", "args": "from SQL"}`)
	s.call("signal", `{"id": "run", "signal": "approval", "data": "again"}`)
	s.call("publish", `{"topic": "t", "type": "b", "data": {"n": 1}}`)
	rows := s.inserts("tenure.outbox")

	s.workDumped()
	require.Equal(t, 3, s.db.Count(t, "charges"))
	return postgres.SQL() + rows + s.inserts("tenure.once") + "ALTER TABLE tenure.outbox ALTER id RESTART 100;\n"
}

func (s *shop) inserts(table string) (script string) {
	statement := fmt.Sprintf("INSERT INTO %[1]s OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::%[1]s, %%L);\n", table)
	query := "SELECT string_agg(format($1, row_to_json(r)), '') FROM " + table + " r"
	require.NoError(s.t, s.db.QueryRowContext(s.ctx, query, statement).Scan(&script))
	return script
}

func finishOutbox(t *testing.T, script string) {
	db := sqltest.NewWhole(t)
	Must(db.ExecContext(t.Context(), script))(t)
	require.NoError(t, postgres.Migrate(t.Context(), db.DB))
	s := openShop(t, Start(t).Client(), db, encrypting(t))

	s.workDumped()
	require.Zero(t, s.db.Count(t, "charges"), "a transaction has run again, under another key")
	job := Must(s.queue.Job("job").Get(s.ctx))(t)
	require.Equal(t, "acme", job.Tenant)
	require.Equal(t, scheduler.Labels{"order": "7"}, job.Labels)
	require.JSONEq(t, `"from Go"`, string(job.Args))

	var events []webhook.EventInfo
	Until(t, "the events have their numbers", func() bool {
		events = Must(seq.Collect(s.Webhooks.Topic("t").Events(s.ctx, 0), 0))(t)
		return len(events) == 2
	})
	require.Equal(t, []string{"\xff", `{"n": 1}`}, []string{string(events[0].Payload), string(events[1].Payload)})
}

// workDumped relays the rows, and works them to their end. Each job and the run's step charge once.
func (s *shop) workDumped() {
	t, db := s.t, s.till()
	require.NoError(t, scheduler.HandleResult(s.Jobs, pay, func(ctx context.Context, job *scheduler.Attempt, what string) ([]int, error) {
		number, err := postgres.Once(ctx, db, job, "charge", charge(ctx, what))
		return []int{number}, err
	}))
	require.NoError(t, workflow.Handle(s.Jobs, trip, func(ctx context.Context, run *workflow.Run, to string) ([]string, error) {
		_, err := workflow.Do(ctx, run, "book", func(ctx context.Context, step *workflow.Step) (int, error) {
			return postgres.Once(ctx, db, step, "charge", charge(ctx, to))
		})
		if err != nil {
			return nil, err
		}
		first, err := approval.Receive(ctx, run, "first", 0)
		if err != nil {
			return nil, err
		}
		second, err := approval.Receive(ctx, run, "second", 0)
		return []string{to, first, second}, err
	}))
	s.run()
	s.settle()

	require.Equal(t, []string{"Rome", "yes", "again"}, Must(trip.Wait(s.ctx, s.queue.Job("run")))(t))
	for _, id := range []string{"job", "sql"} {
		require.Positive(t, Must(pay.Wait(s.ctx, s.queue.Job(id)))(t)[0])
	}
}
