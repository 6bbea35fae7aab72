package schema

import (
	"context"
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/kv"
)

// A Located is an event that was found by its id.
type Located struct {
	Message // without a number, if it has none yet
	// Displaced says that a restore of etcd has taken the event out of its topic, and may have given its number to another.
	Displaced bool
}

// HasID reports, for each topic, whether an event has taken the id there.
func HasID(ctx context.Context, reader *kv.Reader, topics []Topic, id string) ([]bool, error) {
	keys := make([]string, len(topics))
	for i, t := range topics {
		keys[i] = t.payloadKey(id)
	}
	found, err := reader.StatAll(ctx, keys...)
	has := make([]bool, len(found))
	for i, e := range found {
		has[i] = e.Exists()
	}
	return has, err
}

// Locate finds the latest event with an id. It fails with [kv.ErrNotFound] if none is retained.
func (l Log) Locate(ctx context.Context, id string) (Located, error) {
	located, err := l.topic.Log(l.reader, l.logger).locateInEtcd(ctx, id)
	if l.db == nil || !errors.Is(err, kv.ErrNotFound) {
		return located, err
	}
	return l.locateInArchive(ctx, id)
}

// locateInEtcd is a binary search.
//
// No key leads from an id to a number, since that would cost every event a write. But events are numbered in the order
// of their commits, and a payload's key has the revision of its commit.
func (l Log) locateInEtcd(ctx context.Context, id string) (Located, error) {
	t := l.topic
	found, _, err := l.reader.GetAll(ctx, t.payloadKey(id), t.key(inboxDir)+kv.Escape(id), t.key(headKey), t.key(tailKey))
	if err != nil {
		return Located{}, err
	}
	payload, pending := found[0], found[1]
	if !payload.Exists() {
		return Located{}, kv.ErrNotFound
	}
	located := Located{Message: Message{Payload: payload.Value, Revision: payload.Created}}
	if pending.Exists() {
		located.Metadata, _, err = kv.Decode[Metadata](pending)
		located.ID = id
		return located, err
	}
	head, err := DecodeHead(found[2])
	if err != nil {
		return Located{}, err
	}
	tail, _, _ := kv.Decode[Tail](found[3]) // without it, the search starts at 1
	from, err := l.firstPublishedAt(ctx, payload.Created, tail.Trimmed+1, head.Last)
	if err != nil {
		return Located{}, err
	}
	located.Event, err = l.findInCommit(ctx, id, payload.Created, from, head.Last)
	return located, err
}

// firstPublishedAt returns the first event from lo to hi that was published at a revision or later, or hi+1.
func (l Log) firstPublishedAt(ctx context.Context, revision, lo, hi int64) (int64, error) {
	var statErr error
	number, err := l.Search(ctx, lo, hi, func(e Event) bool {
		var published int64
		if statErr == nil {
			published, statErr = l.publishedAt(ctx, e)
		}
		return published >= revision
	})
	if err != nil {
		return 0, err
	}
	return number, statErr
}

// findInCommit looks for an id among the events that share a revision, from the first of them on.
func (l Log) findInCommit(ctx context.Context, id string, revision, from, last int64) (Event, error) {
	for from <= last {
		events, upTo, err := l.read(ctx, from, last, FetchEvents)
		if err != nil {
			return Event{}, err
		}
		if i := slices.IndexFunc(events, func(e Event) bool { return e.ID == id }); i >= 0 {
			return events[i], nil
		}
		if len(events) > 0 {
			published, err := l.publishedAt(ctx, events[len(events)-1])
			if err != nil {
				return Event{}, err
			}
			if published > revision {
				break
			}
		}
		from = upTo + 1
	}
	return Event{}, kv.ErrNotFound
}

// publishedAt is zero for an event that has just been trimmed.
func (l Log) publishedAt(ctx context.Context, e Event) (revision int64, _ error) {
	found, err := l.reader.StatAll(ctx, l.topic.payloadKey(e.ID))
	if err != nil {
		return 0, err
	}
	return found[0].Created, nil
}
