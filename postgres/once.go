package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// An Attempt is that of a job's handler, or of a step.
type Attempt interface {
	*scheduler.Attempt | *workflow.Step
}

// A Beginner is a pool or a connection of pgx. To choose the isolation level, give a transaction of your own, and commit that afterwards.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// Once calls do in a transaction, and commits that together with the result, as JSON. If an attempt at the same job or step has
// done that before, it returns the first result and does not call do. If do fails, nothing is committed, and the next attempt calls it again.
// Of two attempts at once, the second waits for the first. name tells the transactions of one job or step apart.
//
// That holds also for a manual retry, and after a restore of etcd, even for a child, a follow-up or a tick that is then enqueued anew.
// A step runs its transaction anew only if it gets a new [workflow.Step.ID].
//
// A relay of the database's outbox deletes the record, once the job has succeeded or is gone.
func Once[A Attempt, T any](ctx context.Context, db Beginner, attempt A, name string, do func(tx pgx.Tx) (T, error)) (result T, _ error) {
	tx, err := db.Begin(ctx)
	if err != nil {
		return result, err
	}
	defer func() { _ = tx.Rollback(ctx) }() // which does nothing after the commit
	return runOnce(ctx, recordOf(attempt, name), transaction[T]{
		tx:     tx,
		read:   func(key string) scanner { return tx.QueryRow(ctx, tables.ReadOnce, key) },
		do:     func() (T, error) { return do(tx) },
		commit: func() error { return tx.Commit(ctx) },
	})
}

// OnceSQL is [Once] for database/sql. options can be nil.
func OnceSQL[A Attempt, T any](ctx context.Context, db *sql.DB, options *sql.TxOptions, attempt A, name string, do func(tx *sql.Tx) (T, error)) (result T, _ error) {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return result, err
	}
	defer func() { _ = tx.Rollback() }() // as above
	return runOnce(ctx, recordOf(attempt, name), transaction[T]{
		tx:     tx,
		read:   func(key string) scanner { return tx.QueryRowContext(ctx, tables.ReadOnce, key) },
		do:     func() (T, error) { return do(tx) },
		commit: tx.Commit,
	})
}

// A record is the row that shows that a transaction has been committed.
type record struct {
	name, key string
	call      *handler.Call
}

func recordOf[A Attempt](attempt A, name string) record {
	if step, isStep := any(attempt).(*workflow.Step); isStep {
		return record{name: name, key: schema.Digest("step", step.ID(), name), call: kv.Reveal(step).Call}
	}
	call := kv.Reveal(any(attempt).(*scheduler.Attempt))
	return record{name: name, key: schema.Digest("job", call.Seed.Derive(name)), call: call}
}

type scanner interface{ Scan(places ...any) error }

// A transaction is one of either driver, which has been begun.
type transaction[T any] struct {
	tx     Tx
	read   func(key string) scanner
	do     func() (T, error)
	commit func() error
}

func runOnce[T any](ctx context.Context, r record, t transaction[T]) (result T, _ error) {
	if err := check.Name("the transaction's name", r.name); err != nil {
		return result, err
	}
	added, err := exec(ctx, t.tx, tables.BeginOnce, r.key, []byte(r.call.Queue), []byte(r.call.ID), tables.OwnedByTenant(r.call.Tenant))
	if err != nil {
		return result, err
	}
	if added == 0 {
		var first []byte
		if err := t.read(r.key).Scan(&first); err != nil {
			return result, err
		}
		return decodeResult[T](r, first)
	}

	value, err := t.do()
	if err != nil {
		return result, err
	}
	data, err := lossless.Encode(value, nil)
	if err != nil {
		return result, fmt.Errorf("the result of transaction %q: %w", r.name, err)
	}
	// Every attempt gets the result as it comes back from JSON.
	decoded, err := decodeResult[T](r, data)
	if err == nil {
		_, err = exec(ctx, t.tx, tables.EndOnce, r.key, data)
	}
	if err == nil {
		_, err = exec(ctx, t.tx, tables.Durably)
	}
	if err == nil {
		err = t.commit()
	}
	if err != nil {
		return result, err
	}
	return decoded, nil
}

func decodeResult[T any](r record, data []byte) (result T, _ error) {
	if err := lossless.Unmarshal(data, &result); err != nil {
		return result, fmt.Errorf("the result of transaction %q does not decode: %w", r.name, err)
	}
	return result, nil
}
