package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/scheduler"
)

var invoiceOrder = scheduler.NewKind[string]("invoice-order")

var errStale = errors.New("a later attempt has this order")

// place stores an order and promises its job, in the caller's transaction.
func place(ctx context.Context, tx pgx.Tx, order string) error {
	if _, err := tx.Exec(ctx, `INSERT INTO orders (id) VALUES ($1)`, order); err != nil {
		return err
	}
	return promise(ctx, tx, invoiceOrder.Job(order))
}

// invoicer is the job's handler. etcd cannot refuse a write to PostgreSQL, so the row
// does, by the attempt's token.
func invoicer(db *pgxpool.Pool, draw func(ctx context.Context, order string) string) scheduler.Handler[string] {
	return func(ctx context.Context, job *scheduler.Attempt, order string) error {
		// Showing the token first shuts out every earlier attempt before the work begins.
		if err := setInvoice(ctx, db, order, job.Token(), nil); err != nil {
			return err
		}
		return setInvoice(ctx, db, order, job.Token(), new(draw(ctx, order)))
	}
}

// setInvoice compares the token in the statement that writes. A check made before the
// write could be out of date by the time of it. An invoice, once there, stays: the
// attempt that stored it may have died before its success was recorded.
func setInvoice(ctx context.Context, db *pgxpool.Pool, order string, token int64, invoice *string) error {
	tag, err := db.Exec(ctx, `UPDATE orders SET token = $2, invoice = coalesce(invoice, $3) WHERE id = $1 AND token <= $2`, order, token, invoice)
	if err == nil && tag.RowsAffected() == 0 {
		return errStale
	}
	return err
}
