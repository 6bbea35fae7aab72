package handler

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Gatherer joins calls into chunks. Each call keeps its own goroutine, and so its attempt, fence and
// slot. One of those goroutines runs the chunk, while the others wait.
type Gatherer[T any] struct {
	Size int
	Wait time.Duration
	// Run is called once for each chunk.
	Run func(items []T)

	mu   sync.Mutex
	open *chunk[T]
}

type chunk[T any] struct {
	items []*T
	timer *time.Timer
	due   chan struct{} // closed when the first item has waited long enough
	done  chan struct{}
}

// Join adds an item to the open chunk, and returns once that has run. It reports false if ctx
// ended first, and the item was taken out.
func (g *Gatherer[T]) Join(ctx context.Context, item T) bool {
	c, filled := g.add(&item)
	if !filled {
		select {
		case <-c.due:
			filled = g.close(c)
		case <-c.done:
		case <-ctx.Done():
			if g.remove(c, &item) {
				return false
			}
		}
	}
	if filled {
		g.run(c)
	}
	<-c.done
	return true
}

// add reports whether the item has filled the chunk, which the caller must then run.
func (g *Gatherer[T]) add(item *T) (c *chunk[T], filled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		due := make(chan struct{})
		g.open = &chunk[T]{due: due, done: make(chan struct{}), timer: time.AfterFunc(g.Wait, func() { close(due) })}
	}
	c = g.open
	c.items = append(c.items, item)
	if len(c.items) < g.Size {
		return c, false
	}
	g.open = nil
	return c, true
}

// close reports whether c was still open. The caller must then run it.
func (g *Gatherer[T]) close(c *chunk[T]) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open != c {
		return false
	}
	g.open = nil
	return true
}

// remove reports false if it is too late, because the chunk is running.
func (g *Gatherer[T]) remove(c *chunk[T], item *T) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open != c {
		return false
	}
	c.items = slices.DeleteFunc(c.items, func(other *T) bool { return other == item })
	if len(c.items) == 0 {
		c.timer.Stop()
		g.open = nil
	}
	return true
}

func (g *Gatherer[T]) run(c *chunk[T]) {
	defer close(c.done) // even after runtime.Goexit
	c.timer.Stop()
	items := make([]T, len(c.items))
	for i, item := range c.items {
		items[i] = *item
	}
	g.Run(items)
}

// UntilAllEnd returns a context that ends when the last of the given ones does, with its cause.
// It has the values of the first.
func UntilAllEnd(contexts []context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(contexts[0]))
	var left atomic.Int64
	left.Store(int64(len(contexts)))
	stops := make([]func() bool, len(contexts))
	for i, one := range contexts {
		stops[i] = context.AfterFunc(one, func() {
			if left.Add(-1) == 0 {
				cancel(context.Cause(one))
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel(nil)
	}
}
