package schema

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// Limits is a topic's stored configuration. Zero means the default.
type Limits struct {
	Retention  time.Duration `json:"retention,omitempty"`
	MaxEvents  int64         `json:"max_events,omitempty"`
	MaxBytes   int64         `json:"max_bytes,omitempty"`
	Dedup      time.Duration `json:"dedup,omitempty"`
	Tenant     string        `json:"tenant,omitempty"`
	ArchiveFor time.Duration `json:"archive_for,omitempty"`
}

// WithDefaults fills in what is zero.
func (l Limits) WithDefaults() Limits {
	const retention = 72 * time.Hour
	return l.Or(Limits{Retention: min(cmp.Or(l.ArchiveFor, retention), retention), MaxEvents: 1_000_000, MaxBytes: 256 << 20, Dedup: time.Hour})
}

// DecodeLimits reads a topic's settings. Those that are absent or corrupt are zero.
func DecodeLimits(e kv.Entry) Limits {
	limits, _, _ := kv.Decode[Limits](e)
	return limits
}

// Or fills in what is zero from other settings.
func (l Limits) Or(other Limits) Limits {
	return Limits{
		Retention:  cmp.Or(l.Retention, other.Retention),
		MaxEvents:  cmp.Or(l.MaxEvents, other.MaxEvents),
		MaxBytes:   cmp.Or(l.MaxBytes, other.MaxBytes),
		Dedup:      cmp.Or(l.Dedup, other.Dedup),
		Tenant:     cmp.Or(l.Tenant, other.Tenant),
		ArchiveFor: cmp.Or(l.ArchiveFor, other.ArchiveFor),
	}
}

// EditLimits reads the topic's settings, lets change edit them, and commits that. It creates the topic if need be.
func (t Topic) EditLimits(ctx context.Context, reader *kv.Reader, committer *kv.Committer, change func(*Limits)) error {
	return kv.Edit(ctx, reader, committer, t.key(configKey), change, t.Gate().Alive())
}

// A TopicState is a topic at one revision.
type TopicState struct {
	Topic
	Incarnation int64 // zero if it does not exist
	Limits      Limits
	Full        bool
	// First and Last are the events that are retained, in etcd or the archive. Bytes is the size of the payloads in etcd.
	First int64
	Last  int64
	Bytes int64
	// Trimmed is the last event that has left etcd.
	Trimmed  int64
	Archived Archived
	// Pending is how many events are in the inbox.
	Pending int64
	// Revision is that at which it was read.
	Revision int64
	// Err says that the head or the tail is corrupt.
	Err error

	tailRevision int64
}

// End is the number of the last event published. It holds for those in the inbox too, since
// they are numbered in commit order, ahead of any later one.
func (s TopicState) End() int64 { return s.Last + s.Pending }

// TopicsPerRead keeps the keys of each topic within one read, and so at one revision.
const TopicsPerRead = 21

// ReadTopics reads at most [TopicsPerRead] topics.
func ReadTopics(ctx context.Context, reader *kv.Reader, root kv.Root, names ...string) ([]TopicState, error) {
	const spansPerTopic = 6
	var spans []kv.Span
	for _, name := range names {
		t := NewTopic(root, name)
		spans = append(spans,
			kv.Span{Key: t.Gate().Key()},
			kv.Span{Key: t.key(headKey)},
			kv.Span{Key: t.key(tailKey)},
			kv.Span{Key: t.key(configKey)},
			t.inboxSpan(),
			kv.Span{Key: t.key(archivedKey)})
	}
	pages, err := reader.FirstPages(ctx, 1, spans...)
	if err != nil {
		return nil, err
	}
	states := make([]TopicState, len(names))
	for i, name := range names {
		own := pages[i*spansPerTopic:]
		storedGate := own[0].First()
		head, badHead := DecodeHead(own[1].First())
		tail, _, badTail := kv.Decode[Tail](own[2].First())
		states[i] = TopicState{
			Topic:        NewTopic(root, name),
			Incarnation:  storedGate.Created,
			Limits:       DecodeLimits(own[3].First()),
			Full:         gate.Gate{Value: string(storedGate.Value)}.IsFull(),
			First:        tail.Gone() + 1,
			Trimmed:      tail.Trimmed,
			Archived:     DecodeArchived(own[5].First()),
			Last:         head.Last,
			Bytes:        head.Bytes - tail.Bytes,
			Pending:      own[4].Count,
			Revision:     own[0].Revision,
			Err:          cmp.Or(badHead, badTail),
			tailRevision: own[2].First().Modified,
		}
	}
	return states, nil
}

// placeCursor must be committed with a cursor or a replay that is put at the given event. It fails with
// [kv.ErrConflict] if the event may have been trimmed since the topic was read.
func (s TopicState) placeCursor(next int64) kv.Write {
	g := s.Gate()
	w := kv.Write{
		Verb:   "subscribe to topic",
		Name:   s.Name,
		Guards: []kv.Guard{g.Alive(), kv.Created(g.Key(), s.Incarnation).Or(kv.ErrConflict)},
		Ops:    []kv.Op{{Key: s.key(placedKey)}},
	}
	if next <= s.Last {
		w.Guards = append(w.Guards, kv.Modified(s.key(tailKey), s.tailRevision))
	}
	return w
}

// NotDeleting is a guard for the commits of the topic's leader. It fails with [kv.ErrNotFound].
func (t Topic) NotDeleting() kv.Guard {
	return kv.ValueIsNot(t.Gate().Key(), gate.Deleting).Or(kv.ErrNotFound)
}

// A TopicDeletion is the steps that delete a topic. Each fails with [kv.ErrConflict] if a
// webhook has subscribed since the deletion was prepared.
type TopicDeletion struct {
	// Close is the first step. It closes the gate for good.
	Close kv.Write
	// Clear is the spans to empty next, under Guards.
	Clear  []kv.Span
	Guards []kv.Guard
	// Finish is the last commit.
	Finish []kv.Write
}

// PrepareDeletion reads what is needed to delete the topic whose gate was read as g. Afterwards
// the caller must check that no webhook subscribes to it.
func (t Topic) PrepareDeletion(ctx context.Context, reader *kv.Reader, g gate.Gate) (TopicDeletion, error) {
	placed, _, err := reader.Get(ctx, t.key(placedKey))
	if err != nil {
		return TopicDeletion{}, err
	}
	unused := []kv.Guard{g.Same(), kv.Modified(placed.Key, placed.Modified)}
	events := kv.Prefix(t.eventsDir())
	return TopicDeletion{
		Close:  kv.Write{Verb: "close", Guards: unused, Ops: g.Set(gate.Deleting).Ops},
		Clear:  []kv.Span{t.inboxSpan(), events},
		Guards: unused,
		Finish: []kv.Write{g.Remove(events, kv.Prefix(t.key(""))), {Verb: "guard", Guards: unused}},
	}, nil
}
