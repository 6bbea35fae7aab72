// Command postgres keeps its data in PostgreSQL and its jobs in Tenure. An order and its job commit together, and the job
// stores one invoice however often it is attempted.
//
// It finds PostgreSQL through the PG* variables. On Debian, this gives it a throwaway one:
//
//	pg_virtualenv -t go run ./examples/postgres
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

const schema = `
	CREATE TABLE orders (id serial PRIMARY KEY);
	CREATE TABLE invoices (number serial PRIMARY KEY, order_id integer NOT NULL REFERENCES orders)`

var (
	outbox       postgres.Outbox
	invoiceOrder = scheduler.NewKind[int]("invoice-order")
)

// place stores an order. Its job exists if, and only if, that commits.
func place(ctx context.Context, pool *pgxpool.Pool) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		var order int
		if err := tx.QueryRow(ctx, "INSERT INTO orders DEFAULT VALUES RETURNING id").Scan(&order); err != nil {
			return err
		}
		receipt, err := outbox.Enqueue(ctx, tx, invoiceOrder.Job(order))
		log.Printf("order %d has job %s", order, receipt.ID)
		return err
	})
}

// invoice returns the same number to every attempt.
func invoice(ctx context.Context, pool *pgxpool.Pool, job *scheduler.Attempt, order int) (int, error) {
	return postgres.Once(ctx, pool, job, "invoice", func(tx pgx.Tx) (number int, _ error) {
		err := tx.QueryRow(ctx, "INSERT INTO invoices (order_id) VALUES ($1) RETURNING number", order).Scan(&number)
		return number, err
	})
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx, "")
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	_, err = pool.Exec(ctx, schema)
	if err := errors.Join(err, postgres.Migrate(ctx, db)); err != nil {
		return err
	}

	etcd, err := embedded.Start(ctx, embedded.Config{}) // in production, leave out this and the Client
	if err != nil {
		return err
	}
	defer etcd.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Outbox: tenure.OutboxConfig{DB: db}})
	if err != nil {
		return err
	}
	defer node.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = scheduler.Handle(node.Jobs, invoiceOrder, func(ctx context.Context, job *scheduler.Attempt, order int) error {
		number, err := invoice(ctx, pool, job, order)
		if err != nil {
			return err
		}
		fmt.Printf("attempt %d: order %d has invoice %d\n", job.Number(), order, number)
		if job.Number() == 1 {
			return errors.New("the mail server is down")
		}
		stop() // the job still gets to finish
		return nil
	})
	if err := errors.Join(err, place(ctx, pool)); err != nil {
		return err
	}
	return node.Run(ctx)
}
