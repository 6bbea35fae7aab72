//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	relaying "github.com/tenure/tenure/internal/service/relay"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/webhook"
)

// An outboxQueue is Tenure, with each job in a transaction of its own.
type outboxQueue struct {
	tenureQueue
	pool   *pgxpool.Pool
	outbox *postgres.Outbox
}

func (q outboxQueue) enqueue(ctx context.Context) error {
	return pgx.BeginFunc(ctx, q.pool, func(tx pgx.Tx) error {
		_, err := q.outbox.Enqueue(ctx, tx, kind.Job(hundredBytes))
		return err
	})
}

// start has the node that works the jobs relay them too.
func (q outboxQueue) start(ctx context.Context) error {
	if err := q.tenureQueue.start(ctx); err != nil {
		return err
	}
	hooks, err := webhook.New(q.store, webhook.Config{})
	if err != nil {
		return err
	}
	db := stdlib.OpenDB(*q.pool.Config().ConnConfig)
	q.undo = append(q.undo, func() { db.Close() })
	r, err := relaying.Open(ctx, q.jobs, hooks, relaying.Config{DB: db})
	if err == nil {
		q.background(ctx, r.Run)
	}
	return err
}

func (l *lab) onOutbox(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
	url, err := l.postgresURL(ctx)
	if err != nil {
		return 0, err
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, postgres.SQL()); err != nil {
		return 0, err
	}
	value, err := onEtcd(ctx, l, 1, func(s *site) (float64, error) {
		return measure(outboxQueue{tenureQueue: tenureQueue{site: s, slots: slots, handle: handle}, pool: pool, outbox: &postgres.Outbox{}})
	})
	_, notDropped := pool.Exec(ctx, "DROP SCHEMA tenure CASCADE; CHECKPOINT")
	return value, errors.Join(err, notDropped)
}

// A riverTxQueue is River in the same way.
type riverTxQueue struct{ riverQueue }

func (q riverTxQueue) enqueue(ctx context.Context) error {
	return pgx.BeginFunc(ctx, q.pool, func(tx pgx.Tx) error {
		_, err := q.client.InsertTx(ctx, tx, hundredBytes, nil)
		return err
	})
}

func (l *lab) onRiverTx(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
	return l.onRiver(ctx, slots, handle, func(q queue) (float64, error) { return measure(riverTxQueue{riverQueue: q.(riverQueue)}) })
}

func outboxFlowVsRiver(ctx context.Context, l *lab) error {
	return l.compare("outbox_flow_vs_river", "jobs/s",
		contender(l.onOutbox).side(ctx, "Tenure", slots, flowing),
		contender(l.onRiverTx).side(ctx, "River", slots, flowing))
}

func outboxLatency(ctx context.Context, l *lab) error {
	ours, err := contender(l.onOutbox).side(ctx, "Tenure", slots, idleLatency).measure()
	if err != nil {
		return err
	}
	theirs, err := contender(l.onRiverTx).side(ctx, "River", slots, idleLatency).measure()
	l.figure("outbox_latency_ms", ours)
	l.detail("outbox_latency_ms", "River", theirs)
	return err
}
