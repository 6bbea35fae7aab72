// Package tables is the archive's SQL, for SQLite and PostgreSQL. It links no driver.
//
// A row keeps what etcd had, as it was, and beside that the columns by which it is found. Only the holder of the archive writes rows,
// and each of its transactions checks that it still holds.
package tables

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// A Dialect is what differs between the databases.
type Dialect struct {
	Name string

	types    *strings.Replacer // for the migrations
	numbered bool              // its parameters are $1, $2 and so on
	// rowsAtOnce is how many rows share a statement.
	rowsAtOnce int
	snapshot   sql.TxOptions

	hasTables string // counts the tables that are named tenure_archive
	contains  string // the function that finds text in text
	greater   string // the function that gives the greater of two numbers
	// lookUp joins the row of a table, under an alias, that a condition finds for each row so far. It must not be planned the other way round.
	lookUp string
	// rowID is the column that locates a row, and amongRows the condition that it is among those of a query.
	rowID, amongRows string
	// migrating, beginning and opening are run first: in a migration, in each transaction, and once.
	migrating, beginning, opening string
}

// The dialects.
var (
	SQLite = &Dialect{
		Name:       "SQLite",
		types:      strings.NewReplacer("{{name}}", "TEXT", "{{bytes}}", "BLOB"),
		rowsAtOnce: 1,
		hasTables:  "SELECT count(*) FROM sqlite_master WHERE name = 'tenure_archive'",
		contains:   "instr",
		greater:    "max",
		lookUp:     " CROSS JOIN %[1]s %[2]s ON %[3]s",
		rowID:      "rowid",
		amongRows:  "rowid IN (%s)",
		opening:    "PRAGMA journal_mode = WAL", // so that readers and the writer do not wait for each other
	}
	PostgreSQL = &Dialect{
		Name:       "PostgreSQL",
		types:      strings.NewReplacer("{{name}}", `TEXT COLLATE "C"`, "{{bytes}}", "BYTEA"),
		numbered:   true,
		rowsAtOnce: 128,
		snapshot:   sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
		hasTables:  "SELECT count(to_regclass('tenure_archive'))",
		contains:   "strpos",
		greater:    "greatest",
		migrating:  "SELECT pg_advisory_xact_lock(hashtext('tenure_archive'))",
		lookUp:     " CROSS JOIN LATERAL (SELECT * FROM %[1]s %[2]s WHERE %[3]s OFFSET 0) %[2]s",
		rowID:      "ctid",
		amongRows:  "ctid = ANY (ARRAY(%s))",
		// A commit must be on the disk, since etcd then forgets what it holds. A plan that was made for an empty table must do for a large one.
		beginning: "SELECT set_config('synchronous_commit', 'on', true), set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)",
	}
)

// A DB is the archive's tables in a user's database. It is safe for concurrent use.
type DB struct {
	Dialect *Dialect

	sql  *sql.DB
	turn chan struct{} // holds a value during a write, since SQLite takes one at a time
}

// New does not contact the database.
func New(db *sql.DB, d *Dialect) *DB { return &DB{Dialect: d, sql: db, turn: make(chan struct{}, 1)} }

// params is the values of a statement's parameters, or the places for a row's columns.
type params = []any

// A tx is a transaction that remembers its first error, and does nothing after that.
type tx struct {
	ctx     context.Context
	sql     *sql.Tx
	dialect *Dialect
	err     error
}

func (d *DB) transact(ctx context.Context, options *sql.TxOptions, do func(*tx)) error {
	begun, err := d.sql.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	t := &tx{ctx: ctx, sql: begun, dialect: d.Dialect}
	t.exec(d.Dialect.beginning)
	do(t)
	if t.err != nil {
		_ = begun.Rollback() // the first error says more
		return t.err
	}
	return begun.Commit()
}

// read sees the tables as of one moment.
func (d *DB) read(ctx context.Context, do func(*tx)) error {
	return d.transact(ctx, &d.Dialect.snapshot, do)
}

func (d *DB) write(ctx context.Context, do func(*tx)) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return d.transact(ctx, nil, do)
}

func (t *tx) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// spell writes each "?" as the dialect wants it.
func (d *Dialect) spell(statement string) string {
	if !d.numbered {
		return statement
	}
	var out strings.Builder
	for i, part := range strings.Split(statement, "?") {
		if i > 0 {
			out.WriteString("$" + strconv.Itoa(i))
		}
		out.WriteString(part)
	}
	return out.String()
}

// exec returns how many rows the statement has changed. An empty one does nothing.
func (t *tx) exec(statement string, values ...any) (changed int64) {
	if t.err != nil || statement == "" {
		return 0
	}
	result, err := t.sql.ExecContext(t.ctx, t.dialect.spell(statement), values...)
	if err == nil {
		changed, err = result.RowsAffected()
	}
	t.fail(err)
	return changed
}

// query scans each row into the places, and then calls next, until that reports false.
func (t *tx) query(statement string, values, places params, next func() bool) {
	if t.err != nil {
		return
	}
	rows, err := t.sql.QueryContext(t.ctx, t.dialect.spell(statement), values...)
	if err != nil {
		t.fail(err)
		return
	}
	for rows.Next() && err == nil {
		err = rows.Scan(places...)
		if err == nil && !next() {
			break
		}
	}
	t.fail(errors.Join(err, rows.Err(), rows.Close()))
}

// queryOne leaves the places alone if there is no row.
func (t *tx) queryOne(statement string, values params, places ...any) (found bool) {
	t.query(statement, values, places, func() bool {
		found = true
		return false
	})
	return found
}

// A repeated is a statement with one part that is there for each of many rows.
type repeated struct{ before, each, between, after string }

func inserting(table string, columns ...string) repeated {
	return repeated{before: "INSERT INTO " + table + " (" + strings.Join(columns, ", ") + ") VALUES ", each: marks(len(columns)), between: ", "}
}

// changing is a statement on the rows of a table that have some keys. Each key is names, and then an incarnation.
func (d *Dialect) changing(statement, table string, names ...string) repeated {
	var terms []string
	for i, column := range append(names, "incarnation") {
		terms = append(terms, fmt.Sprintf("r.%s = wanted.column%d", column, i+1))
	}
	rows := fmt.Sprintf("SELECT (SELECT r.%s FROM %s r WHERE %s LIMIT 1) FROM (VALUES …) wanted", d.rowID, table, strings.Join(terms, " AND "))
	before, after, _ := strings.Cut(statement+" WHERE "+fmt.Sprintf(d.amongRows, rows), "…")
	return repeated{before: before, each: "(" + strings.Repeat("?, ", len(names)) + "CAST(? AS BIGINT))", between: ", ", after: after}
}

// marks is a list of so many parameters.
func marks(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }

// repeat runs it for all the rows. It uses few different statements, since a driver keeps each.
func (t *tx) repeat(r repeated, rows []params) {
	for size := t.dialect.rowsAtOnce; len(rows) > 0 && t.err == nil; size /= 2 {
		if len(rows) < size {
			continue
		}
		text := r.before + r.each + strings.Repeat(r.between+r.each, size-1) + r.after
		statement, err := t.sql.PrepareContext(t.ctx, t.dialect.spell(text))
		if err != nil {
			t.fail(err)
			return
		}
		// A context that can end costs SQLite's driver a goroutine for each row. The transaction still ends with its own.
		ctx := t.ctx
		if size == 1 && !t.dialect.numbered {
			ctx = context.WithoutCancel(ctx)
		}
		for len(rows) >= size && err == nil {
			_, err = statement.ExecContext(ctx, slices.Concat(rows[:size]...)...)
			rows = rows[size:]
		}
		t.fail(errors.Join(err, statement.Close()))
	}
}

// A where is a condition that is being put together.
type where struct {
	terms  []string
	values params
}

func (w *where) add(term string, values ...any) {
	w.terms = append(w.terms, term)
	w.values = append(w.values, values...)
}

// addName adds nothing for an empty name.
func (w *where) addName(term, name string) {
	if name != "" {
		w.add(term, kv.Escape(name))
	}
}

// addNumber adds nothing for zero.
func (w *where) addNumber(term string, n int64) {
	if n != 0 {
		w.add(term, n)
	}
}

// addAmong adds nothing for no names.
func (w *where) addAmong(column string, names []string) {
	if len(names) == 0 {
		return
	}
	w.add(column + " IN " + marks(len(names)))
	for _, name := range names {
		w.values = append(w.values, kv.Escape(name))
	}
}

func (w *where) String() string {
	return " WHERE " + strings.Join(append([]string{"1 = 1"}, w.terms...), " AND ")
}

// A name is scanned from a column that has it escaped.
type name string

func nameIn(place *string) *name { return (*name)(place) }

// Scan implements [sql.Scanner].
func (n *name) Scan(value any) error {
	var text sql.NullString
	err := text.Scan(value)
	unescaped, _ := kv.Unescape(text.String)
	*n = name(unescaped)
	return err
}

// asText is any string as both databases take it.
func asText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

func asNumber(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
