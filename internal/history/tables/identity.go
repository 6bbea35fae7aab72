package tables

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
)

//go:embed migrations
var migrations embed.FS

// ErrRefused is exported and described by package archive.
var ErrRefused = errors.New("the database is refused as the archive")

// ErrFenced means that another holder has taken the archive, or that its database has been restored.
var ErrFenced = errors.New("the archive has another holder, or has been restored")

// A Holder is one term of an archiver, on one cluster of etcd.
type Holder struct {
	Cluster string
	Token   int64
}

// An Identity is the one row that says whose archive a database is, and how far that has got.
type Identity struct {
	ID, Store string
	Holder
	history.Extent
	// Written is when its holder last wrote, by that one's clock.
	Written stamp.Time

	version int
}

func (t *tx) identity() (i Identity) {
	t.queryOne("SELECT version, id, store, cluster, token, position, written, squeezed FROM tenure_archive", nil,
		&i.version, &i.ID, &i.Store, &i.Cluster, &i.Token, &i.Position, &i.Written, &i.Squeezed)
	return i
}

// identityIfAny is zero for a database without the tables.
func (t *tx) identityIfAny() Identity {
	var tables int
	t.queryOne(t.dialect.hasTables, nil, &tables)
	if tables == 0 {
		return Identity{}
	}
	return t.identity()
}

// Prepare makes the tables, or migrates them, for a store whose archive has the wanted id, or none yet. It changes nothing
// in a database that is not that archive.
func (d *DB) Prepare(ctx context.Context, store, wanted string) (i Identity, _ error) {
	if d.Dialect.opening != "" {
		if _, err := d.sql.ExecContext(ctx, d.Dialect.opening); err != nil {
			return i, err
		}
	}
	err := d.write(ctx, func(t *tx) {
		t.exec(t.dialect.migrating)
		i = t.identityIfAny()
		switch {
		case i.ID != "" && i.Store != store:
			t.fail(fmt.Errorf("%w: it is the archive of another cluster, or of another prefix; give each its own database or schema", ErrRefused))
		case wanted != "" && i.ID != wanted:
			t.fail(fmt.Errorf(`%w: this store's archive is in another; name that one or, if it is lost for good, run "tenure archive detach --force"`, ErrRefused))
		}
		t.migrate(i.version)
		if i.ID == "" {
			t.exec("INSERT INTO tenure_archive VALUES (?, ?, ?, '', 0, 0, 0, 0)", latestVersion(), strings.ToLower(rand.Text()), store)
		}
		i = t.identity()
	})
	return i, err
}

func latestVersion() int {
	files, _ := fs.ReadDir(migrations, "migrations") // they are embedded
	return len(files)
}

// migrate applies the numbered files that come after a version.
func (t *tx) migrate(version int) {
	latest := latestVersion()
	if version > latest {
		t.fail(fmt.Errorf("%w: its tables have version %d, and this release knows up to %d; upgrade it", ErrRefused, version, latest))
	}
	for version < latest {
		version++
		text, err := fs.ReadFile(migrations, fmt.Sprintf("migrations/%d.sql", version))
		t.fail(err)
		for statement := range strings.SplitSeq(t.dialect.types.Replace(string(text)), ";") {
			t.exec(strings.TrimSpace(statement))
		}
		t.exec("UPDATE tenure_archive SET version = ?", version)
	}
}

// Silence is how long an archive must have gone unwritten before a restored cluster takes it.
const Silence = 3 * history.Heartbeat

// ErrInUse means that the archive's holder is on another cluster with the same store, and has written it lately.
var ErrInUse = fmt.Errorf("%w: another cluster is writing it, and one of the two was restored from the other; "+
	"this one takes it over once the other has been stopped for %v", ErrRefused, Silence)

// Claim makes a term the archive's holder, and returns the identity as it was before.
func (d *DB) Claim(ctx context.Context, h Holder) (*Writer, Identity, error) {
	var was Identity
	err := d.write(ctx, func(t *tx) {
		t.exec("UPDATE tenure_archive SET version = version") // which locks the row
		was = t.identity()
		follows := was.Cluster == h.Cluster && was.Token <= h.Token
		if silent := stamp.Now().Sub(was.Written); !follows && d.Dialect != SQLite && silent.Abs() < Silence {
			t.fail(ErrInUse)
		}
		t.exec("UPDATE tenure_archive SET cluster = ?, token = ?", h.Cluster, h.Token)
	})
	return &Writer{db: d, holder: h, Extent: was.Extent}, was, err
}

// A Writer writes for one holder. It is not safe for concurrent use.
type Writer struct {
	// Extent is what the database says, as of the last write.
	history.Extent

	db     *DB
	holder Holder
}

// writePatience bounds a transaction, none of which has more than some thousands of rows.
const writePatience = 30 * time.Second

// write is a transaction under the holder's fence, which leaves the archive with the given extent.
func (w *Writer) write(ctx context.Context, next history.Extent, do func(*tx, tallies)) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	err := w.db.write(ctx, func(t *tx) {
		const fence = "UPDATE tenure_archive SET position = ?, squeezed = ?, written = ? WHERE cluster = ? AND token = ? AND position = ?"
		if t.exec(fence, next.Position, int64(next.Squeezed), int64(stamp.Now()), w.holder.Cluster, w.holder.Token, w.Position) != 1 {
			t.fail(ErrFenced)
		}
		changes := tallies{}
		do(t, changes)
		t.addTallies(changes)
	})
	if err == nil {
		w.Extent = next
	}
	return err
}
