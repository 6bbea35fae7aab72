//go:build linux

package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
)

func countStepsOnDBOS(ctx dbos.Context, steps int) (count int, err error) {
	for i := 0; i < steps && err == nil; i++ {
		count, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return count + 1, nil })
	}
	return count, err
}

// withDBOS runs workflows in their caller's process, without a queue, which is DBOS's fastest way.
func (l *lab) withDBOS(ctx context.Context, measure func(runner) (float64, error)) (float64, error) {
	url, err := l.postgresURL(ctx)
	if err != nil {
		return 0, err
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	app, err := dbos.NewContext(ctx, dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, err
	}
	dbos.RegisterWorkflow(app, countStepsOnDBOS)
	if err := dbos.Launch(app); err != nil {
		return 0, err
	}
	value, err := measure(func(steps int) (int, error) {
		handle, err := dbos.RunWorkflow(app, countStepsOnDBOS, steps)
		if err != nil {
			return 0, err
		}
		return handle.GetResult()
	})
	// Nothing is left for PostgreSQL to do in the next contender's time.
	_, notEmptied := pool.Exec(ctx, "TRUNCATE dbos.workflow_status CASCADE")
	_, notFlushed := pool.Exec(ctx, "CHECKPOINT")
	return value, errors.Join(err, notEmptied, notFlushed, dbos.Shutdown(app, time.Minute))
}
