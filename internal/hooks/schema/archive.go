package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// The archiver copies a topic's events, and says how far it has got. The topic's leader alone decides what leaves etcd, and what the
// archive may delete, since it knows what the webhooks need: see [Tail.Moved].

// Archived is the value of a topic's key "archived", which the archiver writes.
type Archived struct {
	// ID is that of the archive. With any other, the rest counts as zero.
	ID string `json:"id"`
	// Last is the event up to which all have been copied, and Unwanted that up to which they are past the archive's retention.
	Last     int64 `json:"last"`
	Unwanted int64 `json:"unwanted,omitempty"`
}

// DecodeArchived is zero for a key that is absent or corrupt.
func DecodeArchived(e kv.Entry) Archived {
	a, _, _ := kv.Decode[Archived](e)
	return a
}

// In returns the value as it holds for one archive.
func (a Archived) In(id string) Archived {
	if a.ID != id {
		return Archived{ID: id}
	}
	return a
}

// PutArchived is the write of that key. It does nothing if the topic has been deleted since it was read.
func (s TopicState) PutArchived(a Archived) kv.Write {
	const verb = "note what is archived of topic"
	same := kv.Created(s.Gate().Key(), s.Incarnation).OrRebuild(func(kv.Entry) kv.Write { return kv.Write{Verb: verb} })
	return kv.Write{Verb: verb, Name: s.Name, Guards: []kv.Guard{same}, Ops: []kv.Op{kv.Encode(s.key(archivedKey), a, nil)}}
}

// Row is the message as the archive keeps it.
func (t Topic) Row(m *Message, now stamp.Time) history.Event {
	return history.Event{Topic: t.Name, Number: m.Number, Revision: m.Revision, Time: m.TimeAt(now), Metadata: kv.Encode("", m.Metadata, nil).Value, Payload: m.Payload}
}

// MessageOfRow is the inverse of [Topic.Row]. One that is corrupt is gone.
func MessageOfRow(e *history.Event) Message {
	metadata, _, err := kv.Decode[Metadata](kv.Entry{Value: e.Metadata, Created: e.Revision})
	return Message{Event: Event{Metadata: metadata, Number: e.Number, time: e.Time}, Payload: e.Payload, Revision: e.Revision, Gone: err != nil}
}

// An archivedTopic is a topic's part of the archive.
type archivedTopic struct {
	*history.Archive
	TopicState
	db *kv.DB
}

// archived returns nil if the store has no archive, or the topic does not exist.
func (l Log) archived(ctx context.Context) (*archivedTopic, error) {
	archive, err := history.Find(ctx, l.db)
	if archive == nil {
		return nil, err
	}
	states, err := ReadTopics(ctx, l.reader, l.topic.root, l.topic.Name)
	if err != nil || states[0].Incarnation == 0 {
		return nil, err
	}
	return &archivedTopic{Archive: archive, TopicState: states[0], db: l.db}, nil
}

func (a *archivedTopic) ask(ctx context.Context, q history.EventQuery) (history.Answer, error) {
	q.Topic = a.Name
	q.Since = a.Incarnation
	deleted, err := history.ReadDeletions(ctx, a.db, history.Events, a.Name)
	if err != nil {
		return history.Answer{}, err
	}
	answer, err := a.Ask(ctx, history.Question{Events: &q})
	for i := range answer.Events {
		e := &answer.Events[i]
		if len(deleted) > 0 && deleted[history.Key{Queue: a.Name, ID: MessageOfRow(e).ID, Incarnation: e.Revision}] != 0 {
			e.Payload = []byte(payload.Deleted)
		}
	}
	return answer, err
}

const (
	withPayloads    = true
	withoutPayloads = false
)

// fetchMoved is [Log.Fetch] for events that have left etcd. It reports false if the first has not, or none is in the archive.
func (l Log) fetchMoved(ctx context.Context, from, to int64, payloads bool) (_ Fetched, isMoved bool, _ error) {
	a, err := l.archived(ctx)
	if a == nil || from > a.Trimmed || a.First > a.Trimmed {
		return Fetched{}, false, err
	}
	to = min(to, a.Trimmed, from+FetchEvents-1)
	found, err := a.ask(ctx, history.EventQuery{From: max(from, a.First), To: to, WithPayload: payloads, Limit: FetchEvents})
	if err != nil {
		return Fetched{}, false, err
	}
	if found.More {
		to = found.Events[len(found.Events)-1].Number
	}
	messages := make([]Message, to-from+1)
	for i := range messages {
		messages[i] = Message{Event: Event{Number: from + int64(i)}, Gone: true}
	}
	for _, e := range found.Events {
		messages[e.Number-from] = MessageOfRow(&e)
	}
	return Fetched{Messages: messages, Trimmed: a.First - 1}, true, nil
}

// only filters out the messages whose types are not wanted.
func (f Fetched) only(wanted Patterns) Fetched {
	for i, m := range f.Messages {
		if !m.Gone && !wanted.Matches(m.Type) {
			f.Messages[i] = Message{Event: m.Event, Filtered: true}
		}
	}
	return f
}

func (l Log) locateInArchive(ctx context.Context, id string) (Located, error) {
	a, err := l.archived(ctx)
	if a == nil {
		return Located{}, cmp.Or(err, kv.ErrNotFound)
	}
	found, err := a.ask(ctx, history.EventQuery{ID: id, From: a.First, WithPayload: true, NewestFirst: true, Limit: 1})
	if errors.Is(err, history.ErrNoAccess) {
		err = fmt.Errorf("%w in etcd, and %w", kv.ErrNotFound, err)
	}
	if len(found.Events) == 0 {
		return Located{}, cmp.Or(err, kv.ErrNotFound)
	}
	m := MessageOfRow(&found.Events[0])
	holder, isHeld, err := l.Get(ctx, m.Number)
	return Located{Message: m, Displaced: m.Number > a.Last || isHeld && holder.ID != id}, err
}

// Labelled returns the numbers of the first events from one number to another that have some labels, and the last number that it has looked at.
func (l Log) Labelled(ctx context.Context, from, to int64, labels label.Set) (numbers []int64, upTo int64, _ error) {
	a, err := l.archived(ctx)
	if err != nil {
		return nil, 0, err
	}
	if a != nil && from <= a.Archived.In(a.ID).Last {
		upTo = min(to, a.Archived.Last)
		found, err := a.ask(ctx, history.EventQuery{From: from, To: upTo, Labels: labels, Limit: FetchEvents})
		for _, e := range found.Events {
			numbers = append(numbers, e.Number)
		}
		if found.More {
			upTo = numbers[len(numbers)-1]
		}
		if err == nil || from <= a.Trimmed {
			return numbers, upTo, err
		}
	}
	events, upTo, err := l.read(ctx, from, to, 10*FetchEvents)
	for _, e := range events {
		if e.Labels.HasAll(labels) {
			numbers = append(numbers, e.Number)
		}
	}
	return numbers, upTo, err
}

// Latest returns the last events up to a number that are in etcd, at most so many.
func (l Log) Latest(ctx context.Context, last int64, count int) ([]Event, error) {
	events, _, err := l.readSegments(ctx, max(last-int64(count), 0)+1, last, count)
	return events, err
}

// DeliveriesSpan has the pages of all delivery logs, among other keys.
func DeliveriesSpan(root kv.Root) kv.Span { return kv.Prefix(root.Key(deliveriesDir)) }

// ParsePageKey reports whether a key in that span is such a page, and of which webhook.
func ParsePageKey(root kv.Root, key string) (webhook string, isPage bool) {
	segment, path, _ := strings.Cut(key[len(root)+len(deliveriesDir):], "/")
	webhook, isName := kv.Unescape(segment)
	return webhook, isName && strings.HasPrefix(path, "log/")
}

// TrimLog is the write that brings the delivery log back within its bounds, once a page and all before it are archived.
// It reports false if there is nothing to delete.
func (w Webhook) TrimLog(h *Hook, archivedPage kv.Entry) (_ kv.Write, deletes bool) {
	settings := h.WithDefaults()
	_, whole := settings.logBounds()
	oldest := w.decodeTail(archivedPage, &settings).end - whole
	const verb = "trim the delivery log of"
	// The log starts afresh once it has been turned off, which takes an edit.
	unedited := kv.Modified(w.key(specKey), h.Revision).OrRebuild(func(kv.Entry) kv.Write { return kv.Write{Verb: verb} })
	trim := kv.Write{Verb: verb, Name: w.Name, Guards: []kv.Guard{unedited}, Ops: []kv.Op{w.deletePagesBefore(oldest)}}
	return trim, oldest > 0 && archivedPage.Modified > h.Revision
}
