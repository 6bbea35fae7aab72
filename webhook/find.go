package webhook

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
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
	return t.newEventInfo(found.Message), nil
}

func (t TopicRef) findEvent(ctx context.Context, id string) (found schema.Located, err error) {
	err = errors.Join(t.check(), check.Name("the event's id", id))
	if err == nil {
		found, err = t.log().Locate(ctx, id)
	}
	return found, t.wrap(fmt.Sprintf("get event %.300q of", id), err)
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
	for i, t := range topics {
		if !has[i] {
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
