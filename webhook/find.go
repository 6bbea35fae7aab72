package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Event reads the event with an id. If it has no number yet, its Number and Time are zero. It
// fails with [store.ErrNotFound] if the topic does not retain such an event.
func (t TopicRef) Event(ctx context.Context, id string) (EventInfo, error) {
	found, err := t.findEvent(ctx, id)
	if err != nil {
		return EventInfo{}, err
	}
	return t.newEventInfo(ctx, found.Message), nil
}

func (t TopicRef) findEvent(ctx context.Context, id string) (found schema.Located, err error) {
	err = errors.Join(t.check(), check.Name("the event's id", id))
	if err == nil {
		found, err = t.log().Locate(ctx, id)
	}
	if found.IsDeleted() {
		err = fmt.Errorf("%w: it has been deleted", kv.ErrNotFound)
	}
	return found, t.wrap(fmt.Sprintf("get event %.300q of", id), err)
}

// DeleteEvent deletes an event's payload, from etcd and the archive. It is no longer found or listed, and webhooks pass over it
// as over a type that they do not take. A call that is under way goes on. Delivery logs keep their lines, with the event's id and type.
// It fails with [store.ErrNotFound] as [TopicRef.Event] does.
func (t TopicRef) DeleteEvent(ctx context.Context, id string) error {
	found, err := t.findEvent(ctx, id)
	if err != nil {
		return err
	}
	row := history.Deletion{Sort: history.Events, Place: t.name, ID: id, Incarnation: found.Revision}
	return t.wrap("delete an event of", history.CommitDelete(ctx, t.r.db, t.stored().DeleteEvent(&found.Message), row))
}

// FindEvents returns the retained events that have this id, at most one from each topic.
func (r *Registry) FindEvents(ctx context.Context, id string) (events []EventInfo, _ error) {
	if err := check.Name("the event's id", id); err != nil {
		return nil, err
	}
	topics, err := r.Topics(ctx)
	if err != nil {
		return nil, err
	}
	stored := make([]schema.Topic, len(topics))
	for i, t := range topics {
		stored[i] = t.stored()
	}
	has, err := schema.HasID(ctx, r.db.Reader(), stored, id)
	if err != nil {
		return nil, wrap("find", "event", id, err)
	}
	asking := ctx
	if slices.Contains(has, true) {
		asking = history.WithPatience(ctx, fatePatience)
	}
	archived, err := r.askForEvents(asking, history.EventQuery{ID: id, Limit: len(topics) + maxFound})
	if err != nil && !slices.Contains(has, true) && !errors.Is(err, history.ErrNoAccess) {
		return nil, wrap("find", "event", id, err)
	}
	for i, t := range topics {
		if !has[i] && !slices.ContainsFunc(archived, func(e history.Event) bool { return e.Topic == t.name }) {
			continue
		}
		event, err := t.Event(ctx, id)
		if errors.Is(err, kv.ErrNotFound) {
			continue // only its id is kept
		}
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// askForEvents returns the archive's latest that match, in any topic.
func (r *Registry) askForEvents(ctx context.Context, q history.EventQuery) ([]history.Event, error) {
	archive, err := history.Find(ctx, r.db)
	if archive == nil {
		return nil, err
	}
	q.NewestFirst = true
	found, err := archive.Ask(ctx, history.Question{Events: &q})
	return found.Events, err
}

const (
	// maxFound is how many events [Registry.FindLabelled] takes from the archive.
	maxFound = 100
	// maxUnarchived is how many it looks through in each topic, of those that the archive does not have.
	maxUnarchived = 1000
)

// FindLabelled returns some of the latest events, of any topic, that have a label: one with the text as its value, or one that
// is the text, as in "order=1234". They have no payloads. For all that match in one topic, use [TopicRef.Select].
func (r *Registry) FindLabelled(ctx context.Context, text string) (events []EventInfo, _ error) {
	gates, err := schema.Gates(r.db.Root()).All(ctx, r.db.Reader())
	if err != nil {
		return nil, err
	}
	archive, err := history.ReadState(ctx, r.db)
	if err != nil {
		return nil, err
	}
	topics := map[string]schema.TopicState{}
	for some := range slices.Chunk(gates, schema.TopicsPerRead) {
		names := make([]string, len(some))
		for i, g := range some {
			names[i] = g.Name
		}
		states, err := schema.ReadTopics(ctx, r.db.Reader(), r.db.Root(), names...)
		if err != nil {
			return nil, err
		}
		for _, s := range states {
			s.Archived = s.Archived.In(archive.ID)
			topics[s.Name] = s
			found, err := r.Topic(s.Name).findUnarchived(ctx, s, text)
			if err != nil {
				return nil, err
			}
			events = append(events, found...)
		}
	}
	query := history.EventQuery{Labelled: text, Limit: maxFound}
	if strings.Contains(text, "=") {
		query = history.EventQuery{Labels: label.Set{text}, Limit: maxFound}
	}
	archived, err := r.askForEvents(ctx, query)
	for _, e := range archived {
		if s := topics[e.Topic]; s.Incarnation != 0 && e.Revision >= s.Incarnation && s.First <= e.Number && e.Number <= s.Archived.Last {
			events = append(events, r.Topic(e.Topic).newEventInfo(ctx, schema.MessageOfRow(&e)))
		}
	}
	return events, err
}

func (t TopicRef) findUnarchived(ctx context.Context, s schema.TopicState, text string) (found []EventInfo, _ error) {
	count := min(s.Last-max(s.Archived.Last, s.Trimmed), maxUnarchived)
	if count <= 0 {
		return nil, nil
	}
	latest, err := t.log().Latest(ctx, s.Last, int(count))
	for _, e := range slices.Backward(latest) {
		if e.Labels.Found(text) == "" || len(found) == maxFound {
			continue
		}
		fetched, err := t.log().Fetch(ctx, e.Number, e.Number, nil, schema.Segment{})
		if err != nil {
			return nil, err
		}
		if !fetched.Messages[0].IsDeleted() {
			found = append(found, t.newEventInfo(ctx, schema.Message{Event: e}))
		}
	}
	return found, err
}
