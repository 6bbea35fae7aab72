package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/wake"
)

const (
	// maxSlotWait is how long a job waits for one of the process's slots before it is handed back.
	maxSlotWait = time.Second
	// reservationTime is how long a free slot is kept for a queue whose leader has yet to fill it.
	reservationTime = 250 * time.Millisecond
)

// slots is the process's cap on running jobs, across its queues. A free slot goes to the queue
// that holds the fewest.
//
// Each queue's leader assigns without knowing of the other queues, so jobs can wait here. If one
// waits too long, it is handed back for another process to take, and its queue becomes restricted:
// it offers its leader only the slots that it holds. It still competes for free ones, which are
// then reserved for it. A reservation that goes unused shows that the queue has no backlog, and
// ends the restriction.
type slots struct {
	total int // zero means no cap

	mu         sync.Mutex
	free       int
	turns      uint64
	contenders map[*slotUser]bool // those that are waiting or restricted
}

// A slotUser is one worker's part in [slots], whose mutex protects it.
type slotUser struct {
	offerChanged wake.Signal

	capacity     int // what it would offer without a restriction
	running      int
	waiting      []chan struct{}
	reservations []*time.Timer // oldest first
	restricted   bool
	lastTurn     uint64
}

func newSlots(total int) *slots {
	return &slots{total: total, free: total, contenders: map[*slotUser]bool{}}
}

func (u *slotUser) held() int { return u.running + len(u.reservations) }

func (u *slotUser) wantsMore() bool {
	return len(u.waiting) > 0 || u.restricted && u.held() < u.capacity
}

// offer returns how much of a queue's own capacity its leader may fill now.
func (s *slots) offer(u *slotUser, capacity int) int {
	if s.total == 0 {
		return capacity
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.capacity = min(capacity, s.total)
	if u.restricted {
		return min(u.held(), u.capacity)
	}
	return u.capacity
}

// hasNoRival reports whether a queue can fill its capacity without waiting here.
func (s *slots) hasNoRival(u *slotUser, capacity int) bool {
	if s.total == 0 {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !u.restricted && s.free+u.running >= capacity
}

func (s *slots) hasFree() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total == 0 || s.free > 0
}

// acquire reports whether it got a slot, which the caller must then release.
func (s *slots) acquire(ctx context.Context, u *slotUser) bool {
	if s.total == 0 {
		return true
	}
	granted := s.request(u)
	timer := time.NewTimer(maxSlotWait)
	defer timer.Stop()
	select {
	case <-granted:
		return true
	case <-timer.C:
		return !s.withdraw(u, granted, true)
	case <-ctx.Done():
		return !s.withdraw(u, granted, false)
	}
}

func (s *slots) request(u *slotUser) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	granted := make(chan struct{})
	if newest := len(u.reservations) - 1; newest >= 0 {
		u.reservations[newest].Stop()
		u.reservations = u.reservations[:newest]
		u.running++
		close(granted)
		return granted
	}
	u.waiting = append(u.waiting, granted)
	s.contenders[u] = true
	s.dispense()
	return granted
}

// withdraw takes back a request, and reports false if that has been granted after all.
func (s *slots) withdraw(u *slotUser, granted chan struct{}, restrict bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(u.waiting, granted)
	if i < 0 {
		return false
	}
	u.waiting = slices.Delete(u.waiting, i, i+1)
	if restrict {
		u.restricted = true
		u.offerChanged.Raise()
	}
	return true
}

func (s *slots) release(u *slotUser) {
	if s.total == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.running--
	s.free++
	s.dispense()
	if u.restricted {
		u.offerChanged.Raise()
	}
}

// dispense gives out the free slots. The caller holds the mutex.
func (s *slots) dispense() {
	for s.free > 0 {
		u := s.neediest()
		if u == nil {
			return
		}
		s.free--
		s.turns++
		u.lastTurn = s.turns
		if len(u.waiting) == 0 {
			s.reserve(u)
			continue
		}
		close(u.waiting[0])
		u.waiting = u.waiting[1:]
		u.running++
	}
}

func (s *slots) neediest() (best *slotUser) {
	for u := range s.contenders {
		switch {
		case !u.restricted && len(u.waiting) == 0:
			delete(s.contenders, u)
		case !u.wantsMore():
		case best == nil || cmp.Or(cmp.Compare(u.held(), best.held()), cmp.Compare(u.lastTurn, best.lastTurn)) < 0:
			best = u
		}
	}
	return best
}

func (s *slots) reserve(u *slotUser) {
	var timer *time.Timer
	timer = time.AfterFunc(reservationTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if slices.Contains(u.reservations, timer) {
			s.unrestrict(u)
		}
	})
	u.reservations = append(u.reservations, timer)
	u.offerChanged.Raise()
}

// unrestrict also frees the user's reservations. The caller holds the mutex.
func (s *slots) unrestrict(u *slotUser) {
	for _, timer := range u.reservations {
		timer.Stop()
	}
	s.free += len(u.reservations)
	u.reservations = nil
	u.restricted = false
	u.offerChanged.Raise()
	s.dispense()
}

// leave is for a worker that has stopped.
func (s *slots) leave(u *slotUser) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unrestrict(u)
}

func (s *slots) usage() (running, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	running = s.total - s.free
	for u := range s.contenders {
		running -= len(u.reservations)
		waiting += len(u.waiting)
	}
	return running, waiting
}
