package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/store"
)

// A TopicRef refers to a topic, which exists from its first use.
type TopicRef struct {
	r    *Registry
	name string
	seen kv.Seen
}

// AsSeen returns the reference with a condition. [TopicRef.Delete] then fails with [store.ErrConflict] unless the topic
// still has that [TopicInfo.Incarnation].
func (t TopicRef) AsSeen(incarnation int64) TopicRef {
	t.seen = kv.Seen{Incarnation: incarnation}
	return t
}

// TopicConfig is a topic's settings. They are stored in etcd, and can be changed at
// any time. The zero value of each is its default.
type TopicConfig struct {
	// Retention is how long events are kept. One that a webhook still needs is kept for longer, and so
	// are all that follow it. The default is 72 h.
	Retention time.Duration
	// MaxEvents and MaxBytes, which counts payloads, are the topic's cap: by default
	// a million and 256 MiB. At the cap the oldest events go, down to nine tenths
	// of it. A webhook that still needs those gives them up if it is disabled, or would
	// stop another that keeps up. Otherwise they stay, and the topic is full. The leader
	// enforces the cap, so it is overshot by what is in flight, and while no registry runs.
	MaxEvents, MaxBytes int64
	// Dedup is the least time for which a chosen id stays taken, even if its event
	// goes sooner. The default is an hour.
	Dedup time.Duration

	// Tenant is whom the topic and its webhooks belong to. An API key for a tenant reaches only that tenant's topics.
	Tenant string
	// ArchiveFor is how long the archive keeps the topic's events, and the delivery logs of its webhooks, if the store has one. The
	// default is the archive's own, of 90 days. With an archive, Retention and the cap say only when events leave etcd. Those that a
	// webhook still needs leave too, and stay in the archive until none does.
	ArchiveFor time.Duration
}

// Validate returns what is wrong with the settings. It uses no etcd.
func (c TopicConfig) Validate() error {
	return errors.Join(
		check.AtLeast("Retention", c.Retention, 0),
		check.AtLeast("Dedup", c.Dedup, 0),
		check.AtLeast("ArchiveFor", c.ArchiveFor, 0),
		check.OptionalName("Tenant", c.Tenant),
		check.AtLeast("MaxEvents", c.MaxEvents, 0),
		check.AtLeast("MaxBytes", c.MaxBytes, 0))
}

// TopicInfo is a topic as it stands.
type TopicInfo struct {
	Name string
	// Incarnation tells it from an earlier topic of the same name.
	Incarnation int64
	Config      TopicConfig
	// First and Last are the numbers of the events that are retained, in etcd or the archive. If there are
	// none, First is Last+1. Bytes is the size of the payloads in etcd.
	First, Last, Bytes int64
	// Pending is how many events are published, and have no number yet.
	Pending int64
	Full    bool
}

// EventInfo is an event that is retained.
type EventInfo struct {
	Event
	// Number counts the topic's events from 1, without gaps.
	Number int64
	// Time is when it got its number, in UTC.
	Time time.Time
	// Omitted says why its payload is left out, or is nil: this process lacks the key or the blobs, or a blob is damaged. Such an
	// Event cannot be published again.
	Omitted error
}

// Topic refers to the named topic.
func (r *Registry) Topic(name string) TopicRef { return TopicRef{r: r, name: name} }

// Topics returns the topics that exist.
func (r *Registry) Topics(ctx context.Context) ([]TopicRef, error) {
	all, err := schema.Gates(r.db.Root()).All(ctx, r.db.Reader())
	topics := make([]TopicRef, len(all))
	for i, g := range all {
		topics[i] = r.Topic(g.Name)
	}
	return topics, err
}

// Name is the topic's name.
func (t TopicRef) Name() string { return t.name }

func (t TopicRef) check() error { return check.Name("the topic's name", t.name) }

func (t TopicRef) wrap(verb string, err error) error { return wrap(verb, "topic", t.name, err) }

func (t TopicRef) stored() schema.Topic { return schema.NewTopic(t.r.db.Root(), t.name) }

func (t TopicRef) log() schema.Log { return t.stored().WholeLog(t.r.db) }

// read also succeeds for a topic that does not exist.
func (t TopicRef) read(ctx context.Context) (schema.TopicState, error) {
	if err := t.check(); err != nil {
		return schema.TopicState{}, err
	}
	states, err := schema.ReadTopics(ctx, t.r.db.Reader(), t.r.db.Root(), t.name)
	if err != nil {
		return schema.TopicState{}, err
	}
	return states[0], states[0].Err
}

func newTopicInfo(s schema.TopicState) TopicInfo {
	return TopicInfo{
		Name:        s.Name,
		Incarnation: s.Incarnation,
		Config:      TopicConfig(s.Limits),
		First:       s.First,
		Last:        s.Last,
		Bytes:       s.Bytes,
		Pending:     s.Pending,
		Full:        s.Full,
	}
}

// TopicInfos is [TopicRef.Get] for each topic, in the order of their names, in far fewer reads.
// A corrupt one has its name, and an error that matches [store.ErrCorrupt]. Any other error ends
// the listing.
func (r *Registry) TopicInfos(ctx context.Context) iter.Seq2[TopicInfo, error] {
	return func(yield func(TopicInfo, error) bool) {
		all, err := schema.Gates(r.db.Root()).All(ctx, r.db.Reader())
		if err != nil {
			yield(TopicInfo{}, err)
		}
		for chunk := range slices.Chunk(all, schema.TopicsPerRead) {
			var names []string
			for _, g := range chunk {
				names = append(names, g.Name)
			}
			states, err := schema.ReadTopics(ctx, r.db.Reader(), r.db.Root(), names...)
			if err != nil {
				yield(TopicInfo{}, fmt.Errorf("list topics: %w", err))
				return
			}
			for _, s := range states {
				if s.Incarnation != 0 && !yield(newTopicInfo(s), wrap("get", "topic", s.Name, s.Err)) {
					return
				}
			}
		}
	}
}

// Get reads the topic. It fails with [store.ErrNotFound] if it was never used.
func (t TopicRef) Get(ctx context.Context) (TopicInfo, error) {
	state, err := t.read(ctx)
	if err == nil && state.Incarnation == 0 {
		err = store.ErrNotFound
	}
	return newTopicInfo(state), t.wrap("get", err)
}

// Configure stores the settings that are not zero. The others stay as they are, so a service that calls it at its
// start does not shorten a retention that an operator has set.
func (t TopicRef) Configure(ctx context.Context, c TopicConfig) error {
	return t.edit(ctx, c, func(l *schema.Limits) { *l = schema.Limits(c).Or(*l) })
}

// Reconfigure replaces all the settings, if they are still those that were read. Otherwise it
// fails with [store.ErrConflict], so that two editors cannot undo each other.
func (t TopicRef) Reconfigure(ctx context.Context, was, c TopicConfig) error {
	var stale error
	err := t.edit(ctx, c, func(l *schema.Limits) {
		stale = kv.Unchanged(was, TopicConfig(*l), c)
		if stale == nil {
			*l = schema.Limits(c)
		}
	})
	return cmp.Or(err, t.wrap("configure", stale))
}

func (t TopicRef) edit(ctx context.Context, c TopicConfig, change func(*schema.Limits)) error {
	err := errors.Join(t.check(), c.Validate())
	if err == nil {
		err = t.stored().EditLimits(ctx, t.r.db.Reader(), t.r.db.Committer(), change)
	}
	return t.wrap("configure", err)
}

func (t TopicRef) newEventInfo(ctx context.Context, m schema.Message) EventInfo {
	omitted := m.Open(ctx, t.r.payloads())
	event := Event{Topic: t.name, Type: m.Type, ID: m.ID, OrderingKey: m.OrderingKey, Payload: m.Payload, ContentType: m.ContentType, err: omitted}
	event.Labels = label.Map[Labels](m.Labels)
	return EventInfo{Event: event, Number: m.Number, Time: m.TimeAt(t.r.now()).Time(), Omitted: omitted}
}

// Delete removes the topic with its settings and events. It fails with [ErrInUse]
// while a webhook subscribes to it.
//
// From its first step the topic takes no event. If it fails after that, call it
// again. Once it has succeeded the name is free, and numbers start at 1 again.
func (t TopicRef) Delete(ctx context.Context) error {
	if err := t.check(); err != nil {
		return t.wrap("delete", err)
	}
	g, err := t.stored().Gate().Read(ctx, t.r.db.Reader())
	if err := cmp.Or(err, t.seen.Check(g.Incarnation, "")); err != nil {
		return t.wrap("delete", err)
	}
	return t.wrap("delete", kv.RetryOnConflict(ctx, func() error { return t.remove(ctx, g) }))
}

func (t TopicRef) remove(ctx context.Context, g gate.Gate) error {
	db := t.r.db
	deletion, err := t.stored().PrepareDeletion(ctx, db.Reader(), g)
	if err != nil {
		return err
	}
	for info, err := range t.r.Webhooks(ctx, Filter{Topic: t.name}) {
		if err != nil && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
		return fmt.Errorf("%w: webhook %q subscribes to it", ErrInUse, info.Name)
	}
	err = t.r.commit(ctx, deletion.Close)
	// An etcd at its quota refuses this put, but every publisher's too.
	if err != nil && !errors.Is(err, store.ErrNoSpace) {
		return err
	}
	for _, span := range deletion.Clear {
		if err := db.Committer().Clear(ctx, span, deletion.Guards...); err != nil {
			return err
		}
	}
	return history.CommitDeleteEvenIfFull(ctx, db, deletion.Finish, history.Deletion{Sort: history.Events, Place: t.name})
}
