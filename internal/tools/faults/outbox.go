//go:build unix

package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/internal/tools/faults/load"
	"github.com/tenure/tenure/postgres"
)

func (r *run) setUpOutbox(ctx context.Context) error {
	if !r.outbox {
		return nil
	}
	conn, err := pgx.Connect(ctx, r.database.URL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, postgres.SQL()+load.OrdersTable)
	return errors.Join(err, conn.Close(ctx))
}

// readOrders gives the journal what the load's transactions have committed, once those have ended.
func (r *run) readOrders(ctx context.Context) error {
	if !r.outbox {
		return nil
	}
	conn, err := pgx.Connect(ctx, r.database.URL)
	if err != nil {
		return err
	}
	rows, _ := conn.Query(ctx, "SELECT key, line FROM orders ORDER BY number") // collecting gives the error
	orders, err := pgx.CollectRows(rows, pgx.RowToStructByPos[check.Order])
	r.journal.SetOrders(orders)
	return errors.Join(err, conn.Close(ctx))
}
