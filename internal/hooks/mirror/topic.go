package mirror

import (
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Topic is a topic's mirrored keys.
type Topic struct {
	Head     kv.Entry
	Tail     kv.Entry
	Config   kv.Entry
	Placed   kv.Entry
	Archived kv.Entry
	// Deleted is the revision at which a person last deleted an event.
	Deleted int64
	// Pending is how many events are in the inbox.
	Pending int
}

type topicEntry struct {
	Topic
	inbox   map[string]kv.Entry
	hooks   map[string]*hookEntry
	changed wake.Signal // the leader's, if it is in this process
}

func (t *topicEntry) apply(kind schema.KeyKind, e kv.Entry) {
	switch {
	case kind == schema.HeadKey:
		t.Head = e
		for _, h := range t.hooks {
			h.changed.Raise()
		}
	case kind == schema.TailKey:
		t.Tail = e
	case kind == schema.ConfigKey:
		t.Config = e
	case kind == schema.PlacedKey:
		t.Placed = e
	case kind == schema.ArchivedKey:
		t.Archived = e
	case kind == schema.DeletedKey:
		t.Deleted = e.Revision()
	case e.Exists():
		t.inbox[e.Key] = e
	default:
		delete(t.inbox, e.Key)
	}
	t.Pending = len(t.inbox)
}

func (t *topicEntry) isUnused() bool {
	hasKeys := t.Head.Exists() || t.Tail.Exists() || t.Config.Exists() || t.Placed.Exists() || t.Archived.Exists() || t.Deleted != 0 || len(t.inbox) > 0
	return !hasKeys && len(t.hooks) == 0 && t.changed == nil
}

// editTopic changes a topic's entry, which exists for as long as there is something in it.
func (m *Mirror) editTopic(name string, edit func(*topicEntry)) {
	t := m.topics[name]
	if t == nil {
		t = &topicEntry{inbox: map[string]kv.Entry{}, hooks: map[string]*hookEntry{}}
		m.topics[name] = t
	}
	edit(t)
	t.changed.Raise()
	if t.isUnused() {
		delete(m.topics, name)
	}
}

// FollowTopic raises changed whenever the topic or one of its webhooks changes, until stop is
// called. Only a topic that is followed may be asked for.
func (m *Mirror) FollowTopic(name string, changed wake.Signal) (stop func()) {
	set := func(signal wake.Signal) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.editTopic(name, func(t *topicEntry) { t.changed = signal })
	}
	set(changed)
	return func() { set(nil) }
}

// Topic returns a topic and its webhooks, as of one revision. It leaves out a webhook whose
// cursor is corrupt: that holds nothing back, and a seek places it among what is left.
func (m *Mirror) Topic(name string) (Topic, []Webhook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.topics[name]
	hooks := make([]Webhook, 0, len(t.hooks))
	for _, h := range t.hooks {
		if h.Cursor.Revision != 0 && h.Cursor.Err == nil {
			hooks = append(hooks, h.Webhook)
		}
	}
	return t.Topic, hooks
}

// Inbox returns a topic's head, and all the events that come after it, in no order.
func (m *Mirror) Inbox(name string) (head kv.Entry, inbox []kv.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.topics[name]
	return t.Head, slices.Collect(maps.Values(t.inbox))
}
