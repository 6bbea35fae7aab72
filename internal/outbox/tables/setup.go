package tables

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

//go:embed migrations
var migrations embed.FS

// ErrRefused is exported and described by package postgres.
var ErrRefused = errors.New("the database is refused as an outbox")

// Version is that of the tables which this release uses.
func Version() int {
	files, _ := fs.ReadDir(migrations, "migrations") // they are embedded
	return len(files)
}

// Migrations is the SQL that brings the tables from a version to [Version].
func Migrations(from int) string {
	var all strings.Builder
	for version := from + 1; version <= Version(); version++ {
		text, _ := fs.ReadFile(migrations, fmt.Sprintf("migrations/%d.sql", version)) // as above
		all.Write(text)
	}
	return all.String()
}

// version is zero for a database without the tables.
func (t *tx) version() (version int) {
	var exists bool
	t.queryOne(params{&exists}, "SELECT to_regclass('tenure.setup') IS NOT NULL")
	if exists {
		t.queryOne(params{&version}, "SELECT version FROM tenure.setup")
	}
	if version > Version() {
		t.fail(fmt.Errorf("%w: its tables have version %d, and this release knows up to %d; upgrade it", ErrRefused, version, Version()))
	}
	return version
}

// Migrate makes the tables or brings them up to date, and returns the version that they had.
func Migrate(ctx context.Context, db *sql.DB) (was int, _ error) {
	err := transact(ctx, db, func(t *tx) {
		t.exec("SELECT pg_advisory_xact_lock(hashtext('tenure.setup'))")
		was = t.version()
		if was < Version() {
			t.exec(Migrations(was))
		}
	})
	return was, err
}

// An Identity says which outbox a database has.
type Identity struct {
	ID string
	// Database is its name, for people.
	Database string
}

// Attach gives the outbox to a store, unless it is another's.
func Attach(ctx context.Context, db *sql.DB, store string, encrypts bool) (i Identity, _ error) {
	err := transact(ctx, db, func(t *tx) {
		if t.version() < Version() {
			t.fail(fmt.Errorf(`%w: it lacks the tables of this release; run "tenure postgres migrate --database URL"`, ErrRefused))
		}
		t.exec("UPDATE tenure.setup SET id = $1, store = $2 WHERE store IS NULL", kv.Nonce(), store)
		var owner string
		t.queryOne(params{&i.ID, &owner, &i.Database}, "SELECT id, store, current_database() FROM tenure.setup")
		if owner != store {
			t.fail(fmt.Errorf(`%w: it is that of another cluster, or of another prefix; if it is to be this one's from now on, stop the other's relays, and run "SELECT tenure.release()"`, ErrRefused))
		}
		t.exec("UPDATE tenure.setup SET encrypts = $1 WHERE encrypts <> $1", encrypts)
	})
	return i, err
}
