package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) {
	if os.Getenv("PGHOST") == "" {
		fmt.Fprintln(os.Stderr, "these tests need PGHOST to name a throwaway PostgreSQL: pg_virtualenv -t go test .")
		os.Exit(1)
	}
	Main(m)
}

// database is a schema of the test's own.
func database(t *testing.T) *pgxpool.Pool {
	cfg, name := Must(pgxpool.ParseConfig("pool_max_conns=10"))(t), `"`+rand.Text()+`"`
	cfg.ConnConfig.RuntimeParams["search_path"] = name
	db := Must(pgxpool.NewWithConfig(context.Background(), cfg))(t)
	t.Cleanup(db.Close)
	Must(db.Exec(Context(t), "CREATE SCHEMA "+name+";"+schema))(t)
	return db
}

func one[T any](t *testing.T, db *pgxpool.Pool, query string) (value T) {
	require.NoError(t, db.QueryRow(Context(t), query).Scan(&value))
	return value
}

func TestExampleRuns(t *testing.T) { require.NoError(t, run(Context(t))) }

func TestOutboxLosesAndDoublesNothing(t *testing.T) {
	ctx, db, etcd := Context(t), database(t), Start(t)
	// The first relays to commit are killed as they do: etcd has the jobs, and the rows stay.
	Must(db.Exec(ctx, `
		CREATE SEQUENCE commits;
		CREATE FUNCTION crash() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('commits') <= 3 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER crash AFTER DELETE ON outbox INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION crash()`))(t)

	// The oldest row commits last, and every tenth never does.
	slow, want := Must(db.Begin(ctx))(t), []string{`"slow"`}
	defer func() { _ = slow.Rollback(ctx) }()
	require.NoError(t, place(ctx, slow, "slow"))
	for i := range 500 {
		tx := Must(db.Begin(ctx))(t)
		require.NoError(t, place(ctx, tx, fmt.Sprint(i)))
		if i%10 == 0 {
			require.NoError(t, tx.Rollback(ctx))
		} else {
			require.NoError(t, tx.Commit(ctx))
			want = append(want, fmt.Sprintf(`"%d"`, i))
		}
	}

	// A relay that has lost etcd takes rows, and must put them back.
	cutOff, link := etcd.Faulty(store.Config{Timeout: time.Second})
	link.Cut()
	_, err := relaySome(ctx, db, Must(scheduler.New(cutOff, scheduler.Config{}))(t))
	require.ErrorIs(t, err, store.ErrUnavailable)
	require.Equal(t, len(want)-1, one[int](t, db, `SELECT count(*) FROM outbox`))

	var stops []func() error
	for _, node := range []string{"a", "b"} {
		st := etcd.Store(node)
		stops = append(stops, Run(t, func(ctx context.Context) error {
			return work(ctx, db, st, func(context.Context, string) string { return node })
		}))
	}
	done := func() bool {
		return one[bool](t, db, `SELECT NOT EXISTS (SELECT FROM outbox) AND NOT EXISTS (SELECT FROM orders WHERE invoice IS NULL)`)
	}
	Until(t, "all that has committed is invoiced", done)
	require.NoError(t, slow.Commit(ctx))
	Until(t, "the slow order is too", done)
	require.NoError(t, errors.Join(stops[0](), stops[1]()))

	require.Equal(t, len(want)+3, one[int](t, db, `SELECT last_value FROM commits`), "three commits were cut short")
	var got []string
	for job, err := range Must(scheduler.New(etcd.Store("reader"), scheduler.Config{}))(t).Queue("").Jobs(ctx, scheduler.Filter{}) {
		require.NoError(t, err)
		require.Equal(t, scheduler.Succeeded, job.State)
		got = append(got, string(job.Args))
	}
	require.ElementsMatch(t, want, got)
}

func TestRowRefusesAStaleAttempt(t *testing.T) {
	ctx, db, etcd := Context(t), database(t), Start(t)
	require.NoError(t, pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return place(ctx, tx, "o-1") }))

	// A worker that is paused does not see its context end.
	start := func(st *store.Store, invoice string) (drawing <-chan struct{}, resume func(), result <-chan error) {
		began, resumed, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		handle := invoicer(db, func(context.Context, string) string {
			close(began)
			<-resumed
			return invoice
		})
		jobs := Must(scheduler.New(st, scheduler.Config{}))(t)
		require.NoError(t, scheduler.Handle(jobs, invoiceOrder, func(ctx context.Context, job *scheduler.Attempt, order string) error {
			err := handle(context.WithoutCancel(ctx), job, order)
			ended <- err
			return err
		}))
		Must(relaySome(ctx, db, jobs))(t)
		Run(t, jobs.Run)
		resume = sync.OnceFunc(func() { close(resumed) })
		t.Cleanup(resume)
		return began, resume, ended
	}
	first, link := etcd.Faulty(store.Config{LeaseTTL: 3 * time.Second})
	drawing, resumeFirst, firstResult := start(first, "stale")
	Receive(t, drawing)
	link.Cut()
	drawing, resumeSecond, secondResult := start(etcd.Store("second"), "current")
	Receive(t, drawing)

	// The stale attempt gets there first, so only its token can be what stops it.
	resumeFirst()
	require.ErrorIs(t, Receive(t, firstResult), errStale)
	resumeSecond()
	require.NoError(t, Receive(t, secondResult))
	require.Equal(t, "current", one[string](t, db, `SELECT invoice FROM orders`))
	link.Mend()
}
