package schema

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// Every running process mirrors all that is under mirroredDir, on one watch. What is big or
// seldom needed lives elsewhere.
const (
	mirroredDir = "hooks/"
	topicsDir   = "topics/"
	webhooksDir = "webhooks/"
)

// The mirrored keys of a topic.
const (
	headKey   = "head"
	tailKey   = "tail"
	configKey = "config"
	// Whoever places a cursor writes placedKey, and a trim compares it. So a trim never
	// removes what a cursor that it has not yet seen still needs.
	placedKey   = "placed"
	archivedKey = "archived"
	// deletedKey is written whenever a person deletes an event.
	deletedKey = "deleted"
	inboxDir   = "inbox/"
)

// The mirrored keys of a webhook.
const (
	specKey   = "spec"
	cursorKey = "cursor"
	// nudgeKey is written to tell the leader that the replays have changed.
	nudgeKey = "nudge"
)

// ErrTopicFull is exported and described by package webhook.
var ErrTopicFull = errors.New("the topic is full")

// Gates is the list of a store's topics.
func Gates(root kv.Root) gate.Set { return gate.Set{Root: root, Noun: "topic", Full: ErrTopicFull} }

// numbered is a key that sorts by n.
func numbered(dir string, n int64) string { return fmt.Sprintf("%s%020d", dir, n) }

// A Topic says where one topic is stored. Its methods return the topic's transitions.
type Topic struct {
	Name string
	root kv.Root
}

// NewTopic returns the named topic of a store. The topic need not exist.
func NewTopic(root kv.Root, name string) Topic { return Topic{Name: name, root: root} }

// Gate is the topic's gate, not yet read.
func (t Topic) Gate() gate.Gate { return Gates(t.root).Named(t.Name) }

func (t Topic) key(name string) string {
	return t.root.Key(mirroredDir+topicsDir) + kv.Escape(t.Name) + "/" + name
}

func (t Topic) inboxSpan() kv.Span           { return kv.Prefix(t.key(inboxDir)) }
func (t Topic) eventsDir() string            { return t.root.Key("events/") + kv.Escape(t.Name) + "/" }
func (t Topic) payloadKey(id string) string  { return t.eventsDir() + "payloads/" + kv.Escape(id) }
func (t Topic) segmentKey(last int64) string { return numbered(t.eventsDir()+"log/", last) }

// A Webhook says where one webhook is stored. Its methods return the webhook's transitions.
type Webhook struct {
	Name string
	root kv.Root
}

// NewWebhook returns the named webhook of a store. The webhook need not exist.
func NewWebhook(root kv.Root, name string) Webhook { return Webhook{Name: name, root: root} }

func (w Webhook) key(name string) string {
	return w.root.Key(mirroredDir+webhooksDir) + kv.Escape(w.Name) + "/" + name
}

const deliveriesDir = "deliveries/"

func (w Webhook) deliveriesDir() string { return w.root.Key(deliveriesDir) + kv.Escape(w.Name) + "/" }
func (w Webhook) healthKey() string     { return w.deliveriesDir() + "health" }
func (w Webhook) replaysDir() string    { return w.deliveriesDir() + "replays/" }
func (w Webhook) lossesDir() string     { return w.deliveriesDir() + "given-up/" }
func (w Webhook) logDir() string        { return w.deliveriesDir() + "log/" }
func (w Webhook) scope() string         { return kv.Scope("tenure.webhooks", w.Name) }

// MirroredSpan is what every running process follows, of all topics and webhooks.
func MirroredSpan(root kv.Root) kv.Span { return kv.Prefix(root.Key(mirroredDir)) }

// A KeyKind says what a key in the [MirroredSpan] holds.
type KeyKind uint8

// The kinds of key. OtherKey is one that this release does not know.
const (
	OtherKey KeyKind = iota

	HeadKey
	TailKey
	ConfigKey
	PlacedKey
	ArchivedKey
	DeletedKey
	InboxKey

	SpecKey
	CursorKey
	NudgeKey
)

// ParseKey says what a key in the [MirroredSpan] holds, and of which topic or webhook.
func ParseKey(root kv.Root, key string) (kind KeyKind, name string) {
	dir, rest, _ := strings.Cut(key[len(root)+len(mirroredDir):], "/")
	segment, leaf, _ := strings.Cut(rest, "/")
	name, ok := kv.Unescape(segment)
	switch {
	case ok && dir+"/" == topicsDir && strings.HasPrefix(leaf, inboxDir):
		return InboxKey, name
	case ok && dir+"/" == topicsDir:
		return topicKeys[leaf], name
	case ok && dir+"/" == webhooksDir:
		return webhookKeys[leaf], name
	}
	return OtherKey, ""
}

var (
	topicKeys   = map[string]KeyKind{headKey: HeadKey, tailKey: TailKey, configKey: ConfigKey, placedKey: PlacedKey, archivedKey: ArchivedKey, deletedKey: DeletedKey}
	webhookKeys = map[string]KeyKind{specKey: SpecKey, cursorKey: CursorKey, nudgeKey: NudgeKey}
)
