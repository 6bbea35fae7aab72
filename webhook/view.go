package webhook

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/wake"
)

// A view is one run's mirror of all topics and webhooks. Every leader in the
// process reads it, so there is one watch however many they are.
type view struct {
	db         *kv.DB
	feed       *kv.Feed
	shelf      shelf
	allowance  atomic.Int64 // see [kv.AllowanceKey]
	mayEncrypt atomic.Bool  // see [Registry.followPeers]

	mu     sync.Mutex
	topics map[string]*topicView
	hooks  map[string]*hookView
}

type topicView struct {
	topicState
	inbox   map[string]kv.Entry
	hooks   map[string]*hookView
	changed wake.Signal // the leader's, if it is in this process
}

type topicState struct {
	head, tail, config, placed kv.Entry
	pending                    int
}

type hookView struct {
	hookState
	changed wake.Signal
}

type hookState struct {
	subscriber
	nudged int64
}

// A subscriber is a webhook with its cursor. What it points to never changes, so a
// topic's thousands are cheap to copy.
type subscriber struct {
	*hook  // has no generation if the record is gone or corrupt
	cursor *kv.Entry
	floor  int64  // of the cursor
	sound  bool   // the cursor is not corrupt
	unable unable // of the cursor
}

// newView calls edited with each webhook at first, and after each change to its spec or to
// who is unable to call it.
func newView(db *kv.DB, edited func(subscriber)) *view {
	v := &view{db: db, topics: map[string]*topicView{}, hooks: map[string]*hookView{}}
	v.feed = db.Feeds().Mirror(kv.Prefix(db.Root().Key(mirrored)), func(changes []kv.Entry, _ int64) {
		for _, h := range v.apply(changes) {
			edited(h)
		}
	})
	return v
}

func (v *view) apply(changes []kv.Entry) (edited []subscriber) {
	v.mu.Lock()
	defer v.mu.Unlock()
	root := len(v.db.Root().Key(mirrored))
	for _, e := range changes {
		dir, rest, _ := strings.Cut(e.Key[root:], "/")
		segment, key, _ := strings.Cut(rest, "/")
		name, ok := kv.Unescape(segment)
		switch {
		case ok && dir+"/" == topicsDir:
			v.editTopic(name, func(t *topicView) { t.take(key, e) })
		case ok && dir+"/" == webhooksDir:
			v.editHook(name, func(h *hookView) {
				was := h.unable
				v.takeHook(h, name, key, e)
				if key == specKey || h.Generation > 0 && !slices.Equal(was.of(h.Generation), h.unable.of(h.Generation)) {
					edited = append(edited, h.subscriber)
				}
			})
		}
	}
	return edited
}

// editTopic makes a topic's entry for as long as there is something in it.
func (v *view) editTopic(name string, edit func(*topicView)) {
	t := v.topics[name]
	if t == nil {
		t = &topicView{inbox: map[string]kv.Entry{}, hooks: map[string]*hookView{}}
		v.topics[name] = t
	}
	edit(t)
	t.changed.Raise()
	if t.changed == nil && len(t.inbox)+len(t.hooks) == 0 && !slices.ContainsFunc([]kv.Entry{t.head, t.tail, t.config, t.placed}, kv.Entry.Exists) {
		delete(v.topics, name)
	}
}

// editHook is editTopic for a webhook. It keeps it among its topic's.
func (v *view) editHook(name string, edit func(*hookView)) {
	h := v.hooks[name]
	if h == nil {
		h = &hookView{hookState: hookState{subscriber: subscriber{hook: &hook{}, cursor: &kv.Entry{}}}}
		v.hooks[name] = h
	}
	was := h.Topic
	edit(h)
	h.changed.Raise()
	if was != "" && was != h.Topic {
		v.editTopic(was, func(t *topicView) { delete(t.hooks, name) })
	}
	if h.Topic != "" {
		v.editTopic(h.Topic, func(t *topicView) { t.hooks[name] = h })
	} else if h.changed == nil && !h.cursor.Exists() && h.nudged == 0 {
		delete(v.hooks, name)
	}
}

func (t *topicView) take(key string, e kv.Entry) {
	switch {
	case key == headKey:
		t.head = e
		for _, h := range t.hooks {
			h.changed.Raise()
		}
	case key == tailKey:
		t.tail = e
	case key == configKey:
		t.config = e
	case key == placedKey:
		t.placed = e
	case !strings.HasPrefix(key, inboxDir):
	case e.Exists():
		t.inbox[key] = e
	default:
		delete(t.inbox, key)
	}
	t.pending = len(t.inbox)
}

func (v *view) takeHook(h *hookView, name, key string, e kv.Entry) {
	switch key {
	case cursorKey:
		m, corrupt := decodeMark(e)
		h.cursor, h.floor, h.sound = new(e), m.floor(), corrupt == nil
		h.unable = m.Unable
	case nudgeKey:
		h.nudged = e.Revision()
	case specKey:
		stored, err := decodeHook(name, e)
		if h.hook = &stored; errors.Is(err, kv.ErrCorrupt) {
			h.record = record{}
			v.db.Process().Log.Error("corrupt webhook left out", zap.Int64("revision", e.Modified), zap.Error(err))
		}
	}
}

func (v *view) setAllowance(bytes int64) {
	v.allowance.Store(bytes)
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range v.topics {
		t.changed.Raise()
	}
}

func (v *view) setMayEncrypt(may bool) {
	if v.mayEncrypt.Swap(may) == may {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, h := range v.hooks {
		h.changed.Raise()
	}
}

// followTopic raises changed whenever the topic or one of its webhooks changes,
// until it is called again with nil.
func (v *view) followTopic(name string, changed wake.Signal) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.editTopic(name, func(t *topicView) { t.changed = changed })
}

// followHook is followTopic for a webhook, and the head of its topic.
func (v *view) followHook(name string, changed wake.Signal) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.editHook(name, func(h *hookView) { h.changed = changed })
}

// topic returns a topic that is followed, and its webhooks, as of one revision.
func (v *view) topic(name string) (topicState, []subscriber) {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.topics[name]
	hooks := make([]subscriber, 0, len(t.hooks))
	for _, h := range t.hooks {
		if h.sound { // if not, it holds nothing back; a seek places it among what is left
			hooks = append(hooks, h.subscriber)
		}
	}
	return t.topicState, hooks
}

// inbox returns the head of a topic that is followed, and all that comes after it.
func (v *view) inbox(name string) (head kv.Entry, inbox []kv.Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.topics[name]
	return t.head, slices.Collect(maps.Values(t.inbox))
}

// hook returns a webhook that is followed, and the head of its topic.
func (v *view) hook(name string) (h hookState, head kv.Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if h = v.hooks[name].hookState; h.Topic != "" {
		head = v.topics[h.Topic].head
	}
	return h, head
}
