//go:build unix

package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/tools/faults/check"
)

var crashDatabase = fault{name: "crash-database", inject: func(i *injector) error {
	i.crashing.Lock()
	defer i.crashing.Unlock()
	i.database.Crash()
	i.wait(0, 4)
	return i.database.Start(i.ctx)
}}

// readArchive gives the journal the archive's rows, once the nodes have stopped.
func (r *run) readArchive(ctx context.Context) error {
	if !r.archive {
		return nil
	}
	conn, err := pgx.Connect(ctx, r.database.URL)
	if err != nil {
		return err
	}
	rows, _ := conn.Query(ctx, "SELECT 'queues/' || queue || '/jobs/' || id, incarnation, state, finished FROM tenure_jobs") // collecting gives the error
	jobs, badJobs := pgx.CollectRows(rows, pgx.RowToStructByPos[check.Row])
	rows, _ = conn.Query(ctx, "SELECT number, id, convert_from(payload, 'UTF8'), revision FROM tenure_events WHERE topic = $1", check.Topic)
	events, badEvents := pgx.CollectRows(rows, pgx.RowToStructByPos[check.EventRow])
	r.journal.SetArchive(jobs, events)
	return errors.Join(badJobs, badEvents, conn.Close(ctx))
}
