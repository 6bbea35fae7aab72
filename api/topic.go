package api

import (
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/webhook"
)

// The operations on topics.
var (
	TopicsList   = list[Searching, Topic]("topics/list", "List the topics")
	TopicsGet    = read[Named, Topic]("topics/get", "Show a topic")
	TopicsPut    = write[TopicSpec, Nothing]("topics/put", "Store those of a topic's settings that are given")
	TopicsUpdate = write[TopicUpdate, Nothing]("topics/update", "Replace a topic's settings, if they are as they were read")
	TopicsDelete = write[TopicDeletion, Nothing]("topics/delete", "Delete a topic that has no webhooks, with its events").slow()
)

// TopicSpec is a topic's settings.
type TopicSpec struct {
	Name       string   `json:"name" required:"true" main:"true" doc:"its name"`
	Retention  Duration `json:"retention,omitempty" main:"true" label:"Keep events for" doc:"how long events are kept (default 72h)"`
	MaxEvents  int64    `json:"max_events,omitempty" main:"true" label:"Most events" doc:"the cap on events (default 1000000)"`
	MaxBytes   int64    `json:"max_bytes,omitempty" main:"true" label:"Most bytes" doc:"the cap on the bytes of the events' payloads (default 268435456)"`
	ArchiveFor Duration `json:"archive_for,omitempty" label:"Keep in the archive for" doc:"how long the archive keeps its events and their deliveries (default: the archive's own 90d)"`
	Dedup      Duration `json:"dedup,omitempty" main:"true" label:"A chosen id deduplicates for" doc:"the least time for which a chosen id deduplicates (default 1h)"`
	Tenant     string   `json:"tenant,omitempty" label:"Belongs to tenant" doc:"the tenant whose keys reach it and its webhooks"`
}

// Config converts them.
func (t TopicSpec) Config() webhook.TopicConfig { return bind.In[webhook.TopicConfig](t) }

// A TopicUpdate edits them.
type TopicUpdate struct {
	TopicSpec
	Was TopicSpec `json:"was" doc:"the settings that were read"`
}

// A TopicDeletion deletes a topic.
type TopicDeletion struct {
	Named
	Seen
	Force bool `json:"force,omitempty" doc:"delete its webhooks too, even if it owes them events"`
}

// A Topic is one as it stands.
type Topic struct {
	TopicSpec
	Incarnation int64  `json:"incarnation"`
	First       int64  `json:"first"`
	Last        int64  `json:"last"`
	Bytes       int64  `json:"bytes"`
	Pending     int64  `json:"pending"`
	Full        bool   `json:"full"`
	Corrupt     string `json:"corrupt,omitempty"`
}
