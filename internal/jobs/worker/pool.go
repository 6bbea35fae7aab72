package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/callback"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Config is what all of a process's workers share.
type Config struct {
	DB       *kv.DB
	Registry *Registry
	Clock    clock.Clock
	// HeadStart is how long before its time a job may be assigned. The worker waits that out.
	HeadStart time.Duration
	// Lookahead is the same for a job that waits for a rate limit.
	Lookahead time.Duration
	// TotalCapacity is how many jobs run at once in all queues together, or zero for no limit.
	TotalCapacity int
	// Grace is how long running jobs get to finish when a worker stops.
	Grace time.Duration
}

// A Pool keeps one worker running for each queue that the process works.
type Pool struct {
	cfg      Config
	suspects suspects
	slots    *slots

	mu       sync.Mutex
	queues   map[string]gate.Gate // those that exist
	asleep   map[string]bool      // of those, the ones that need no worker now
	sessions map[string]*session  // that take jobs, by queue
	errs     []error              // of the workers that have returned
}

// NewPool returns a pool that knows no queue yet. It can run once.
func NewPool(cfg Config) *Pool {
	return &Pool{
		cfg:      cfg,
		suspects: newSuspects(),
		slots:    newSlots(cfg.TotalCapacity),
		queues:   map[string]gate.Gate{},
		asleep:   map[string]bool{},
		sessions: map[string]*session{},
	}
}

// SetQueue tells the pool of a queue's gate. A gate without an incarnation is gone. The worker
// of a queue that is not awake leaves, unless it has been given a job.
func (p *Pool) SetQueue(g gate.Gate, awake bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.Incarnation == 0 {
		delete(p.queues, g.Name)
	} else {
		p.queues[g.Name] = g
	}
	if awake {
		delete(p.asleep, g.Name)
	} else {
		p.asleep[g.Name] = true
	}
	p.cfg.Registry.changed.Raise()
}

// Run works until ctx ends, and then drains the workers. It stops early if etcd denies one of
// them, and calls failed before it drains the rest. Its error also has [callback.ErrStuck] for
// each handler that was left running.
func (p *Pool) Run(ctx context.Context, failed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if p.cfg.TotalCapacity > 0 {
		defer p.cfg.DB.Process().Telemetry.TrackSlots(p.slots.usage)()
	}
	var wg sync.WaitGroup
	workers := map[string]*worker{} // those that have not been told to stop
	for ctx.Err() == nil {
		p.stopUnwanted(workers)
		for _, g := range p.awakeQueues() {
			offer := p.offer(g.Name)
			if workers[g.Name] != nil || offer.Capacity == 0 || len(offer.Kinds) == 0 {
				continue
			}
			workerCtx, stop := context.WithCancel(ctx)
			w := newWorker(p, g, stop)
			workers[g.Name] = w
			wg.Go(func() {
				defer stop()
				defer p.slots.leave(&w.slotUser)
				if p.keepError(w.run(workerCtx)) {
					cancel()
					failed()
				}
				w.returned.Store(true)
				p.cfg.Registry.changed.Raise() // if it has left a queue that was asleep, that may be awake again
			})
		}
		select {
		case <-p.cfg.Registry.changed:
		case <-ctx.Done():
		}
	}
	wg.Wait()
	return errors.Join(p.errs...)
}

func (p *Pool) awakeQueues() (queues []gate.Gate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, g := range p.queues {
		if !p.asleep[name] {
			queues = append(queues, g)
		}
	}
	return queues
}

func (p *Pool) isAsleep(queue string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asleep[queue]
}

func (p *Pool) exists(g gate.Gate) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queues[g.Name].Incarnation == g.Incarnation
}

// stopUnwanted stops the workers whose queue is gone or has no capacity, and forgets those that have
// left. It has the others look at their offer again.
func (p *Pool) stopUnwanted(workers map[string]*worker) {
	for name, w := range workers {
		if w.returned.Load() || !p.exists(w.gate) || p.offer(name).Capacity == 0 {
			w.stop()
			delete(workers, name)
		}
		w.offerChanged.Raise()
	}
}

// keepError keeps a worker's error for the end of the run, and reports whether it ends the run.
// A handler that is stuck does not.
func (p *Pool) keepError(err error) (fatal bool) {
	if err == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.errs = append(p.errs, err)
	return !errors.Is(err, callback.ErrStuck)
}

func (p *Pool) offer(queue string) schema.Offer {
	return p.cfg.Registry.offer(p.cfg.DB.Process().Node, queue)
}
