package scheduler

import (
	"sync"

	"github.com/tenure/tenure/internal/wake"
)

// An allowance passes [kv.AllowanceKey] on to the leaders in this process.
type allowance struct {
	mu      sync.Mutex
	bytes   int64
	leaders map[wake.Signal]bool
}

func (a *allowance) get() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bytes
}

func (a *allowance) set(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes = bytes
	for leader := range a.leaders {
		leader.Raise()
	}
}

// follow raises changed at each change, until stop is called.
func (a *allowance) follow(changed wake.Signal) (stop func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.leaders == nil {
		a.leaders = map[wake.Signal]bool{}
	}
	a.leaders[changed] = true
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.leaders, changed)
	}
}
