package e2e_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

var dumpArchiveTo = flag.String("dump-archive", "", "write a store with an archive to new files of this name, with .tsv and .sql")

// Each archive-N.sql in testdata is an archive's tables as a release has left them, and archive-N.tsv its etcd.
func TestArchivedWorkIsFinished(t *testing.T) {
	t.Parallel()
	paths := Must(filepath.Glob("../../testdata/archive-*.sql"))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		finishArchived(t, string(Must(os.ReadFile(strings.TrimSuffix(path, ".sql")+".tsv"))(t)), string(Must(os.ReadFile(path))(t)))
	}
}

func TestTodaysArchiveIsFinished(t *testing.T) {
	t.Parallel()
	keys, tables := fillArchive(t)
	finishArchived(t, keys, tables)
	if *dumpArchiveTo != "" {
		require.NoFileExists(t, *dumpArchiveTo+".sql")
		require.NoError(t, errors.Join(os.WriteFile(*dumpArchiveTo+".tsv", []byte(keys), 0o600), os.WriteFile(*dumpArchiveTo+".sql", []byte(tables), 0o600)))
	}
}

var (
	orderLabels = scheduler.Labels{"order": oddName}
	logged      = workflow.New[string, string]("logged")
)

func (s *shop) keepArchive(t *testing.T, db *sqltest.Database, isMended bool) (stop func() error) {
	a := Must(archive.Open(Context(t), s.st, archive.Config{Database: db.Archive(), Keep: century}))(t)
	require.NoError(t, workflow.Handle(s.jobs, logged, func(ctx context.Context, run *workflow.Run, what string) (string, error) {
		return workflow.Do(ctx, run, "ship", func(_ context.Context, step *workflow.Step) (string, error) {
			step.Slog().Warn("shipping")
			if what == "fails" && !isMended {
				return "", scheduler.Permanent(errors.New("no stock"))
			}
			return "shipped", nil
		})
	}))
	require.NoError(t, scheduler.Handle(s.jobs, mail, func(_ context.Context, job *scheduler.Attempt, to string) error {
		if to == "chatty" {
			fmt.Fprint(job.LogWriter(), strings.Repeat("line\n", 700))
		}
		if to == "nobody" && !isMended {
			return scheduler.Permanent(errors.New("no such address"))
		}
		return nil
	}))
	return Run(t, func(ctx context.Context) error { return tenure.Run(ctx, s.jobs.Run, s.hooks.Run, a.Run) })
}

func fillArchive(t *testing.T) (keys, tables string) {
	etcd, db, ctx := Start(t), sqltest.SQLite.New(t), Context(t)
	s := newShop(t, etcd, taken)
	s.answer = func(*http.Request) int { return http.StatusNoContent }
	queue, one := s.jobs.Queue(""), scheduler.Retention{Count: 1}
	require.NoError(t, errors.Join(
		queue.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: one, KeepCancelled: scheduler.Retention{Age: time.Millisecond}, MaxDeadLetters: 10, Dedup: time.Nanosecond, ArchiveFor: century}),
		s.hooks.Topic("orders").Configure(ctx, webhook.TopicConfig{MaxEvents: 10, ArchiveFor: century, Retention: century}),
		s.hooks.Topic("brief").Configure(ctx, webhook.TopicConfig{ArchiveFor: time.Nanosecond, Retention: time.Millisecond})))
	for _, name := range []string{"paused", "active"} {
		Must(s.hooks.Create(ctx, webhook.Spec{Name: name, Topic: "orders", URL: "http://shop.example/" + name, Secret: oldSecret}))(t)
	}
	require.NoError(t, s.hooks.Webhook("paused").Pause(ctx))
	stop := s.keepArchive(t, db, false)
	finish := func(job scheduler.Job, o scheduler.Options) {
		Must(s.enqueue(t, job, o).Wait(ctx))(t)
		s.clock.Advance(time.Second)
	}
	finish(logged.Job("fails"), scheduler.Options{ID: "dead run", Labels: orderLabels})
	for _, batch := range []string{"recalled", "later"} {
		finish(mail.Job("nobody"), scheduler.Options{ID: batch, Batch: batch})
		require.NoError(t, queue.Batch(batch).Close(ctx, scheduler.BatchOptions{}))
	}
	finish(logged.Job(""), scheduler.Options{ID: "run", Labels: orderLabels})
	finish(mail.Job("chatty"), scheduler.Options{ID: "chatty"})
	finish(mail.Job("ann"), scheduler.Options{})
	Until(t, "they have left etcd", func() bool {
		return len(etcd.Keys("/queues/default/jobs/")) == 2 && len(etcd.Keys("/batches/recalled")) == 0
	})
	finish(logged.Job(""), scheduler.Options{Queue: "live"})
	finish(mail.Job("chatty"), scheduler.Options{Queue: "live", ID: "twice"})
	require.NoError(t, s.jobs.Queue("live").Job("twice").RunAgain(ctx))
	Must(s.jobs.Queue("live").Job("twice").Wait(ctx))(t)
	require.NoError(t, queue.Pause(ctx))
	require.Equal(t, 1, Must(queue.Batch("recalled").Retry(ctx))(t))

	for n := 1; n <= 12; n++ {
		e := event("orders", n)
		e.Labels = webhook.Labels(orderLabels)
		Until(t, "the topic takes it", func() bool { _, err := s.hooks.Publish(ctx, e); return err == nil })
	}
	Must(s.hooks.Publish(ctx, event("brief", 1)))(t)
	Until(t, "events have moved, and been logged", func() bool {
		text := dump(t, etcd)
		return strings.Contains(text, `"moved":`) && strings.Contains(text, `"unwanted":`) && db.Count(t, "tenure_calls") == 12
	})
	require.NoError(t, stop())
	require.NoError(t, queue.Job("chatty").RunAgain(ctx))
	require.NoError(t, queue.Job("later").Delete(ctx)) // which the archiver has yet to learn
	return dump(t, etcd), dumpTables(t, db)
}

func dumpTables(t *testing.T, db *sqltest.Database) (text string) {
	column := func(query string) (values []string) {
		rows := Must(db.QueryContext(Context(t), query))(t)
		for rows.Next() {
			values = append(values, "")
			require.NoError(t, rows.Scan(&values[len(values)-1]))
		}
		require.NoError(t, errors.Join(rows.Err(), rows.Close()))
		return values
	}
	lines := column("SELECT sql || ';' FROM sqlite_master WHERE sql IS NOT NULL")
	for _, table := range column("SELECT name FROM sqlite_master WHERE type = 'table'") {
		values := strings.Join(column("SELECT 'quote(' || name || ')' FROM pragma_table_info('"+table+"')"), " || ', ' || ")
		lines = append(lines, column("SELECT 'INSERT INTO "+table+" VALUES (' || "+values+" || ');' FROM "+table)...)
	}
	return strings.Join(lines, "\n") + "\n"
}

func finishArchived(t *testing.T, keys, tables string) {
	etcd, expire := load(t, keys)
	expire()
	db, ctx := sqltest.SQLite.New(t), Context(t)
	Must(db.ExecContext(ctx, strings.ReplaceAll(tables, "\r\n", "\n")))(t)
	s := newShop(t, etcd, taken.Add(time.Minute))
	var delivered atomic.Int64
	s.answer = func(*http.Request) int { delivered.Add(1); return http.StatusNoContent }
	stop := s.keepArchive(t, db, true)
	queue := s.jobs.Queue("")

	require.Len(t, Must(seq.Collect(queue.Jobs(ctx, scheduler.Filter{Labels: orderLabels}), 0))(t), 2)
	require.JSONEq(t, `"shipped"`, string(Must(workflow.Get(ctx, queue.Job("run")))(t).Steps[0].Result))
	line := Must(queue.Job("run").Log(ctx))(t)[0]
	require.Equal(t, []string{"ship", "shipping"}, []string{line.Step, line.Text})
	_, err := queue.Job("later").Get(ctx)
	require.ErrorIs(t, err, store.ErrNotFound)
	require.Len(t, Must(seq.Collect(s.hooks.Webhook("active").Log(ctx, webhook.LogFilter{}), 0))(t), 12)
	require.Len(t, Must(seq.Collect(s.hooks.Topic("orders").Select(ctx, webhook.EventFilter{Labels: webhook.Labels(orderLabels)}), 0))(t), 12)

	require.NoError(t, errors.Join(queue.Resume(ctx), queue.Job("dead run").Retry(ctx), s.hooks.Webhook("paused").Resume(ctx)))
	require.Equal(t, "shipped", Must(logged.Wait(ctx, queue.Job("dead run")))(t))
	require.Equal(t, scheduler.BatchSucceeded, Must(queue.Batch("recalled").Wait(ctx))(t).State)
	Must(queue.Job("chatty").Wait(ctx))(t)
	lines := Must(queue.Job("chatty").Log(ctx))(t)
	require.Equal(t, []int{700, 700}, []int{lines[len(lines)/2-1].Number, lines[len(lines)-1].Number})
	Until(t, "the backlog is delivered", func() bool { return delivered.Load() == 12 })
	require.NoError(t, stop())
	require.Empty(t, Must(archive.StatusOf(ctx, s.st))(t).Gaps)
}
