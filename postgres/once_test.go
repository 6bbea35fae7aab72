package postgres_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// A till numbers charges.
type till struct{ *pgxpool.Pool }

func (s *shop) till() till {
	Must(s.db.ExecContext(s.ctx, "CREATE TABLE charges (number serial, what text)"))(s.t)
	pool := Must(pgxpool.New(s.ctx, s.db.URL))(s.t)
	s.t.Cleanup(pool.Close)
	return till{Pool: pool}
}

func charge(ctx context.Context, what string) func(pgx.Tx) (int, error) {
	return func(tx pgx.Tx) (number int, _ error) {
		err := tx.QueryRow(ctx, "INSERT INTO charges (what) VALUES ($1) RETURNING number", what).Scan(&number)
		return number, err
	}
}

var pay = scheduler.NewResultKind[string, []int]("pay").With(scheduler.Options{Backoff: time.Millisecond})

func TestOnceTakesEffectOnceAndReturnsTheFirstResult(t *testing.T) {
	s := newShop(t)
	db := s.till()
	require.NoError(t, scheduler.HandleResult(s.Jobs, pay, func(ctx context.Context, job *scheduler.Attempt, what string) ([]int, error) {
		first, err := postgres.Once(ctx, db, job, "first", charge(ctx, what))
		if err != nil {
			return nil, err
		}
		second, err := postgres.Once(ctx, db, job, "second", func(tx pgx.Tx) (int, error) {
			number, err := charge(ctx, what)(tx)
			if job.Number() == 1 {
				return number, errors.New("this is rolled back")
			}
			return number, err
		})
		if err == nil && job.Number() == 2 {
			err = errors.New("the attempt fails after both")
		}
		return []int{first, second}, err
	}))
	s.run()
	job := Must(s.Jobs.Enqueue(s.ctx, pay.Job("a").With(scheduler.Options{ID: "x"})))(t).JobRef
	require.Equal(t, []int{1, 3}, Must(pay.Wait(s.ctx, job))(t))
	require.Equal(t, 2, s.db.Count(t, "charges"))

	require.NoError(t, job.Delete(s.ctx))
	Must(s.Jobs.Enqueue(s.ctx, pay.Job("b").With(scheduler.Options{ID: "x"})))(t)
	require.Equal(t, []int{4, 6}, Must(pay.Wait(s.ctx, job))(t), "another job with that id is other work")
}

func TestOfTwoAttemptsAtOnceOnlyOneTakesEffect(t *testing.T) {
	s := newShop(t)
	db := s.till()
	inside, goOn := make(chan struct{}), make(chan struct{})
	require.NoError(t, scheduler.HandleResult(s.Jobs, pay, func(ctx context.Context, job *scheduler.Attempt, what string) ([]int, error) {
		slow := Go(func() int {
			number, _ := postgres.Once(ctx, db, job, "charge", func(tx pgx.Tx) (int, error) {
				close(inside)
				<-goOn
				return charge(ctx, what)(tx)
			})
			return number
		})
		<-inside
		number, err := postgres.Once(ctx, db, job, "charge", charge(ctx, what))
		return []int{<-slow, number}, err
	}))
	s.run()
	job := Must(s.Jobs.Enqueue(s.ctx, pay.Job("a")))(t).JobRef
	Until(t, "the second waits", func() bool {
		return s.db.Count(t, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'") > 0
	})
	close(goOn)
	require.Equal(t, []int{1, 1}, Must(pay.Wait(s.ctx, job))(t))
}

func TestOnceInAStep(t *testing.T) {
	s := newShop(t)
	db := s.till()
	order := workflow.New[string, []int]("order")
	require.NoError(t, workflow.Handle(s.Jobs, order, func(ctx context.Context, run *workflow.Run, what string) (numbers []int, _ error) {
		for _, name := range []string{"a", "b"} {
			number, err := workflow.Do(ctx, run, name, func(ctx context.Context, step *workflow.Step) (int, error) {
				number, err := postgres.Once(ctx, db, step, "charge", charge(ctx, what))
				if step.Attempt() == 1 {
					return 0, errors.New("it fails after its commit")
				}
				return number, err
			}, workflow.StepOptions{Backoff: time.Millisecond})
			if err != nil {
				return nil, err
			}
			numbers = append(numbers, number)
		}
		return numbers, nil
	}))
	s.run()
	require.Equal(t, []int{1, 2}, Must(order.Wait(s.ctx, Must(s.Jobs.Enqueue(s.ctx, order.Job("x")))(t).JobRef))(t))
}

func TestTheRecordOfOnceStaysForAsLongAsItsJobCanBeRetried(t *testing.T) {
	s := newShop(t, func(cfg *tenure.Config) { cfg.Outbox.Keep = time.Second })
	db := s.till()
	var isMended atomic.Bool
	require.NoError(t, scheduler.HandleResult(s.Jobs, pay, func(ctx context.Context, job *scheduler.Attempt, what string) ([]int, error) {
		number, err := postgres.Once(ctx, db, job, "charge", charge(ctx, what))
		if what == "fail" && !isMended.Load() {
			err = scheduler.Permanent(errors.New("no"))
		}
		return []int{number}, err
	}))
	s.run()
	finish := func(what string) scheduler.JobRef {
		job := Must(s.Jobs.Enqueue(s.ctx, pay.Job(what)))(t).JobRef
		Must(job.Wait(s.ctx))(t)
		return job
	}
	dead := finish("fail")
	require.NoError(t, finish("fail").Delete(s.ctx))
	finish("succeed")
	Until(t, "the other two have gone", func() bool { return s.db.Count(t, "tenure.once") == 1 })
	isMended.Store(true)
	require.NoError(t, dead.Retry(s.ctx))
	require.Equal(t, []int{1}, Must(pay.Wait(s.ctx, dead))(t))
}
