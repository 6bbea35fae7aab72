package remote

import (
	"context"
	"sync"

	"github.com/tenure/tenure/internal/gateway/wire"
)

// slots holds a worker to its capacity while it has jobs of more than one connection. The latest connection is told how many the others
// have, so that its gateway starts no job that would have to wait here.
type slots struct {
	taken chan struct{}

	mu     sync.Mutex
	jobs   map[*connection]int
	latest *connection
}

func newSlots(capacity int) *slots {
	return &slots{taken: make(chan struct{}, capacity), jobs: map[*connection]int{}}
}

// busy is how many jobs there are of other connections than one.
func (s *slots) busy(c *connection) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busyLocked(c)
}

func (s *slots) busyLocked(c *connection) (busy int) {
	for other, jobs := range s.jobs {
		if other != c {
			busy += jobs
		}
	}
	return busy
}

// follow makes a connection the latest.
func (s *slots) follow(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = c
	s.report()
}

// report needs the mutex.
func (s *slots) report() {
	s.latest.link.SendNow(wire.Line(wire.Message{Envelope: wire.Envelope{Type: wire.Busy}, Count: s.busyLocked(s.latest)}))
}

func (s *slots) count(c *connection, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[c] += change
	if s.jobs[c] == 0 {
		delete(s.jobs, c)
	}
	if c != s.latest {
		s.report()
	}
}

// use runs a job of a connection, once there is room.
func (s *slots) use(ctx context.Context, c *connection, job func() error) error {
	s.count(c, 1)
	defer s.count(c, -1)
	select {
	case s.taken <- struct{}{}:
		defer func() { <-s.taken }()
		return job()
	case <-ctx.Done():
		return ctx.Err()
	}
}
