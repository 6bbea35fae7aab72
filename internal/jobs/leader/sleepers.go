package leader

import (
	"context"
	"sync"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/internal/wake"
)

// fewQueues is how many queues a store can have without any of them sleeping. Waking a queue delays its
// next job, which is a price worth paying only where there are many.
const fewQueues = 16

// IdleQueuesSleep reports whether idle queues sleep in a store that has so many queues.
func IdleQueuesSleep(queues int) bool { return queues > fewQueues }

// Sleepers keeps track of which queues are asleep in one process.
//
// A queue that is asleep has no leader and no worker in the process, and so no lease and no
// goroutine. A tripwire on its keys wakes it. Nothing about that is stored: each process puts a queue
// to sleep when it has led the queue and found it idle.
type Sleepers struct {
	clock     clock.Clock
	allowance *Allowance
	setAwake  func(g gate.Gate, awake bool)
	changed   wake.Signal

	mu      sync.Mutex
	stopped bool
	queues  map[string]sleeper // all that exist
}

// A sleeper is a queue. It is asleep while it has a tripwire.
type sleeper struct {
	gate      gate.Gate
	tripwire  *kv.Tripwire
	until     stamp.Time // when its retention next has something to do, or zero
	allowance int64      // that its retention has been held to
}

func (q sleeper) asleep() bool { return q.tripwire != nil }

// NewSleepers returns a set without queues. It calls setAwake, one call at a time, whenever a queue
// appears, changes its gate, falls asleep, wakes or goes.
func NewSleepers(c clock.Clock, allowance *Allowance, setAwake func(g gate.Gate, awake bool)) *Sleepers {
	return &Sleepers{
		clock:     c,
		allowance: allowance,
		setAwake:  setAwake,
		changed:   wake.New(),
		queues:    map[string]sleeper{},
	}
}

// SetQueue takes in a queue's gate, and wakes the queue. A gate without an incarnation is gone.
func (s *Sleepers) SetQueue(g gate.Gate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeUp(g)
}

func (s *Sleepers) wakeUp(g gate.Gate) {
	if queue := s.queues[g.Name]; queue.asleep() {
		queue.tripwire.Close()
	}
	if g.Incarnation == 0 {
		delete(s.queues, g.Name)
	} else {
		s.queues[g.Name] = sleeper{gate: g}
	}
	s.setAwake(g, true)
}

// hasManyQueues reports whether an idle queue should sleep.
func (s *Sleepers) hasManyQueues() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return IdleQueuesSleep(len(s.queues))
}

// add puts a queue to sleep, unless it is gone or asleep by now. Either way it takes over the tripwire.
func (s *Sleepers) add(queue sleeper) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.queues[queue.gate.Name]
	if s.stopped || current.asleep() || current.gate.Incarnation != queue.gate.Incarnation {
		queue.tripwire.Close()
		return false
	}
	queue.gate = current.gate
	s.queues[queue.gate.Name] = queue
	s.setAwake(queue.gate, false)
	s.changed.Raise()
	return true
}

// Run wakes each queue that has something to do, until ctx ends.
func (s *Sleepers) Run(ctx context.Context) error {
	defer s.stop()
	defer s.allowance.follow(s.changed)()
	for ctx.Err() == nil {
		stopAlarm := clock.Alarm(s.clock, s.wakeThoseWithWork(), s.changed)
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
		stopAlarm()
	}
	return nil
}

// wakeThoseWithWork returns when the next of the others has some, or zero.
func (s *Sleepers) wakeThoseWithWork() (next stamp.Time) {
	now := stamp.Of(s.clock.Now())
	allowance := s.allowance.get()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, queue := range s.queues {
		if !queue.asleep() {
			continue
		}
		due := queue.until != 0 && queue.until <= now
		if queue.tripwire.Tripped() || due || allowance != queue.allowance {
			s.wakeUp(queue.gate)
		} else {
			next = stamp.Earliest(next, queue.until)
		}
	}
	return next
}

func (s *Sleepers) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for _, queue := range s.queues {
		if queue.asleep() {
			queue.tripwire.Close()
		}
	}
	clear(s.queues)
}
