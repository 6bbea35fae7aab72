// Package relay is the elected duty that stores the rows of an outbox in etcd.
//
// Rows first get *tickets*, in a transaction of the database. They are then stored in the order of those, and each such commit
// also moves the outbox's *position* in etcd to its last ticket. So a row has been stored exactly if its ticket is within the
// position, whatever has crashed, and for however long. A restore of etcd takes the position back with all else, and the rows beyond
// it are stored again.
//
// A row that cannot be stored loses its ticket before the position passes that. It is then *held*, and tried again, or *refused*.
package relay

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// The defaults of a [Config].
const (
	DefaultKeep = payload.DefaultKeep
	defaultPoll = 10 * time.Millisecond
)

// Config is tenure.OutboxConfig, where its fields are described.
type Config struct {
	DB   *sql.DB
	Keep time.Duration
	Poll time.Duration
}

// A Relay is one process's candidate for the duty.
type Relay struct {
	cfg   Config
	db    *kv.DB
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry

	identity atomic.Pointer[tables.Identity] // nil until the database has answered
}

// openPatience is how long a database that is down can hold up a start.
const openPatience = 3 * time.Second

// Open fails with [tables.ErrRefused] for the wrong database. That it is down is only logged, so that it stops no other work.
func Open(ctx context.Context, jobs *scheduler.Scheduler, hooks *webhook.Registry, cfg Config) (*Relay, error) {
	cfg.Keep = cmp.Or(cfg.Keep, DefaultKeep)
	cfg.Poll = cmp.Or(cfg.Poll, defaultPoll)
	err := errors.Join(check.AtLeast("Keep", cfg.Keep, time.Second), check.Between("Poll", cfg.Poll, time.Millisecond, tendEvery))
	if cfg.DB == nil {
		err = errors.Join(err, check.Refuse("DB is missing"))
	}
	if err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}

	r := &Relay{cfg: cfg, db: kv.Reveal(jobs).DB, jobs: jobs, hooks: hooks}
	ctx, cancel := context.WithTimeout(ctx, openPatience)
	defer cancel()
	switch _, err := r.attach(ctx); {
	case errors.Is(err, tables.ErrRefused):
		return nil, fmt.Errorf("open the outbox: %w", err)
	case err != nil:
		r.log().Warn("the outbox's database does not answer, so its rows wait until it does", zap.Error(err))
	}
	return r, nil
}

func (r *Relay) log() *zap.Logger { return r.db.Process().Log }

func (r *Relay) attach(ctx context.Context) (tables.Identity, error) {
	encrypts, err := payload.Of(r.db).IsRequired(ctx)
	if err != nil {
		return tables.Identity{}, err
	}
	storeID, _ := r.db.Identity()
	identity, err := tables.Attach(ctx, r.cfg.DB, storeID, encrypts)
	if err == nil {
		r.identity.Store(&identity)
	}
	return identity, err
}

// Run campaigns whenever this process's database answers, until ctx ends. It fails only if the store is closed.
func (r *Relay) Run(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return r.keepServing(ctx) })
	tasks.Go(func() error { return r.measure(ctx) })
	return tasks.Wait()
}

func (r *Relay) keepServing(ctx context.Context) error {
	var logged string
	for failures := 1; ; failures++ {
		began := time.Now()
		err := r.serve(ctx)
		if ctx.Err() != nil || r.db.Err() != nil {
			return r.db.Err()
		}
		if time.Since(began) > outbox.Heartbeat {
			failures = 1
			logged = ""
		}
		if text := err.Error(); text != logged && !kv.Transient(err) {
			logged = text
			r.log().Error("this process cannot relay the outbox, and keeps trying; its rows wait, and none is lost", zap.Error(err))
		}
		r.report(ctx, err)
		backoff.Sleep(ctx, backoff.Delay(failures, 50*time.Millisecond, 2*time.Second))
	}
}

// serve returns when a term has failed, so that a process whose database does answer can take over.
func (r *Relay) serve(ctx context.Context) error {
	identity, err := r.attach(ctx)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = election.New((*store.Store)(r.db), "tenure.outbox."+identity.ID).Lead(ctx, func(ctx context.Context, held *election.Term) error {
		t := &term{Relay: r, identity: identity, fence: kv.Reveal(held.Fence())}
		if err := t.run(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, kv.ErrFenced) {
			fail(err)
		}
		return nil
	})
	return cmp.Or(err, context.Cause(ctx))
}

// maxProblem bounds what is stored of a failure.
const maxProblem = 500

// report has "tenure doctor" show why rows wait, unless another process relays them. What it fails to store, the next call does.
func (r *Relay) report(ctx context.Context, failure error) {
	identity := r.identity.Load()
	if identity == nil || kv.Transient(failure) {
		return
	}
	node := r.db.Process().Node
	status, err := outbox.ReadStatus(ctx, r.db, identity.ID)
	problem := fmt.Sprintf("%.*s", maxProblem, "node "+node+": "+failure.Error())
	isOurs := status.Node == node || status.Problem == "" && status.IsStale(stamp.Now())
	if err == nil && isOurs && status.Problem != problem {
		status.Problem = problem
		status.Database = identity.Database
		status.Node = node
		status.At = cmp.Or(status.At, stamp.Now())
		_, _ = r.db.Committer().Commit(ctx, status.Put(r.db.Root()))
	}
}

// measure reports the stored status as metrics. Every candidate does, so that the lag grows also while none relays.
func (r *Relay) measure(ctx context.Context) error {
	var last atomic.Pointer[outbox.Status]
	last.Store(&outbox.Status{At: stamp.Now()}) // until the database has answered, its rows may have waited since now
	defer r.db.Process().Telemetry.TrackOutbox(func() telemetry.OutboxLevels {
		s := last.Load()
		return telemetry.OutboxLevels{Database: s.Database, Lag: s.Lag(stamp.Now()), Waiting: s.Waiting, Held: s.Held, Refused: s.Refused}
	})()
	for backoff.Sleep(ctx, tendEvery) {
		if identity := r.identity.Load(); identity != nil {
			if status, err := outbox.ReadStatus(ctx, r.db, identity.ID); err == nil && status.At != 0 {
				last.Store(&status)
			}
		}
	}
	return nil
}
