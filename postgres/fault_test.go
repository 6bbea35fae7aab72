package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/service/relay"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// relayOn runs a relay, and nothing else.
func (s *shop) relayOn(st *store.Store, db *sqltest.Database) *relay.Relay {
	return Must(relay.Open(s.ctx, Must(scheduler.New(st, scheduler.Config{}))(s.t), Must(webhook.New(st, webhook.Config{}))(s.t), relay.Config{DB: db.DB}))(s.t)
}

// mixed commits rows that take several commits. No id keeps a signal from being stored twice.
func (s *shop) mixed() {
	Must(s.Jobs.Enqueue(s.ctx, trip.Job("").With(scheduler.Options{ID: "run"})))(s.t)
	for _, text := range []string{"1", "2", "3"} {
		s.signal("run", text)
		s.signal("missing", text)
		s.enqueue(note.Job(text).With(scheduler.Options{Queue: "brief"}))
	}
}

// outlastDedup has etcd forget the jobs that have come so far, as it does in a long outage, and counts them.
func (s *shop) outlastDedup() (jobs int) {
	jobs = len(s.etcd.Keys("/queues/brief/jobs/"))
	s.etcd.Delete("/tenure/queues/brief/jobs/")
	return jobs
}

func (s *shop) requireMixedOnce(forgotten int) {
	s.settle()
	require.Equal(s.t, []string{"1", "2", "3"}, s.inbox("run"))
	require.Len(s.t, s.etcd.Keys("/queues/brief/jobs/"), 3-forgotten)
	require.Equal(s.t, 3, s.db.Count(s.t, "tenure.refused"))
}

func TestARelayThatFreezesAroundAnyCommitLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	for commits := 1; commits <= 9; commits++ {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprint(commits, applied), func(t *testing.T) {
				s := newShop(t)
				s.mixed()
				st, tap := s.etcd.Tapped("first")
				first := s.relayOn(st, s.db)
				frozen := tap.Freeze(commits, applied)
				Run(t, first.Run)
				Receive(t, frozen.Caught)
				forgotten := s.outlastDedup()
				tap.RevokeLeases(s.ctx)
				s.run()
				s.settle()
				frozen.Release()
				s.requireMixedOnce(forgotten)
			})
		}
	}
}

func TestADatabaseThatFailsAroundAnyCommitLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	for commits := 1; commits <= 9; commits++ {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprint(commits, applied), func(t *testing.T) {
				s := newShop(t)
				s.mixed()
				own := sqltest.PostgreSQL.Open(t, s.db.URL)
				only := s.relayOn(Open(t, s.client, store.Config{Logger: zap.NewNop()}), own)
				failed := own.FailAt(commits, applied)
				Run(t, only.Run)
				Receive(t, failed)
				Until(t, "it says so", func() bool { return strings.Contains(s.status().Problem, sqltest.ErrDown.Error()) })
				forgotten := s.outlastDedup()
				own.Mend()
				s.requireMixedOnce(forgotten)
				Until(t, "that is over", func() bool { return s.status().Problem == "" })
			})
		}
	}
}

func TestAHolderThatHasBeenReplacedChangesNoRow(t *testing.T) {
	s := newShop(t)
	s.enqueue(note.Job("a"))
	_, cluster := (*kv.DB)(s.Store).Identity()
	old := Must(tables.Claim(s.ctx, s.db.DB, cluster))(t)
	rows := Must(old.Take(s.ctx))(t)
	Must(tables.Claim(s.ctx, s.db.DB, cluster))(t)
	require.ErrorIs(t, old.SetAside(s.ctx, []tables.Aside{{Ticket: rows[0].Ticket, Hold: "h"}}), tables.ErrFenced)
	_, err := tables.Claim(s.ctx, s.db.DB, "a restored copy")
	require.ErrorContains(t, err, "another cluster is relaying it")
}

func TestATransactionThatStaysOpenIsNotPassedOverAndHoldsNobodyUp(t *testing.T) {
	s := newShop(t)
	done := s.work()
	s.run()
	slow := s.begin()
	Must(s.outbox.Enqueue(s.ctx, slow, note.Job("slow")))(t)
	for _, text := range []string{"a", "b"} {
		s.enqueue(note.Job(text))
		require.Equal(t, text, Receive(t, done))
	}
	require.NoError(t, slow.Commit())
	require.Equal(t, "slow", Receive(t, done))
}

func TestRowsWaitWhileEtcdIsFull(t *testing.T) {
	t.Parallel()
	db := sqltest.NewWhole(t)
	require.NoError(t, postgres.Migrate(t.Context(), db.DB))
	etcd := StartWith(t, embedded.Config{QuotaBytes: 4 << 20})
	s := openShop(t, etcd.Client(), db)
	st, tap := etcd.Tapped("relay")
	commit := tap.HoldCommits("/queues/default/jobs/")
	Run(t, s.relayOn(st, db).Run)
	s.enqueue(note.Job("a"))
	Receive(t, commit.Caught)
	require.NotEmpty(t, etcd.Keys("tenure.outbox."))
	Until(t, "it is full", func() bool {
		_, err := s.client.Put(s.ctx, "/ballast/"+kv.Nonce(), strings.Repeat("x", 200<<10))
		return err != nil
	})
	commit.Release()
	Until(t, "the refusal has ended the relay's term", func() bool { return len(etcd.Keys("tenure.outbox.")) == 0 })
	require.Empty(t, s.notes())
	etcd.Delete("/ballast/")
	etcd.Reclaim()
	s.settle()
	require.Equal(t, []string{"a"}, s.notes())
}

// backUp saves etcd as it is now. restore starts a shop on that.
func (s *shop) backUp(tune ...func(*tenure.Config)) (restore func() *shop) {
	dir := s.t.TempDir()
	Must(server.Backup(s.ctx, s.client, filepath.Join(dir, "backup")))(s.t)
	return func() *shop {
		Must(server.Restore(filepath.Join(dir, "backup"), filepath.Join(dir, "data")))(s.t)
		etcd := StartWith(s.t, embedded.Config{Dir: filepath.Join(dir, "data")})
		restored := openShop(s.t, etcd.Client(), s.db, tune...)
		restored.etcd = etcd
		return restored
	}
}

func TestAfterARestoreOfEtcdWhatCameLaterIsRelayedAgain(t *testing.T) {
	encrypt := func(cfg *tenure.Config) { cfg.Store.Payloads.MasterKey = master(t, 1) }
	s := newShop(t, encrypt)
	Must(s.db.ExecContext(s.ctx, "CREATE TABLE charges (what text)"))(t)
	charged := make(chan string, 10)
	work := func(s *shop) {
		require.NoError(t, scheduler.Handle(s.Jobs, note, func(ctx context.Context, job *scheduler.Attempt, text string) error {
			if job.Queue() == "marker" {
				return nil
			}
			first, err := postgres.OnceSQL(ctx, s.db.DB, nil, job, "charge", func(tx *sql.Tx) (string, error) {
				_, err := tx.ExecContext(ctx, "INSERT INTO charges VALUES ($1)", text)
				return job.ID(), err
			})
			charged <- first
			return err
		}))
	}
	stop := s.run()
	run := s.enqueue(trip.Job("before"))
	s.signal(run, "before")
	s.settle()
	require.NoError(t, stop())
	restore := s.backUp(encrypt)

	work(s)
	stop = s.run()
	s.signal(run, "after")
	id := s.enqueue(note.Job("after").With(scheduler.Options{Tenant: "whose key is not in the backup"}))
	require.Equal(t, id, Receive(t, charged))
	require.NoError(t, stop())

	s = restore()
	work(s)
	s.run()
	require.Equal(t, id, Receive(t, charged))
	s.settle()
	require.Equal(t, []string{"before", "after"}, s.notes())
	require.Equal(t, []string{"before", "after"}, s.inbox(run))
	require.Equal(t, 1, s.db.Count(t, "charges"), "the job has run again, and its transaction has not")
	require.Zero(t, s.status().Gap)
}

func TestARestoreFromBeforeTheRowsThatAreKeptIsOnRecord(t *testing.T) {
	s := newShop(t, func(cfg *tenure.Config) { cfg.Outbox.Keep = time.Second })
	restore := s.backUp()
	stop := s.run()
	s.enqueue(note.Job("lost"))
	Until(t, "its row has gone", func() bool { return s.db.Count(t, "tenure.outbox") == 0 })
	require.NoError(t, stop())
	s = restore()
	s.run()
	s.settle()
	require.Empty(t, s.notes())
	require.NotZero(t, s.status().Gap)
}

func TestAfterARestoreOfTheDatabaseNoNewRowIsTakenForAnOldOne(t *testing.T) {
	s := newShop(t)
	s.run()
	s.enqueue(note.Job("before"))
	s.settle()
	conn := Must(pgx.Connect(s.ctx, s.db.URL))(t)
	Must(conn.Exec(s.ctx, "UPDATE tenure.relay SET last_ticket = 0, stored = 0; DELETE FROM tenure.outbox"))(t)
	require.NoError(t, conn.Close(s.ctx))
	s.enqueue(note.Job("after"))
	s.settle()
	require.Equal(t, []string{"before", "after"}, s.notes())
}

func TestAfterARestoreNoJobThatAnotherLeadsToTakesEffectTwice(t *testing.T) {
	s := newShop(t)
	Must(s.db.ExecContext(s.ctx, "CREATE TABLE charges (what text)"))(t)
	attempted := make(chan string, 100)
	charge := func(ctx context.Context, what string) func(*sql.Tx) (int, error) {
		return func(tx *sql.Tx) (int, error) {
			_, err := tx.ExecContext(ctx, "INSERT INTO charges VALUES ($1)", what)
			return 0, err
		}
	}
	saga := workflow.New[string, int]("saga")
	work := func(s *shop) (stop func() error) {
		require.NoError(t, scheduler.Handle(s.Jobs, note, func(ctx context.Context, job *scheduler.Attempt, what string) error {
			defer func() { attempted <- what }()
			_, err := postgres.OnceSQL(ctx, s.db.DB, nil, job, "charge", charge(ctx, what))
			return err
		}))
		require.NoError(t, workflow.Handle(s.Jobs, saga, func(ctx context.Context, run *workflow.Run, what string) (int, error) {
			err := run.Do(ctx, "charge", func(ctx context.Context, step *workflow.Step) error {
				defer func() { attempted <- what }()
				_, err := postgres.OnceSQL(ctx, s.db.DB, nil, step, "charge", charge(ctx, what))
				return err
			})
			switch {
			case err == nil && what == "first":
				return 0, saga.Continue(run, "continued")
			case err != nil || what != "continued":
				return 0, err
			}
			run.UndoJob(ctx, "refund", note.Job("undo"))
			if _, err := workflow.Call[int](ctx, run, "job", note.Job("child")); err != nil {
				return 0, err
			}
			if _, err := workflow.CallBatch(ctx, run, "batch", []scheduler.Job{saga.Job("member"), saga.Job("member")}); err != nil {
				return 0, err
			}
			return 0, scheduler.Permanent(errors.New("it is undone"))
		}))
		return s.run()
	}
	want := []string{"first", "continued", "child", "member", "member", "undo", "follow-up", "signalled"}
	restore := s.backUp()
	s.enqueue(saga.Job("first").With(scheduler.Options{OnFailure: new(note.Job("follow-up"))}))
	s.call("signal", `{"id": "cart", "signal": "add", "start": {"kind": "saga", "args": "signalled"}}`)
	stop := work(s)
	require.ElementsMatch(t, want, take(t, attempted, len(want)))
	require.NoError(t, stop())

	work(restore())
	require.ElementsMatch(t, want, take(t, attempted, len(want)))
	require.Equal(t, len(want), s.db.Count(t, "charges"))
}

func TestAfterARestoreNoRowIsSwallowedByOneThatHasComeBack(t *testing.T) {
	s := newShop(t)
	restore := s.backUp()
	stop := s.run()
	s.enqueue(note.Job("first").With(scheduler.Options{ID: "x"}), note.Job("duplicate").With(scheduler.Options{ID: "x"}))
	unique := s.enqueue(note.Job("unique").With(scheduler.Options{UniqueKey: "u"}))
	s.enqueue(note.Job("merged").With(scheduler.Options{UniqueKey: "u"}))
	s.settle()
	require.NoError(t, s.queue.Job("x").Delete(s.ctx))
	s.enqueue(note.Job("second").With(scheduler.Options{ID: "x"}))
	s.settle()
	s.settle() // by which the database knows how far etcd has got
	require.NoError(t, stop())
	require.Equal(t, 1, s.db.Count(t, "tenure.outbox WHERE met = '"+unique+"'"))

	s = restore()
	s.run()
	s.settle()
	require.Equal(t, []string{"unique", "first"}, s.notes())
	require.Equal(t, 1, s.db.Count(t, "tenure.refused"))
	require.Equal(t, 1, s.db.Count(t, "tenure.refused WHERE request LIKE '%second%' AND problem LIKE '%a restore of etcd has brought back%'"))
}

func TestAfterARestoreADebouncedJobIsTheWorkOfItsLastRow(t *testing.T) {
	s := newShop(t)
	charged := make(chan string, 10)
	work := func(s *shop) {
		require.NoError(t, scheduler.Handle(s.Jobs, note, func(ctx context.Context, job *scheduler.Attempt, text string) error {
			if job.Queue() == "marker" {
				return nil
			}
			first, err := postgres.OnceSQL(ctx, s.db.DB, nil, job, "charge", func(*sql.Tx) (string, error) { return text, nil })
			charged <- first
			return err
		}))
	}
	debounced := scheduler.Options{Debounce: time.Millisecond, DebounceKey: "k"}
	restore := s.backUp()
	work(s)
	stop := s.run()
	s.enqueue(note.Job("old").With(debounced))
	require.Equal(t, "old", Receive(t, charged))
	require.NoError(t, stop())
	s.enqueue(note.Job("new").With(debounced))

	s = restore()
	s.run()
	s.settle()
	work(s)
	require.Equal(t, "new", Receive(t, charged))
}
