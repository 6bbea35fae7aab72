package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/internal/payload"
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
	// StopWait is how long it then waits for the handlers that it has interrupted.
	StopWait time.Duration
	// Remote is nil for the process's own pool.
	Remote *Remote
}

// A Pool keeps one worker running for each queue that the process works.
type Pool struct {
	cfg          Config
	suspects     suspects
	slots        *slots
	queueChanged wake.Signal
	withDefaults map[string]*Handler // whose defaults Run has stored, by kind

	mu       sync.Mutex
	queues   map[string]gate.Gate
	changed  map[string]bool     // the queues that Run has to look at again
	workers  map[string]*worker  // that have not been told to stop, by queue
	sessions map[string]*session // that take jobs, by queue
	errs     []error             // of the workers that have returned
}

// NewPool returns a pool that knows no queue yet. It can run once.
func NewPool(cfg Config) *Pool {
	return &Pool{
		cfg:          cfg,
		suspects:     newSuspects(),
		slots:        cfg.slots(),
		queueChanged: wake.New(),
		withDefaults: map[string]*Handler{},
		queues:       map[string]gate.Gate{},
		changed:      map[string]bool{},
		workers:      map[string]*worker{},
		sessions:     map[string]*session{},
	}
}

// SetQueue tells the pool of a queue's gate. A gate without an incarnation is gone.
func (p *Pool) SetQueue(g gate.Gate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.Incarnation != 0 {
		p.queues[g.Name] = g
	} else {
		delete(p.queues, g.Name)
	}
	if w := p.workers[g.Name]; w != nil && w.gate.Incarnation != g.Incarnation {
		w.stop()
		delete(p.workers, g.Name)
	}
	p.changed[g.Name] = true
	p.queueChanged.Raise()
}

// Run works until ctx ends, and then drains the workers. It stops early if etcd denies one of
// them, and calls failed before it drains the rest. Its error also has [callback.ErrStuck] for
// each handler that was left running.
func (p *Pool) Run(ctx context.Context, failed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if p.cfg.TotalCapacity > 0 && p.cfg.Remote == nil {
		defer p.cfg.DB.Process().Telemetry.TrackSlots(p.slots.usage)()
	}
	defer payload.Of(p.cfg.DB).Follow(p.cfg.Registry.changed)()

	var wg sync.WaitGroup
	start := func(g gate.Gate) *worker {
		workerCtx, stop := context.WithCancel(ctx)
		w := newWorker(p, g, stop)
		wg.Go(func() {
			defer stop()
			defer p.slots.leave(&w.slotUser)
			if p.keepError(w.run(workerCtx)) {
				cancel()
				failed()
			}
		})
		return w
	}
	for ctx.Err() == nil {
		// The defaults come first, so that they are there once a worker shows.
		var tryAgain <-chan time.Time
		if !p.storeDefaults(ctx) {
			tryAgain = time.After(time.Second)
		}
		p.updateWorkers(start)
		select {
		case <-tryAgain:
		case <-p.queueChanged:
		case <-p.cfg.Registry.changed:
			p.markAllChanged()
		case <-ctx.Done():
		}
	}
	wg.Wait()
	return errors.Join(p.errs...)
}

// updateWorkers starts or stops the worker of each queue that has changed, or has it look at its offer again.
func (p *Pool) updateWorkers(start func(gate.Gate) *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.changed {
		offer := p.offer(name)
		g, exists := p.queues[name]
		w, running := p.workers[name]
		switch {
		case running && offer.Capacity == 0:
			w.stop()
			delete(p.workers, name)
		case running:
			w.offerChanged.Raise()
		case exists && offer.Capacity > 0 && len(offer.Kinds) > 0:
			p.workers[name] = start(g)
		}
	}
	p.changed = map[string]bool{}
}

func (p *Pool) markAllChanged() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.queues {
		p.changed[name] = true
	}
	for name := range p.workers {
		p.changed[name] = true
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
	offer := p.cfg.Registry.offer(p.cfg.node(), queue)
	offer.Has = payload.Of(p.cfg.DB).Has()
	if remote := p.cfg.Remote; remote != nil {
		offer.Tenant = remote.Tenant
		offer.Gateway = p.cfg.DB.Process().Node
	}
	return offer
}
