// Package sqltest gives tests real databases, whose transactions fail on command.
package sqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/tenure/tenure/archive"
)

// PostgresVariable has the tests use PostgreSQL too, as the PG… variables name it: pg_virtualenv -t env TENURE_TEST_POSTGRES=1 go test ./...
const PostgresVariable = "TENURE_TEST_POSTGRES"

// A Database is an empty one for one test.
type Database struct {
	*sql.DB
	*Faults
	// URL is what --archive takes.
	URL  string
	kind Kind
}

// A Kind makes databases.
type Kind string

// The kinds.
const (
	SQLite     Kind = "SQLite"
	PostgreSQL Kind = "PostgreSQL"
)

// Kinds is those that can be tested here.
func Kinds() []Kind {
	if os.Getenv(PostgresVariable) == "" {
		return []Kind{SQLite}
	}
	return []Kind{SQLite, PostgreSQL}
}

// Each runs a test on each kind, in parallel.
func Each(t *testing.T, test func(*testing.T, Kind)) {
	t.Parallel()
	for _, kind := range Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// New returns one that closes with the test.
func (k Kind) New(t testing.TB) *Database {
	if k == SQLite {
		return k.Open(t, "sqlite:"+filepath.Join(t.TempDir(), "archive.db"))
	}
	schema := "t" + strings.ToLower(rand.Text())
	d := k.Open(t, "postgres://?search_path="+schema)
	_, err := d.ExecContext(t.Context(), "CREATE SCHEMA "+schema)
	require.NoError(t, err)
	return d
}

// NewWhole returns a database of PostgreSQL, where [Kind.New] has only a schema. It belongs to a role of the same name, which is no
// superuser, and has that name as its password too. Without PostgreSQL, it skips the test.
func NewWhole(t testing.TB) *Database {
	if !slices.Contains(Kinds(), PostgreSQL) {
		t.Skipf("it needs PostgreSQL, and %s set", PostgresVariable)
	}
	name := "t" + strings.ToLower(rand.Text())
	server := PostgreSQL.Open(t, "postgres://")
	server.SetMaxIdleConns(0)
	run := func(statement string) {
		_, err := server.ExecContext(context.WithoutCancel(t.Context()), strings.ReplaceAll(statement, "NAME", name))
		require.NoError(t, err)
	}
	run("CREATE ROLE NAME LOGIN PASSWORD 'NAME'")
	run("CREATE DATABASE NAME OWNER NAME TEMPLATE template0 ENCODING UTF8 LOCALE 'C'")
	t.Cleanup(func() { run("DROP DATABASE NAME WITH (FORCE)") })

	settings, err := pgx.ParseConfig("postgres://")
	require.NoError(t, err)
	return PostgreSQL.Open(t, fmt.Sprintf("postgres://%[1]s:%[1]s@/%[1]s?host=%s&port=%d", name, settings.Host, settings.Port))
}

// Open returns another handle on a database, with faults of its own.
func (k Kind) Open(t testing.TB, url string) *Database {
	var inner driver.Connector = fileConnector{path: strings.TrimPrefix(url, "sqlite:")}
	if k == PostgreSQL {
		settings, err := pgx.ParseConfig(url)
		require.NoError(t, err)
		inner = stdlib.GetConnector(*settings)
	}
	d := &Database{Faults: &Faults{}, URL: url, kind: k}
	d.DB = sql.OpenDB(connector{Connector: inner, faults: d.Faults})
	d.SetMaxOpenConns(4)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// Archive is the database as package archive takes it.
func (d *Database) Archive() archive.Database {
	if d.kind == SQLite {
		return archive.SQLite(d.DB)
	}
	return archive.PostgreSQL(d.DB)
}

// Count counts the rows of a table, which can have a WHERE after it.
func (d *Database) Count(t testing.TB, from string) (rows int) {
	t.Helper()
	require.NoError(t, d.QueryRowContext(t.Context(), "SELECT count(*) FROM "+from).Scan(&rows))
	return rows
}

type fileConnector struct{ path string }

func (c fileConnector) Connect(context.Context) (driver.Conn, error) {
	return c.Driver().Open(c.path + "?_pragma=busy_timeout(10000)")
}

func (fileConnector) Driver() driver.Driver { return &sqlite.Driver{} }
