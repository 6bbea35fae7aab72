package webhook

import (
	"fmt"

	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
)

// Every running process mirrors all that is under these two, on one watch. What
// is big or seldom needed lives elsewhere.
const (
	mirrored    = "hooks/"
	topicsDir   = "topics/"
	webhooksDir = "webhooks/"
)

// The mirrored keys of a topic.
const (
	headKey   = "head"
	tailKey   = "tail"
	configKey = "config"
	// Whoever places a cursor writes this key, and a trim compares it. So a trim
	// never removes what a cursor that it has not yet seen still needs.
	placedKey = "placed"
	inboxDir  = "inbox/"
)

// The mirrored keys of a webhook.
const (
	specKey   = "spec"
	cursorKey = "cursor"
	// This key is written to tell the leader that the replays have changed.
	nudgeKey = "nudge"
)

func gates(db *kv.DB) gate.Set { return gate.Set{Root: db.Root(), Noun: "topic", Full: ErrTopicFull} }

// numbered is a key that sorts by n.
func numbered(dir string, n int64) string { return fmt.Sprintf("%s%020d", dir, n) }

func (t TopicRef) gate() gate.Gate { return gates(t.r.db).Named(t.name) }
func (t TopicRef) key(name string) string {
	return t.r.db.Root().Key(mirrored+topicsDir) + kv.Escape(t.name) + "/" + name
}
func (t TopicRef) inbox() kv.Span           { return kv.Prefix(t.key(inboxDir)) }
func (t TopicRef) events() string           { return t.r.db.Root().Key("events/") + kv.Escape(t.name) + "/" }
func (t TopicRef) payload(id string) string { return t.events() + "payloads/" + kv.Escape(id) }
func (t TopicRef) batch(last int64) string  { return numbered(t.events()+"log/", last) }

func (w Ref) key(name string) string {
	return w.r.db.Root().Key(mirrored+webhooksDir) + kv.Escape(w.name) + "/" + name
}
func (w Ref) deliveries() string { return w.r.db.Root().Key("deliveries/") + kv.Escape(w.name) + "/" }
func (w Ref) healthKey() string  { return w.deliveries() + "health" }
func (w Ref) replaysDir() string { return w.deliveries() + "replays/" }
func (w Ref) givenUpDir() string { return w.deliveries() + "given-up/" }
func (w Ref) scope() string      { return kv.Scope("tenure.webhooks", w.name) }
