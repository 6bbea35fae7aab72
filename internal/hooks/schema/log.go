package schema

import (
	"context"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
)

// What one call of [Log.Fetch] reads, at most.
const (
	FetchEvents = 127
	fetchBytes  = 1 << 20
)

// A Log reads a topic's numbered events.
type Log struct {
	topic  Topic
	reader *kv.Reader
	logger *zap.Logger
	db     *kv.DB // nil unless it also reads the archive
}

// Log returns a reader of the topic's events in etcd. It logs those that are corrupt.
func (t Topic) Log(reader *kv.Reader, logger *zap.Logger) Log {
	return Log{topic: t, reader: reader, logger: logger}
}

// WholeLog is [Topic.Log] with the events that have moved to the archive.
func (t Topic) WholeLog(db *kv.DB) Log {
	return Log{topic: t, reader: db.Reader(), logger: db.Process().Log, db: db}
}

// segmentsSpan starts with the segment of one event, and includes that of another.
func (t Topic) segmentsSpan(from, to int64) kv.Span {
	return kv.Span{Key: t.segmentKey(from), End: t.segmentKey(to + maxSegment)}
}

// EventSpan is a span whose first key is the segment of an event. See [DecodeEvent].
func (t Topic) EventSpan(number int64) kv.Span { return t.segmentsSpan(number, number) }

// DecodeEvent finds an event in a segment's key. It reports false if the segment is corrupt,
// or does not have the event.
func DecodeEvent(e kv.Entry, number int64) (Event, bool) {
	segment, _, _ := kv.Decode[Segment](e)
	events := segment.between(number, number)
	if len(events) == 0 {
		return Event{}, false
	}
	return events[0], true
}

// read returns the events from one number to another, both included, but at most limit numbers.
// It leaves out those that are gone or corrupt.
func (l Log) read(ctx context.Context, from, to int64, limit int) (events []Event, upTo int64, err error) {
	events, upTo, err = l.readSegments(ctx, from, to, limit)
	if err != nil || l.db == nil || len(events) > 0 && events[0].Number == from {
		return events, upTo, err
	}
	moved, isMoved, err := l.fetchMoved(ctx, from, upTo, withoutPayloads)
	if !isMoved {
		return events, upTo, err
	}
	events = nil
	for _, m := range moved.Messages {
		if !m.Gone {
			events = append(events, m.Event)
		}
	}
	return events, from + int64(len(moved.Messages)) - 1, err
}

// readSegments is [Log.read] in etcd alone.
func (l Log) readSegments(ctx context.Context, from, to int64, limit int) (events []Event, upTo int64, err error) {
	to = min(to, from+int64(limit)-1)
	page, err := l.reader.Page(ctx, l.topic.segmentsSpan(from, to), limit, 0)
	for _, e := range page.Entries {
		segment, _, corrupt := kv.Decode[Segment](e)
		if corrupt != nil {
			l.logger.Error("corrupt events left out", zap.Error(corrupt))
		}
		events = append(events, segment.between(from, to)...)
	}
	return events, to, err
}

// Get reads one event. It reports false if that is gone or corrupt.
func (l Log) Get(ctx context.Context, number int64) (_ Event, found bool, _ error) {
	events, _, err := l.read(ctx, number, number, 1)
	if len(events) == 0 {
		return Event{}, false, err
	}
	return events[0], true, nil
}

// Search returns the number of the first event from lo to hi that has reached a point, or hi+1.
// All that follow such an event must have reached it too.
func (l Log) Search(ctx context.Context, lo, hi int64, reached func(Event) bool) (int64, error) {
	for lo <= hi {
		mid := lo + (hi-lo)/2
		e, found, err := l.Get(ctx, mid)
		if err != nil {
			return 0, err
		}
		if found && reached(e) {
			hi = mid - 1
		} else {
			lo = mid + 1
		}
	}
	return lo, nil
}

// Fetched is the result of [Log.Fetch].
type Fetched struct {
	// Messages has one for each number, from the first that was asked for.
	Messages []Message
	// Trimmed is the last event that was retained nowhere when they were read.
	Trimmed int64
}

// Fetch reads the first events from one number to another, at least one. Only those whose type
// is wanted get a payload. latest is [Head.Latest], or zero.
func (l Log) Fetch(ctx context.Context, from, to int64, wanted Patterns, latest Segment) (Fetched, error) {
	events := latest.between(from, to)
	if int64(len(events)) <= to-from {
		var err error
		events, to, err = l.readSegments(ctx, from, to, FetchEvents)
		if err != nil {
			return Fetched{}, err
		}
	}
	messages := make([]Message, to-from+1)
	for i := range messages {
		messages[i].Number = from + int64(i)
		messages[i].Gone = true
	}
	var keys []string
	neighbours := true
	size := 0
	for _, e := range events {
		if size > fetchBytes {
			messages = messages[:e.Number-from]
			break
		}
		filtered := !wanted.Matches(e.Type)
		messages[e.Number-from] = Message{Event: e, Filtered: filtered}
		neighbours = neighbours && !filtered && !e.Chosen
		if !filtered {
			keys = append(keys, l.topic.payloadKey(e.ID))
			size += max(e.Size, e.Whole)
		}
	}
	// The tail is read with the payloads. Behind it, a payload's key may be empty, or another
	// event's.
	found, err := l.readPayloads(ctx, keys, neighbours)
	if err != nil {
		return Fetched{}, err
	}
	tail, _, _ := kv.Decode[Tail](found[0])
	if l.db != nil && tail.Moved > 0 && from <= tail.Trimmed {
		moved, isMoved, err := l.fetchMoved(ctx, from, to, withPayloads)
		if isMoved || err != nil {
			return moved.only(wanted), err
		}
		tail.Moved = 0 // the archive has been detached
	}
	payloads := found[1:]
	for i := range messages {
		m := &messages[i]
		if m.Gone || m.Filtered {
			continue
		}
		m.Payload = payloads[0].Value
		m.Revision = payloads[0].Created
		m.Gone = m.Number <= tail.Trimmed || !payloads[0].Exists()
		payloads = payloads[1:]
	}
	return Fetched{Messages: messages, Trimmed: tail.Gone()}, nil
}

// CountWanted counts the retained events of a loss whose types are wanted.
func (l Log) CountWanted(ctx context.Context, loss Loss, wanted Patterns) (count int64, _ error) {
	if len(wanted) == 0 {
		return loss.Count(), nil
	}
	for from := loss.First; from <= loss.Last; {
		events, upTo, err := l.read(ctx, from, loss.Last, 10*FetchEvents)
		if err != nil {
			return 0, err
		}
		for _, e := range events {
			if loss.Has(e.Number) && wanted.Matches(e.Type) {
				count++
			}
		}
		from = upTo + 1
	}
	return count, nil
}
