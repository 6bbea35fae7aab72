//go:build linux

package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// Kind implements [river.JobArgs].
func (payload) Kind() string { return kind.Name() }

// A riverQueue is River on an empty table.
type riverQueue struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

func (l *lab) onRiver(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
	return l.onRiverKeeping(ctx, 24*time.Hour, slots, handle, func(q riverQueue) (float64, error) { return measure(q) })
}

// onRiverKeeping has River delete the jobs that succeeded longer ago than keep.
func (l *lab) onRiverKeeping(ctx context.Context, keep time.Duration, slots int, handle func(due time.Time), measure func(riverQueue) (float64, error)) (_ float64, err error) {
	url, err := l.postgresURL(ctx)
	if err != nil {
		return 0, err
	}
	q := riverQueue{}
	q.pool, err = pgxpool.New(ctx, url)
	if err != nil {
		return 0, err
	}
	defer q.pool.Close()
	driver := riverpgxv5.New(q.pool)
	workers := river.NewWorkers()
	quiet := slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return 0, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return 0, err
	}
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[payload]) error {
		handle(job.Args.due(job.ScheduledAt))
		return nil
	}))
	q.client, err = river.NewClient(driver, &river.Config{
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: slots}},
		Workers:           workers,
		FetchCooldown:     2 * time.Millisecond,
		FetchPollInterval: 20 * time.Millisecond,
		Logger:            quiet,

		CompletedJobRetentionPeriod: keep,
	})
	if err != nil {
		return 0, err
	}
	value, err := measure(q)
	// Nothing is left for PostgreSQL to do in the next contender's time.
	return value, errors.Join(err, q.client.Stop(ctx), q.exec(ctx, "TRUNCATE river_job"), q.exec(ctx, "CHECKPOINT"))
}

func (q riverQueue) exec(ctx context.Context, sql string) error {
	_, err := q.pool.Exec(ctx, sql)
	return err
}

func (q riverQueue) enqueue(ctx context.Context) error {
	_, err := q.client.Insert(ctx, hundredBytes, nil)
	return err
}

func (q riverQueue) fill(ctx context.Context, due []time.Time) error {
	jobs := make([]river.InsertManyParams, len(due))
	for i, at := range due {
		jobs[i] = river.InsertManyParams{Args: hundredBytes, InsertOpts: &river.InsertOpts{ScheduledAt: at}}
	}
	_, err := q.client.InsertMany(ctx, jobs)
	return errors.Join(err, q.exec(ctx, "ANALYZE river_job"))
}

func (q riverQueue) start(ctx context.Context) error { return q.client.Start(ctx) }

func (q riverQueue) finished(ctx context.Context) (time.Time, error) {
	err := until(ctx, 2*time.Millisecond, func() (done bool, err error) {
		err = q.pool.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM river_job WHERE state IN ('available', 'running'))").Scan(&done)
		return done, err
	})
	return time.Now(), err
}

func (q riverQueue) count(ctx context.Context) (stored, succeeded int, err error) {
	err = q.pool.QueryRow(ctx, "SELECT count(*), count(*) FILTER (WHERE state = 'completed') FROM river_job").Scan(&stored, &succeeded)
	return stored, succeeded, err
}
