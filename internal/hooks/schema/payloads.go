package schema

import (
	"context"
	"slices"

	"github.com/tenure/tenure/internal/kv"
)

// Generated ids sort by time, so the payloads of consecutive events are nearly always neighbours. One range of them
// costs etcd a fraction of what a read of each does.
const (
	// minRangeKeys is how many make a range worth trying.
	minRangeKeys = 16
	// maxStrangers is how many payloads of other events such a range may have.
	maxStrangers = 16
)

// readPayloads returns the topic's tail, and then the entry of each key, all at one revision.
func (l Log) readPayloads(ctx context.Context, keys []string, neighbours bool) ([]kv.Entry, error) {
	tail := l.topic.key(tailKey)
	if neighbours && len(keys) >= minRangeKeys {
		span := kv.Span{Key: slices.Min(keys), End: slices.Max(keys) + "\x00"}
		pages, err := l.reader.FirstPages(ctx, len(keys)+maxStrangers, kv.Span{Key: tail}, span)
		if err != nil {
			return nil, err
		}
		if !pages[1].More {
			return append([]kv.Entry{pages[0].First()}, pick(pages[1].Entries, keys)...), nil
		}
	}
	found, _, err := l.reader.GetAll(ctx, append([]string{tail}, keys...)...)
	return found, err
}

// pick returns the entry of each key, or an absent one.
func pick(entries []kv.Entry, keys []string) []kv.Entry {
	byKey := make(map[string]kv.Entry, len(entries))
	for _, e := range entries {
		byKey[e.Key] = e
	}
	picked := make([]kv.Entry, len(keys))
	for i, key := range keys {
		picked[i] = byKey[key]
	}
	return picked
}
