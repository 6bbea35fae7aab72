package schema

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A PendingEvent is an event in the inbox.
type PendingEvent struct {
	Metadata
	key      string
	revision int64
}

// DecodeInbox returns an inbox's events in the order of their commits. A corrupt entry keeps
// its id and so its payload, and only loses its type. The error names each of those.
func (t Topic) DecodeInbox(inbox []kv.Entry) (events []PendingEvent, corrupt error) {
	dir := t.key(inboxDir)
	events = make([]PendingEvent, len(inbox))
	for i, e := range inbox {
		metadata, _, err := kv.Decode[Metadata](e)
		if err != nil {
			corrupt = errors.Join(corrupt, err)
		}
		metadata.ID, _ = kv.Name(e.Key, dir)
		events[i] = PendingEvent{Metadata: metadata, key: e.Key, revision: e.Created}
	}
	slices.SortFunc(events, func(a, b PendingEvent) int {
		return cmp.Or(cmp.Compare(a.revision, b.revision), cmp.Compare(a.Position, b.Position), cmp.Compare(a.ID, b.ID))
	})
	return events, corrupt
}

// A Numbering moves events from the inbox to the log.
type Numbering struct {
	Write   kv.Write
	Segment Segment

	head kv.Op
}

// Number gives the first of the pending events the numbers after head, as one segment.
func (t Topic) Number(head kv.Entry, pending []PendingEvent, now stamp.Time) (Numbering, error) {
	end, unknown, err := kv.Decode[Head](head)
	if err != nil {
		return Numbering{}, err
	}
	end.Time = max(end.Time, now)
	segment := Segment{First: end.Last + 1, Offset: end.Bytes, Time: end.Time}
	if end.Time.FarAfter(now) {
		segment.Clock = now
	}
	var ops []kv.Op
	for _, e := range pending[:min(len(pending), maxSegment)] {
		e.Position = 0
		segment.Events = append(segment.Events, e.Metadata)
		ops = append(ops, kv.Delete(e.key))
		end.Last++
		end.Bytes += int64(e.Size)
	}
	end.Latest = Segment{}
	if len(segment.Events) <= maxLatest {
		end.Latest = segment
	}
	putHead := kv.Encode(t.key(headKey), end, unknown)
	w := kv.Write{
		Verb:   "number the events of topic",
		Name:   t.Name,
		Guards: []kv.Guard{kv.Modified(putHead.Key, head.Revision())},
		Ops:    append(ops, kv.Encode(t.segmentKey(end.Last), segment, nil), putHead),
	}
	return Numbering{Write: w, Segment: segment, head: putHead}, nil
}

// HeadAt is the topic's head, once the numbering has been committed at the given revision.
func (n Numbering) HeadAt(revision int64) kv.Entry {
	return kv.Entry{Key: n.head.Key, Value: n.head.Value, Created: revision, Modified: revision}
}
