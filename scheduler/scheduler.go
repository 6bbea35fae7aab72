package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/worker"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// Config configures a [Scheduler]. The zero value works.
type Config struct {
	// Queues is the queues that this process works. Empty means all of them.
	Queues []string
	// Capacity is how many jobs of each queue it runs at once. The default is 100.
	Capacity int
	// TotalCapacity is how many jobs it runs at once in all queues together. Queues with ready jobs
	// share that evenly. By default there is no such limit.
	TotalCapacity int
	// Grace is how long running jobs get to finish when the scheduler stops. The
	// default of 20 s keeps a stop within Kubernetes' 30 s.
	Grace time.Duration
	// StopWait is how long the stop then waits for handlers whose contexts it has ended. The default, and the least, is 3 s.
	StopWait time.Duration
	// Middleware wraps every handler, the first outermost.
	Middleware []Middleware
	// Clock is the wall clock by default.
	Clock Clock

	opaqueRemote
}

// opaqueRemote is set for a scheduler that works for a remote worker, and leads nothing.
type opaqueRemote = kv.Opaque[*worker.Remote]

// A Scheduler is one process's access to the jobs of a store. It can enqueue and
// inspect without running. It is safe for concurrent use.
type Scheduler struct {
	opaqueEngine
	db       *kv.DB
	cfg      Config
	registry *worker.Registry
	running  atomic.Bool
	pool     atomic.Pointer[worker.Pool] // while it runs
}

type opaqueEngine = kv.Opaque[engine.Engine]

// New returns a scheduler on a store. It does not contact etcd.
func New(st *store.Store, cfg Config) (*Scheduler, error) {
	db := (*kv.DB)(st)
	err := errors.Join(db.Err(), check.AtLeast("Capacity", cfg.Capacity, 0), check.AtLeast("Grace", cfg.Grace, 0))
	err = errors.Join(err, check.AtLeast("TotalCapacity", cfg.TotalCapacity, 0), check.AtLeast("StopWait", cfg.StopWait, 0))
	if slices.ContainsFunc(cfg.Middleware, func(m Middleware) bool { return m == nil }) {
		err = errors.Join(err, check.Refuse("a Middleware is nil"))
	}
	cfg.Capacity = cmp.Or(cfg.Capacity, 100)
	cfg.Grace = cmp.Or(cfg.Grace, 20*time.Second)
	cfg.Middleware = slices.Clone(cfg.Middleware)
	if cfg.Clock == nil {
		cfg.Clock = clock.Wall{}
	}
	otherQueues := cfg.Capacity
	if len(cfg.Queues) > 0 {
		otherQueues = 0
	}
	s := &Scheduler{db: db, cfg: cfg, registry: worker.NewRegistry(otherQueues)}
	s.opaqueEngine = kv.OpaqueOf(engine.Engine{DB: db, Clock: cfg.Clock, Grace: cfg.Grace})
	for _, queue := range cfg.Queues {
		err = errors.Join(err, s.SetCapacity(queue, cfg.Capacity))
	}
	if err != nil {
		return nil, fmt.Errorf("new scheduler: %w", err)
	}
	return s, nil
}

// SetCapacity sets how many jobs of one queue this process runs at once, whatever
// its [Config] said. At zero it stops working the queue, and drains it as it does
// on stop.
func (s *Scheduler) SetCapacity(queue string, capacity int) error {
	if err := errors.Join(check.Name("the queue's name", queue), check.AtLeast("the capacity", capacity, 0)); err != nil {
		return err
	}
	s.registry.SetCapacity(queue, capacity)
	return nil
}

func (s *Scheduler) commit(ctx context.Context, writes ...kv.Write) error {
	return kv.Reveal(s).Commit(ctx, writes...)
}

func (s *Scheduler) payloads() *payload.Keeper { return payload.Of(s.db) }
