package receive

import (
	"crypto/sha256"
	"sync"
	"time"
)

// maxRemembered bounds the ids of a route, and its webhooks.
const maxRemembered = 100_000

// A standing is what a route knows of an id.
type standing int

const (
	fresh standing = iota
	handling
	handled
)

// A digest keeps a sender's long ids from taking more room than short ones.
type digest [sha256.Size]byte

func digestOf(topic, id string) digest { return sha256.Sum256([]byte(topic + "\n" + id)) } // no id has a line break

// A memory is what a route remembers of deliveries that it has verified.
type memory struct {
	keep time.Duration // zero if it remembers no ids

	mu     sync.Mutex
	tokens map[string]int64 // the largest, by webhook
	ids    map[digest]standing
	order  []remembered // the handled ids, oldest first
}

type remembered struct {
	id digest
	at time.Time
}

func newMemory(keep time.Duration) *memory {
	return &memory{keep: keep, tokens: map[string]int64{}, ids: map[digest]standing{}}
}

// stale notes a token, and reports whether a larger one came first. A test event
// has none, and passes.
func (m *memory) stale(webhook string, token int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	largest, known := m.tokens[webhook]
	if !known && len(m.tokens) >= maxRemembered {
		clear(m.tokens)
	}
	m.tokens[webhook] = max(largest, token)
	return token != 0 && token < largest
}

// claim returns an id's standing. One that was fresh must be released.
func (m *memory) claim(topic, id string) standing {
	if m.keep == 0 {
		return fresh
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.order) > 2*maxRemembered || len(m.order) > 0 && time.Since(m.order[0].at) > m.keep {
		delete(m.ids, m.order[0].id)
		m.order = m.order[1:]
	}
	key := digestOf(topic, id)
	was := m.ids[key]
	if was == fresh {
		m.ids[key] = handling
	}
	return was
}

// release forgets an id whose handler failed, so that the next attempt is handled.
func (m *memory) release(topic, id string, succeeded bool) {
	if m.keep == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key := digestOf(topic, id)
	if !succeeded {
		delete(m.ids, key)
		return
	}
	// It is remembered without its topic too, as it would be if it were sent again
	// with Tenure's headers stripped.
	for _, key := range []digest{key, digestOf("", id)} {
		m.ids[key] = handled
		m.order = append(m.order, remembered{id: key, at: time.Now()})
	}
}
