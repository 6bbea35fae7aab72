package kv

import (
	"sync"
	"time"
)

// deadlines gives commits that begin at about the same time one timer between them.
type deadlines struct {
	mu      sync.Mutex
	expired chan struct{}
	shared  time.Time // until when
}

// next returns a channel that is closed after timeout, or a hundredth of that sooner.
func (d *deadlines) next(timeout time.Duration) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Until(d.shared) <= 0 {
		expired := make(chan struct{})
		d.expired = expired
		d.shared = time.Now().Add(timeout / 100)
		time.AfterFunc(timeout, func() { close(expired) })
	}
	return d.expired
}
