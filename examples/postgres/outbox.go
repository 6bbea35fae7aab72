package main

import (
	"context"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/scheduler"
)

// promise has a job enqueued if, and only if, tx commits. It keeps the job's kind and
// arguments; give the outbox a column for each option that you need.
func promise(ctx context.Context, tx pgx.Tx, job scheduler.Job) error {
	// A row that can never be enqueued would hold back those behind it.
	if err := job.Validate(); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `INSERT INTO outbox (kind, args) VALUES ($1, $2)`, job.Kind, job.Args)
	return err
}

// relay moves the outbox into the queue until ctx ends. Every process can run it.
func relay(ctx context.Context, db *pgxpool.Pool, jobs *scheduler.Scheduler) {
	const poll, longestPause = 50 * time.Millisecond, 2 * time.Second
	pause := time.Duration(0)
	for {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		switch moved, err := relaySome(ctx, db, jobs); {
		case err != nil && ctx.Err() == nil:
			log.Print("relay: ", err)
			pause = min(2*pause+poll, longestPause)
		case moved == 0:
			pause = poll
		default:
			pause = 0
		}
	}
}

// relaySome loses nothing, since rows go only once etcd has their jobs. It doubles
// nothing, since the queue refuses the id of a row that is relayed again: within
// [scheduler.QueueConfig.Dedup], so set that above the longest outage that you plan for.
//
// It keeps no cursor. Transactions do not commit in the order of their rows, so one
// would pass over the slow ones.
func relaySome(ctx context.Context, db *pgxpool.Pool, jobs *scheduler.Scheduler) (moved int, err error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			WITH taken AS (SELECT id FROM outbox ORDER BY created LIMIT 100 FOR UPDATE SKIP LOCKED)
			DELETE FROM outbox USING taken WHERE outbox.id = taken.id RETURNING outbox.id::text, kind, args`)
		moving, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (job scheduler.Job, err error) {
			err = row.Scan(&job.ID, &job.Kind, &job.Args)
			return job, err
		})
		moved = len(moving)
		if err == nil {
			_, err = jobs.EnqueueMany(ctx, moving) // a duplicate is no error
		}
		return err
	})
	return moved, err
}
