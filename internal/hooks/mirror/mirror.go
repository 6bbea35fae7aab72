// Package mirror keeps all topics and webhooks of a store in memory, on one watch. Every leader
// in the process reads the same [Mirror], so there is one watch however many they are.
//
// A mirror shows whole revisions, and lags behind etcd. It writes nothing, and reads no clock.
package mirror

import (
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Mirror is safe for concurrent use.
type Mirror struct {
	// Feed must run for as long as the mirror is used.
	Feed *kv.Feed

	root       kv.Root
	log        *zap.Logger
	mayEncrypt atomic.Bool

	mu     sync.Mutex
	topics map[string]*topicEntry
	hooks  map[string]*hookEntry
}

// New returns a mirror. It calls edited with each webhook at first, and after each change to
// its record or to [schema.Cursor.Unable].
func New(feeds *kv.Feeds, root kv.Root, log *zap.Logger, edited func(Webhook)) *Mirror {
	m := &Mirror{root: root, log: log, topics: map[string]*topicEntry{}, hooks: map[string]*hookEntry{}}
	m.Feed = feeds.Mirror(schema.MirroredSpan(root), func(changes []kv.Entry, _ int64) {
		for _, w := range m.apply(changes) {
			edited(w)
		}
	})
	return m
}

func (m *Mirror) apply(changes []kv.Entry) (edited []Webhook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range changes {
		kind, name := schema.ParseKey(m.root, e.Key)
		switch kind {
		case schema.OtherKey:
		case schema.SpecKey, schema.CursorKey, schema.NudgeKey:
			m.editHook(name, func(h *hookEntry) {
				if h.apply(kind, name, e, m.log) {
					edited = append(edited, h.Webhook)
				}
			})
		default:
			m.editTopic(name, func(t *topicEntry) { t.apply(kind, e) })
		}
	}
	return edited
}

// MayEncrypt reports whether every running process has this one's first key. Only then may a
// leader encrypt secrets unasked: the others could no longer take the webhook.
func (m *Mirror) MayEncrypt() bool { return m.mayEncrypt.Load() }

// SetMayEncrypt changes that, and wakes the leaders of webhooks.
func (m *Mirror) SetMayEncrypt(may bool) {
	if m.mayEncrypt.Swap(may) == may {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.hooks {
		h.changed.Raise()
	}
}
