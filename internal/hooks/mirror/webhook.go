package mirror

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Webhook is a webhook's mirrored keys. What it points to never changes, and must not be
// changed, so a topic's thousands are cheap to copy.
type Webhook struct {
	// Hook has no generation if the record is gone or corrupt.
	Hook   *schema.Hook
	Cursor *schema.StoredCursor
	// CursorChanged is the revision at which the cursor was last written or deleted.
	CursorChanged int64
	// ReplaysChanged is the revision at which someone last added or dropped a replay.
	ReplaysChanged int64
	// EventDeleted is its topic's [Topic.Deleted]. Only [Mirror.Webhook] sets it.
	EventDeleted int64
}

// Unable is the reaches from which the current generation could not be called.
func (w Webhook) Unable() []string { return w.Cursor.Unable.Of(w.Hook.Generation) }

type hookEntry struct {
	Webhook
	changed wake.Signal // the leader's, if it is in this process
}

// apply reports whether the change may affect who should lead the webhook.
func (h *hookEntry) apply(kind schema.KeyKind, name string, e kv.Entry, log *zap.Logger) (edited bool) {
	switch kind {
	case schema.SpecKey:
		stored, err := schema.DecodeHook(name, e)
		if errors.Is(err, kv.ErrCorrupt) {
			stored.Record = schema.Record{}
			log.Error("corrupt webhook left out", zap.Int64("revision", e.Modified), zap.Error(err))
		}
		h.Hook = &stored
		return true
	case schema.CursorKey:
		unable := h.Unable()
		h.Cursor = new(schema.DecodeCursor(e))
		h.CursorChanged = e.Modified
		return h.Hook.Generation > 0 && !slices.Equal(unable, h.Unable())
	default:
		h.ReplaysChanged = e.Revision()
		return false
	}
}

// editHook changes a webhook's entry, and keeps it among its topic's.
func (m *Mirror) editHook(name string, edit func(*hookEntry)) {
	h := m.hooks[name]
	if h == nil {
		h = &hookEntry{Webhook: Webhook{Hook: &schema.Hook{}, Cursor: &schema.StoredCursor{}}}
		m.hooks[name] = h
	}
	oldTopic := h.Hook.Topic
	edit(h)
	h.changed.Raise()
	topic := h.Hook.Topic
	if oldTopic != "" && oldTopic != topic {
		m.editTopic(oldTopic, func(t *topicEntry) { delete(t.hooks, name) })
	}
	if topic != "" {
		m.editTopic(topic, func(t *topicEntry) { t.hooks[name] = h })
	} else if h.changed == nil && h.Cursor.Revision == 0 && h.ReplaysChanged == 0 {
		delete(m.hooks, name)
	}
}

// FollowWebhook raises changed whenever the webhook or its topic's head changes, until stop is
// called. Only a webhook that is followed may be asked for.
func (m *Mirror) FollowWebhook(name string, changed wake.Signal) (stop func()) {
	set := func(signal wake.Signal) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.editHook(name, func(h *hookEntry) { h.changed = signal })
	}
	set(changed)
	return func() { set(nil) }
}

// Webhook returns a webhook, and the head of its topic.
func (m *Mirror) Webhook(name string) (w Webhook, head kv.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w = m.hooks[name].Webhook
	if w.Hook.Topic != "" {
		head = m.topics[w.Hook.Topic].Head
		w.EventDeleted = m.topics[w.Hook.Topic].Deleted
	}
	return w, head
}
