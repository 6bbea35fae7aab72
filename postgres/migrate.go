package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/outbox/tables"
)

// ErrRefused means that a database lacks the tables of this release, or is another store's outbox.
var ErrRefused = tables.ErrRefused

// Migrate makes the tables and functions, or brings them up to date. Any number of processes can call it at once.
// For a pgx pool, use stdlib.OpenDBFromPool.
func Migrate(ctx context.Context, db *sql.DB) error {
	if db == nil {
		return check.Refuse("the database is nil")
	}
	if _, err := tables.Migrate(ctx, db); err != nil {
		return fmt.Errorf("migrate the outbox: %w", err)
	}
	return nil
}

// SQL is what [Migrate] runs on a database without the tables, for your own migration tool.
func SQL() string { return tables.Migrations(0) }
