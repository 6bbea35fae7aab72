package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tenure/tenure/internal/base/check"
)

// A Tx is a transaction of pgx or of database/sql: a pgx.Tx, a [*sql.Tx], or anything with the Exec of the first or the
// ExecContext of the second. Go has no type for either of two interfaces.
type Tx any

type pgxExecutor interface {
	Exec(ctx context.Context, statement string, values ...any) (pgconn.CommandTag, error)
}

type sqlExecutor interface {
	ExecContext(ctx context.Context, statement string, values ...any) (sql.Result, error)
}

// exec returns how many rows the statement has changed.
func exec(ctx context.Context, tx Tx, statement string, values ...any) (int64, error) {
	switch tx := tx.(type) {
	case pgxExecutor:
		tag, err := tx.Exec(ctx, statement, values...)
		return tag.RowsAffected(), explain(err)
	case sqlExecutor:
		result, err := tx.ExecContext(ctx, statement, values...)
		if err != nil {
			return 0, explain(err)
		}
		return result.RowsAffected()
	}
	return 0, check.Invalid(fmt.Errorf("the transaction is a %T, and must be one of pgx or of database/sql", tx))
}

// A serverError is one of either driver that comes from PostgreSQL.
type serverError interface {
	error
	SQLState() string
}

// explain gives the remedy for tables that are missing.
func explain(err error) error {
	const undefinedTable = "42P01"
	if e, isServers := errors.AsType[serverError](err); isServers && e.SQLState() == undefinedTable {
		return fmt.Errorf(`%w: %w; run "tenure postgres migrate --database URL"`, ErrRefused, err)
	}
	return err
}
