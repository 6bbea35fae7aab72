package leader

import (
	"sync"

	"github.com/tenure/tenure/internal/base/wake"
)

// An Allowance passes [kv.AllowanceKey] on to the leaders in this process. The zero value has
// no limit.
type Allowance struct {
	mu      sync.Mutex
	bytes   int64
	leaders map[wake.Signal]bool
}

func (a *Allowance) get() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bytes
}

// Set changes the allowance. Zero means no limit.
func (a *Allowance) Set(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes = bytes
	for leader := range a.leaders {
		leader.Raise()
	}
}

// follow raises changed at each change, until stop is called.
func (a *Allowance) follow(changed wake.Signal) (stop func()) {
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
