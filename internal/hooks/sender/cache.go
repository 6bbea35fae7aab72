package sender

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/hooks/deliver"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// What a cache holds at most, and for how long.
const (
	cacheEntries = 64
	cacheBytes   = 8 << 20
	cacheLife    = time.Second
)

// A Cache holds a process's latest fetches, so that the webhooks of one topic read an event from
// etcd once between them. The zero value is empty, and safe for concurrent use.
type Cache struct {
	mu      sync.Mutex
	entries []*cacheEntry // oldest first
}

// A cacheEntry is one fetch. Nobody changes its messages.
type cacheEntry struct {
	source source
	events deliver.Range // what it may have, and once done is closed, what it has
	began  time.Time
	done   chan struct{}

	result schema.Fetched
	size   int
}

// fetch is [source.fetch], unless another sender has just done that or is at it.
func (c *Cache) fetch(ctx context.Context, src source, want deliver.Range) (schema.Fetched, error) {
	for {
		e, isNew := c.findOrAdd(src, want)
		if isNew {
			result, err := src.fetch(ctx, want)
			c.fill(e, result)
			return result, err
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			return schema.Fetched{}, rpc.Ended(ctx)
		}
		if last := min(want.To, e.events.To); want.From <= last {
			messages := e.result.Messages[want.From-e.events.From : last-e.events.From+1]
			return schema.Fetched{Messages: messages, Trimmed: e.result.Trimmed}, nil
		}
	}
}

// findOrAdd returns an entry that may have the first event, or else a new one for the caller
// to fill.
func (c *Cache) findOrAdd(src source, want deliver.Range) (_ *cacheEntry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.entries = slices.DeleteFunc(c.entries, func(e *cacheEntry) bool { return now.Sub(e.began) > cacheLife })
	for _, e := range c.entries {
		if e.events.From <= want.From && want.From <= e.events.To && e.source.sameAs(&src) {
			return e, false
		}
	}
	want.To = min(want.To, want.From+schema.FetchEvents-1)
	e := &cacheEntry{source: src, events: want, began: now, done: make(chan struct{})}
	c.entries = append(c.entries, e)
	return e, true
}

// fill completes an entry, and evicts the oldest if need be. A fetch that failed has no messages.
func (c *Cache) fill(e *cacheEntry, result schema.Fetched) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.result = result
	e.events.To = e.events.From + int64(len(result.Messages)) - 1
	for _, m := range result.Messages {
		e.size += len(m.Payload)
	}
	close(e.done)
	size := 0
	for i, kept := range slices.Backward(c.entries) {
		size += kept.size
		if size > cacheBytes || len(c.entries)-i > cacheEntries {
			c.entries = slices.Delete(c.entries, 0, i+1)
			return
		}
	}
}
