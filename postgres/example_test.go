package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// One transaction starts a run, signals it, and publishes an event. examples/postgres is a whole program.
func ExampleOutbox() {
	ctx := context.Background()
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err == nil {
		err = bookTrip(ctx, db, "Lisbon")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func bookTrip(ctx context.Context, db *sql.DB, city string) error {
	var outbox postgres.Outbox
	booked := webhook.NewType[string]("trip.booked")
	paid := workflow.NewSignal[int]("paid")

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	run, err := outbox.Enqueue(ctx, tx, trip.Job(city))
	if err != nil {
		return err
	}
	if err := outbox.Signal(ctx, tx, paid.To(run.Queue, run.ID, 120)); err != nil {
		return err
	}
	if _, err := outbox.Publish(ctx, tx, booked.Event("trips", city)); err != nil {
		return err
	}
	return tx.Commit()
}

// However often its job is attempted, the handler takes one fee.
func ExampleOnce() {
	var pool *pgxpool.Pool // yours
	var jobs *scheduler.Scheduler
	takeFee := scheduler.NewResultKind[string, int]("take-fee")
	err := scheduler.HandleResult(jobs, takeFee, func(ctx context.Context, job *scheduler.Attempt, account string) (int, error) {
		return postgres.Once(ctx, pool, job, "fee", func(tx pgx.Tx) (balance int, _ error) {
			err := tx.QueryRow(ctx, "UPDATE accounts SET balance = balance - 5 WHERE id = $1 RETURNING balance", account).Scan(&balance)
			return balance, err
		})
	})
	if err != nil {
		log.Fatal(err)
	}
}

// A leader's term is no job, so it has a row refuse those before it by its token.
func Example_token() {
	var pool *pgxpool.Pool // yours
	var token int64        // that of the term
	if err := setInvoice(context.Background(), pool, "o-1", token, "2027-001"); err != nil {
		log.Fatal(err)
	}
}

var errStale = errors.New("a later term has this order")

func setInvoice(ctx context.Context, db *pgxpool.Pool, order string, token int64, invoice string) error {
	tag, err := db.Exec(ctx, `UPDATE orders SET token = $2, invoice = coalesce(invoice, $3) WHERE id = $1 AND token <= $2`, order, token, invoice)
	if err == nil && tag.RowsAffected() == 0 {
		return errStale
	}
	return err
}
