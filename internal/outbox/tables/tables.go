// Package tables is the outbox's SQL. It links no driver.
//
// It keeps nothing in a session, and passes only strings, numbers, booleans and bytes, so it works behind a pooler in transaction mode.
package tables

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// params is the values of a statement's parameters, or the places for a row's columns.
type params = []any

// patience bounds a transaction, none of which has more than some thousands of rows.
const patience = 30 * time.Second

// Durably has a transaction's commit reach the disk, even in a database whose commits need not.
const Durably = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"

// beginning is run first in each transaction. A process that freezes must not keep its locks, and a plan that was made for an empty
// table must do for a large one.
const beginning = `SELECT (` + Durably + `),
	set_config('idle_in_transaction_session_timeout', '10s', true),
	set_config('enable_seqscan', 'off', true),
	set_config('jit', 'off', true)`

// A tx is a transaction that remembers its first error, and does nothing after that.
type tx struct {
	ctx context.Context
	sql *sql.Tx
	err error
}

func transact(ctx context.Context, db *sql.DB, do func(*tx)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	begun, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	t := &tx{ctx: ctx, sql: begun}
	t.exec(beginning)
	do(t)
	if t.err != nil {
		_ = begun.Rollback() // the first error says more
		return t.err
	}
	return begun.Commit()
}

func (t *tx) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// exec returns how many rows the statement has changed.
func (t *tx) exec(statement string, values ...any) (changed int64) {
	if t.err != nil {
		return 0
	}
	result, err := t.sql.ExecContext(t.ctx, statement, values...)
	if err == nil {
		changed, err = result.RowsAffected()
	}
	t.fail(err)
	return changed
}

// query returns all the rows of a statement. columns gives the places in one.
func query[T any](t *tx, columns func(*T) params, statement string, values ...any) (all []T) {
	if t.err != nil {
		return nil
	}
	rows, err := t.sql.QueryContext(t.ctx, statement, values...)
	if err != nil {
		t.fail(err)
		return nil
	}
	for rows.Next() && err == nil {
		var row T
		err = rows.Scan(columns(&row)...)
		all = append(all, row)
	}
	t.fail(errors.Join(err, rows.Err(), rows.Close()))
	return all
}

// queryOne is for a statement that has exactly one row.
func (t *tx) queryOne(places params, statement string, values ...any) {
	if t.err == nil {
		t.fail(t.sql.QueryRowContext(t.ctx, statement, values...).Scan(places...))
	}
}

// alone is the columns of a row that has one.
func alone[T any](value *T) params { return params{value} }
