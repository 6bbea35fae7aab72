package tables

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// File is the path of a SQLite database, and otherwise empty.
func (d *DB) File(ctx context.Context) (path string, err error) {
	if d.Dialect == SQLite {
		err = d.sql.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path)
	}
	return path, err
}

// Backup implements [history.Database]. The copy is made beside the file first.
func (d *DB) Backup(ctx context.Context, to io.Writer) error {
	path, err := d.File(ctx)
	if err != nil || path == "" {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name()) //nolint:errcheck // it was just made
	defer partial.Close()
	if _, err := d.sql.ExecContext(ctx, "VACUUM INTO ?", partial.Name()); err != nil {
		return err
	}
	_, err = io.Copy(to, partial)
	return err
}

// rowsPerCopy bounds the memory of a copy, since a row can have megabytes.
const rowsPerCopy = 128

// CopyTo fills another database with the archive, in one transaction. It does nothing if that is this archive already.
func (d *DB) CopyTo(ctx context.Context, other *DB) error {
	return d.read(ctx, func(from *tx) {
		own := from.identity()
		from.fail(other.write(ctx, func(to *tx) {
			to.exec(to.dialect.migrating)
			switch theirs := to.identityIfAny(); {
			case theirs.ID == own.ID:
				return
			case theirs.ID != "":
				to.fail(fmt.Errorf("%w: it has another archive already", ErrRefused))
			case own.version != latestVersion():
				to.fail(errors.New("the archive must be opened by this release before it is copied"))
			}
			to.migrate(0)
			for table := range strings.FieldsSeq("archive tallies jobs job_labels batches ticks events event_labels calls audit samples blobs blob_names") {
				copyTable(from, to, "tenure_"+table)
			}
			to.fail(from.err)
		}))
	})
}

func copyTable(from, to *tx, table string) {
	columns := from.columns(table)
	if from.err != nil {
		return
	}
	row := make(params, len(columns))
	places := make(params, len(columns))
	for i := range row {
		places[i] = &row[i]
	}
	var rows []params
	from.query("SELECT * FROM "+table, nil, places, func() bool {
		rows = append(rows, slices.Clone(row))
		if len(rows) == rowsPerCopy || table == "tenure_blobs" {
			to.repeat(inserting(table, columns...), rows)
			rows = nil
		}
		return to.err == nil
	})
	to.repeat(inserting(table, columns...), rows)
}

func (t *tx) columns(table string) (columns []string) {
	rows, err := t.sql.QueryContext(t.ctx, "SELECT * FROM "+table+" LIMIT 0")
	if err == nil {
		columns, err = rows.Columns()
		err = errors.Join(err, rows.Close(), rows.Err())
	}
	t.fail(err)
	return columns
}
