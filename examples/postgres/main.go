// Command postgres keeps its data in PostgreSQL and its jobs in Tenure. An order and the
// promise of its job commit together; a relay turns each promise into one job; and the
// order's row refuses an attempt that has been replaced.
//
// It finds PostgreSQL through the PG* variables. On Debian, this gives it a throwaway one:
//
//	pg_virtualenv -t go -C examples/postgres run .
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

//go:embed schema.sql
var schema string

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := pgxpool.New(ctx, "")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(ctx, schema); err != nil {
		return err
	}
	etcd, err := embedded.Start(ctx, embedded.Config{}) // in production: store.Dial
	if err != nil {
		return err
	}
	defer etcd.Close()
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	if err != nil {
		return err
	}
	defer st.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	order := rand.Text()[:8]
	if err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return place(ctx, tx, order) }); err != nil {
		return err
	}
	err = work(ctx, db, st, func(_ context.Context, drawn string) string {
		if drawn == order {
			stop() // the job still gets to finish
		}
		return "invoice for " + drawn
	})
	var invoice string
	err = errors.Join(err, db.QueryRow(context.WithoutCancel(ctx), `SELECT invoice FROM orders WHERE id = $1`, order).Scan(&invoice))
	if err == nil {
		fmt.Println("stored:", invoice)
	}
	return err
}

// work is what each process of the service runs, until ctx ends.
func work(ctx context.Context, db *pgxpool.Pool, st *store.Store, draw func(ctx context.Context, order string) string) error {
	jobs, err := scheduler.New(st, scheduler.Config{})
	if err != nil {
		return err
	}
	err = errors.Join(
		jobs.Queue(scheduler.DefaultQueue).Configure(ctx, scheduler.QueueConfig{Dedup: 24 * time.Hour}),
		scheduler.Handle(jobs, invoiceOrder, invoicer(db, draw)))
	if err != nil {
		return err
	}
	return tenure.Run(ctx, jobs.Run, func(ctx context.Context) error {
		relay(ctx, db, jobs)
		return nil
	})
}
