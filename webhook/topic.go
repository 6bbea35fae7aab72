package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// A TopicRef refers to a topic, which exists from its first use.
type TopicRef struct {
	r    *Registry
	name string
}

// TopicConfig is a topic's settings. They are stored in etcd, and can be changed at
// any time. The zero value of each is its default.
type TopicConfig struct {
	// Retention is how long events are kept, delivered or not. A webhook that has
	// not had one by then gives it up. The default is 72 h.
	Retention time.Duration
	// MaxEvents and MaxBytes, which counts payloads, are the topic's cap: by default
	// a million and 256 MiB. At the cap the oldest events go, down to nine tenths
	// of it, but none that a webhook still needs, unless that is disabled. If that
	// is not enough, the topic is full. The leader enforces the cap, so it is
	// overshot by what is in flight, and while no registry runs.
	MaxEvents, MaxBytes int64
	// Dedup is the least time for which a chosen id stays taken, even if its event
	// goes sooner. The default is an hour.
	Dedup time.Duration
}

// Validate returns what is wrong with the settings. It uses no etcd.
func (c TopicConfig) Validate() error {
	return errors.Join(check.AtLeast("Retention", c.Retention, 0), check.AtLeast("Dedup", c.Dedup, 0),
		check.AtLeast("MaxEvents", c.MaxEvents, 0), check.AtLeast("MaxBytes", c.MaxBytes, 0))
}

// limits is a TopicConfig as it is stored.
type limits struct {
	Retention time.Duration `json:"retention,omitempty"`
	MaxEvents int64         `json:"max_events,omitempty"`
	MaxBytes  int64         `json:"max_bytes,omitempty"`
	Dedup     time.Duration `json:"dedup,omitempty"`
}

func (l limits) withDefaults() limits {
	return limits{cmp.Or(l.Retention, 72*time.Hour), cmp.Or(l.MaxEvents, 1_000_000), cmp.Or(l.MaxBytes, 256<<20), cmp.Or(l.Dedup, time.Hour)}
}

// TopicInfo is a topic as it stands.
type TopicInfo struct {
	Name   string
	Config TopicConfig
	// First and Last are the numbers of the events that are retained. If there are
	// none, First is Last+1. Bytes is the size of their payloads.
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
}

// Topic refers to the named topic.
func (r *Registry) Topic(name string) TopicRef { return TopicRef{r, name} }

// Topics returns the topics that exist.
func (r *Registry) Topics(ctx context.Context) ([]TopicRef, error) {
	all, err := gates(r.db).All(ctx, r.db.Reader())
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

// An extent is a topic at one revision.
type extent struct {
	TopicInfo
	incarnation int64 // zero if it does not exist
	tail        kv.Entry
	corrupt     error
}

// end is the number of the last event published. It holds for those in the inbox
// too, since they are numbered in commit order, ahead of any later one.
func (e extent) end() int64 { return e.Last + e.Pending }

func (t TopicRef) extent(ctx context.Context) (extent, error) {
	if err := t.check(); err != nil {
		return extent{}, err
	}
	extents, err := t.r.extents(ctx, t.name)
	if err != nil {
		return extent{}, err
	}
	return extents[0], extents[0].corrupt
}

// topicsPerRead keeps the keys of each topic within one read, and so at one revision.
const topicsPerRead = 25

// extents reads at most topicsPerRead topics.
func (r *Registry) extents(ctx context.Context, names ...string) ([]extent, error) {
	var spans []kv.Span
	for _, name := range names {
		t := r.Topic(name)
		spans = append(spans, kv.Span{Key: t.gate().Key()}, kv.Span{Key: t.key(headKey)}, kv.Span{Key: t.key(tailKey)}, kv.Span{Key: t.key(configKey)}, t.inbox())
	}
	pages, err := r.db.Reader().FirstPages(ctx, 1, spans...)
	if err != nil {
		return nil, err
	}
	extents := make([]extent, len(names))
	for i, name := range names {
		own := pages[i*len(spans)/len(names):]
		storedGate, storedHead, storedTail, storedConfig, inbox := own[0].First(), own[1].First(), own[2].First(), own[3].First(), own[4]
		storedTail.Key = r.Topic(name).key(tailKey) // even if it is absent
		end, _, badHead := kv.Decode[head](storedHead)
		start, _, badTail := kv.Decode[tail](storedTail)
		config, _, _ := kv.Decode[limits](storedConfig) // the leader too takes the defaults for a corrupt one
		extents[i] = extent{
			TopicInfo: TopicInfo{
				Name: name, Config: TopicConfig(config), Full: gate.Gate{Value: string(storedGate.Value)}.IsFull(),
				First: start.Trimmed + 1, Last: end.Last, Bytes: end.Bytes - start.Bytes, Pending: inbox.Count,
			},
			incarnation: storedGate.Created,
			tail:        storedTail,
			corrupt:     cmp.Or(badHead, badTail),
		}
	}
	return extents, nil
}

// TopicInfos is [TopicRef.Get] for each topic, in the order of their names, in far fewer reads.
// A corrupt one has its name, and an error that matches [store.ErrCorrupt]. Any other error ends
// the listing.
func (r *Registry) TopicInfos(ctx context.Context) iter.Seq2[TopicInfo, error] {
	return func(yield func(TopicInfo, error) bool) {
		all, err := gates(r.db).All(ctx, r.db.Reader())
		if err != nil {
			yield(TopicInfo{}, err)
		}
		for chunk := range slices.Chunk(all, topicsPerRead) {
			var names []string
			for _, g := range chunk {
				names = append(names, g.Name)
			}
			extents, err := r.extents(ctx, names...)
			if err != nil {
				yield(TopicInfo{}, fmt.Errorf("list topics: %w", err))
				return
			}
			for _, e := range extents {
				if e.incarnation != 0 && !yield(e.TopicInfo, wrap("get", "topic", e.Name, e.corrupt)) {
					return
				}
			}
		}
	}
}

// Get reads the topic. It fails with [store.ErrNotFound] if it was never used.
func (t TopicRef) Get(ctx context.Context) (TopicInfo, error) {
	e, err := t.extent(ctx)
	if err == nil && e.incarnation == 0 {
		err = store.ErrNotFound
	}
	return e.TopicInfo, t.wrap("get", err)
}

// Configure replaces the topic's settings.
func (t TopicRef) Configure(ctx context.Context, c TopicConfig) error {
	err := errors.Join(t.check(), c.Validate())
	if err == nil {
		err = kv.Edit(ctx, t.r.db.Reader(), t.r.db.Committer(), t.key(configKey), func(l *limits) { *l = limits(c) }, t.gate().Alive())
	}
	return t.wrap("configure", err)
}

// Events yields the retained events whose numbers are above after, in order, up to
// the one that was last when it began. It reads as it goes. An error ends it.
func (t TopicRef) Events(ctx context.Context, after int64) iter.Seq2[EventInfo, error] {
	return func(yield func(EventInfo, error) bool) {
		info, err := t.Get(ctx)
		for next := max(info.First-1, min(after, info.Last)) + 1; err == nil && next <= info.Last; {
			var messages []message
			messages, _, err = t.fetch(ctx, next, info.Last, nil, batch{})
			for _, m := range messages {
				event := Event{Topic: t.name, Type: m.Type, ID: m.ID, Payload: m.payload, ContentType: m.ContentType}
				if !m.gone && !yield(EventInfo{event, m.number, m.timeAt(t.r.now()).Time()}, nil) {
					return
				}
			}
			next, err = next+int64(len(messages)), t.wrap("list the events of", err)
		}
		if err != nil {
			yield(EventInfo{}, err)
		}
	}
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
	g, err := t.gate().Read(ctx, t.r.db.Reader())
	if err == nil {
		err = kv.RetryOnConflict(ctx, func() error { return t.remove(ctx, g) })
	}
	return t.wrap("delete", err)
}

func (t TopicRef) remove(ctx context.Context, g gate.Gate) error {
	db := t.r.db
	placed, _, err := db.Reader().Get(ctx, t.key(placedKey))
	if err != nil {
		return err
	}
	for info, err := range t.r.Webhooks(ctx, Filter{Topic: t.name}) {
		if err != nil && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
		return fmt.Errorf("%w: webhook %q subscribes to it", ErrInUse, info.Name)
	}
	unused := []kv.Guard{g.Same(), kv.Modified(placed.Key, placed.Modified)}
	_, err = db.Committer().Commit(ctx, kv.Write{Verb: "close", Guards: unused, Ops: g.Set(gate.Deleting).Ops})
	// An etcd at its quota refuses this put, but every publisher's too.
	if err != nil && !errors.Is(err, store.ErrNoSpace) {
		return err
	}
	events := kv.Prefix(t.events())
	for _, span := range []kv.Span{t.inbox(), events} {
		if err := db.Committer().Clear(ctx, span, unused...); err != nil {
			return err
		}
	}
	_, err = db.Committer().Commit(ctx, g.Remove(events, kv.Prefix(t.key(""))), kv.Write{Verb: "guard", Guards: unused})
	return err
}
