// Package archive keeps a store's history in SQLite or PostgreSQL: finished jobs with their logs, runs with their steps, batches,
// ticks, events with their deliveries, and the audit trail. It links no driver.
//
// Nothing changes in how you read or retry those. With an archive, the methods of packages scheduler, workflow and webhook look in
// both places. A process without the database reads through the member of package server that has it, if it is connected to that
// cluster. Otherwise it fails with [store.ErrNoArchive] where it would need the archive.
//
// What has finished can be read at every moment, and is there once. An archive that is down or full stops no work: what finishes
// waits in etcd. Only if etcd then nears its quota do successes go unarchived, which [Status.Gaps] records. The clock of the process
// that archives says what is past its retention.
package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/archiver"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// The defaults of a [Config].
const (
	DefaultKeep     = 90 * 24 * time.Hour
	DefaultMaxBytes = 10 << 30
)

const leastBytes = 1 << 20

var (
	// ErrRefused means that a database is not this store's archive: it is another cluster's, or the store has another.
	ErrRefused = tables.ErrRefused
	// ErrOwed means that dead letters, or events that a webhook needs, may be only in the archive.
	ErrOwed = archiver.ErrOwed
)

// A Database is your handle on one, which you close after the store. Its tables are named tenure_…, and are made and migrated by [Open].
type Database struct{ tables *tables.DB }

// PostgreSQL serves any number of processes. The tables go in the first schema of the handle's search path. For a pgx pool, use
// stdlib.OpenDBFromPool.
func PostgreSQL(db *sql.DB) Database { return newDatabase(db, tables.PostgreSQL) }

// SQLite serves one process, which archives for all the others. The file is put in WAL mode.
func SQLite(db *sql.DB) Database { return newDatabase(db, tables.SQLite) }

func newDatabase(db *sql.DB, dialect *tables.Dialect) Database {
	if db == nil {
		return Database{}
	}
	return Database{tables: tables.New(db, dialect)}
}

// Config configures an [Archive]. Give every process the same.
type Config struct {
	// Database holds the tables. It is required: see [SQLite] and [PostgreSQL].
	Database Database
	// Keep is how long finished jobs, events, delivery logs and the audit trail stay, unless their queue or topic has an ArchiveFor.
	// The default is 90 days. Dead letters, and events that a webhook needs, stay for as long as they are owed.
	Keep time.Duration
	// MaxBytes is about the most that the tables take. Beyond it the oldest history goes, whatever its retention. The default
	// is 10 GiB. A SQLite file also keeps within half of the room that its disk has for it. The large payloads of unfinished
	// work can take half as much again.
	MaxBytes int64
}

// An Archive is one process's access to the archive of a store.
type Archive struct{ archiver *archiver.Archiver }

// Open makes a database the store's archive, if the store has none yet. From then on everything on this store reads that database
// too, and no process removes anything from etcd before it is archived. So some process must call [Archive.Run].
//
// It fails with [ErrRefused] for the wrong database. That the store's own archive is down is only logged, so that it stops no work.
func Open(ctx context.Context, st *store.Store, cfg Config) (*Archive, error) {
	db := (*kv.DB)(st)
	a := &archiver.Archiver{DB: db, Tables: cfg.Database.tables, Keep: cmp.Or(cfg.Keep, DefaultKeep), MaxBytes: cmp.Or(cfg.MaxBytes, DefaultMaxBytes)}
	err := errors.Join(db.Err(), check.AtLeast("Keep", cfg.Keep, 0), check.AtLeast("MaxBytes", a.MaxBytes, leastBytes))
	if a.Tables == nil {
		err = errors.Join(err, check.Refuse("Database is missing"))
	}
	if err == nil {
		err = attach(ctx, a)
	}
	if err != nil {
		return nil, fmt.Errorf("open the archive: %w", err)
	}
	history.LinkOf(db).SetDatabase(a.Tables)
	return &Archive{archiver: a}, nil
}

// openPatience is how long an archive that the store has already can hold up a start.
const openPatience = 3 * time.Second

func attach(ctx context.Context, a *archiver.Archiver) error {
	state, err := history.ReadState(ctx, a.DB)
	if err != nil && !errors.Is(err, kv.ErrCorrupt) {
		return err
	}
	if state.ID == "" {
		return a.Attach(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, openPatience)
	defer cancel()
	err = a.Attach(ctx)
	if err == nil || errors.Is(err, ErrRefused) {
		return err
	}
	a.DB.Process().Log.Warn("the archive does not answer, so what finishes waits in etcd until it does", zap.Error(err))
	return nil
}

// Run archives whenever this process leads the election "tenure.archiver", until ctx ends. It sits out outages of etcd and of the
// database, and fails early only if the store is closed.
func (a *Archive) Run(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return a.archiver.Run(ctx) })
	tasks.Go(func() error { return payload.Of(a.archiver.DB).Run(ctx) })
	return tasks.Wait()
}

// Copy fills an empty database with an archive, as when one member grows into a cluster. Stop the processes that have the old database
// first, and then start them with the new. It does nothing if the new one has this archive already.
func Copy(ctx context.Context, from, to Database) error {
	if from.tables == nil || to.tables == nil {
		return check.Refuse("a Database is missing")
	}
	if err := from.tables.CopyTo(ctx, to.tables); err != nil {
		return fmt.Errorf("copy the archive: %w", err)
	}
	return nil
}

// Detach has the store go on without its archive, whose database stays as it is. What is only there can no longer be read or retried,
// and a webhook gives up the events that it needs from there. Detach fails with [ErrOwed] if there may be any such work.
func Detach(ctx context.Context, st *store.Store) error { return detach(ctx, st, false) }

// ForceDetach is [Detach] whatever is owed, as for a database that is lost.
func ForceDetach(ctx context.Context, st *store.Store) error { return detach(ctx, st, true) }

func detach(ctx context.Context, st *store.Store, force bool) error {
	if err := archiver.Detach(ctx, (*kv.DB)(st), force); err != nil {
		return fmt.Errorf("detach the archive: %w", err)
	}
	return nil
}
