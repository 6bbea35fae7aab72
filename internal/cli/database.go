package cli

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/history/tables"
)

// A database is an archive's, as --archive names it. This file is the only one that links their drivers.
type database struct {
	*sql.DB
	file string // empty for PostgreSQL
}

// noArchive is the value of --archive for none.
const noArchive = "off"

// openDatabase does not contact it. Its errors never show the URL, which can have a password.
func openDatabase(name string) (database, error) {
	if file, isFile := strings.CutPrefix(name, "sqlite:"); isFile && file != "" {
		return openSQLite(file)
	}
	if !isPostgres(name) {
		return database{}, errors.New("--archive must be postgres://…, sqlite:FILE or off")
	}
	settings, err := parsePostgres("--archive", name)
	if err != nil {
		return database{}, err
	}
	return database{DB: openPostgres(settings)}, nil
}

// openOutbox is [openDatabase] for an outbox. It prepares no statements, since a pooler may not keep them.
func openOutbox(flag, url string) (*sql.DB, error) {
	settings, err := parsePostgres(flag, url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "default_query_exec_mode") {
		settings.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	return openPostgres(settings), nil
}

func isPostgres(url string) bool {
	return strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://")
}

func parsePostgres(flag, url string) (*pgx.ConnConfig, error) {
	settings, err := pgx.ParseConfig(url)
	if err != nil || !isPostgres(url) {
		return nil, fmt.Errorf("%s is not a URL that PostgreSQL takes, such as postgres://user:password@host/database?sslmode=require; escape any @, / or %% in the password", flag)
	}
	return settings, nil
}

func openPostgres(settings *pgx.ConnConfig) *sql.DB {
	db := stdlib.OpenDB(*settings)
	db.SetMaxOpenConns(connections)
	db.SetConnMaxIdleTime(time.Minute)
	return db
}

// connections is how many a process has to the database at most.
const connections = 8

func openSQLite(file string) (database, error) {
	path, err := filepath.Abs(file)
	if err != nil {
		return database{}, err
	}
	// With mode=rw SQLite makes no file, so none is ever readable by others: see [database.create].
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&" + sqliteSettings}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return database{}, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return database{DB: db, file: file}, nil
}

// sqliteSettings has each commit reach the disk, since etcd then forgets what it holds, and bounds the log that a large one leaves.
const sqliteSettings = "_pragma=busy_timeout(5000)&_pragma=synchronous(full)&_pragma=journal_size_limit(67108864)&_pragma=cache_size(-16384)"

// create makes the file of a SQLite database, if there is none.
func (d database) create() error {
	if d.file == "" {
		return nil
	}
	file, err := os.OpenFile(d.file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("make the archive: %w", err)
	}
	return file.Close()
}

func (d database) archive() archive.Database {
	if d.file == "" {
		return archive.PostgreSQL(d.DB)
	}
	return archive.SQLite(d.DB)
}

func (d database) tables() *tables.DB {
	if d.file == "" {
		return tables.New(d.DB, tables.PostgreSQL)
	}
	return tables.New(d.DB, tables.SQLite)
}
