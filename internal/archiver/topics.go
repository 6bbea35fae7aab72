package archiver

import (
	"context"
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history/tables"
	hooks "github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// readTopics reads any number of them.
func (t *term) readTopics(ctx context.Context, names []string) (all []hooks.TopicState, _ error) {
	for some := range slices.Chunk(names, hooks.TopicsPerRead) {
		states, err := kv.RetryTransient(ctx, t.DB.Process().Log, func() ([]hooks.TopicState, error) {
			return hooks.ReadTopics(ctx, t.DB.Reader(), t.DB.Root(), some...)
		})
		if err != nil {
			return nil, err
		}
		all = append(all, states...)
	}
	return all, nil
}

// An eventCopying is one transaction of events that is being made, with what to tell their topics after it.
type eventCopying struct {
	*term
	events []tables.Event
	bytes  int
	told   map[string]kv.Write
}

// copyTopics copies the events that the named topics have now.
func (t *term) copyTopics(ctx context.Context, names []string) error {
	topics, err := t.readTopics(ctx, names)
	if err != nil {
		return err
	}
	c := eventCopying{term: t, told: map[string]kv.Write{}}
	for _, topic := range topics {
		if topic.Err != nil || topic.Incarnation == 0 {
			continue
		}
		t.pruner.noteGone(topic)
		if err := c.add(ctx, topic); err != nil {
			return err
		}
	}
	return c.flush(ctx)
}

func (c *eventCopying) add(ctx context.Context, topic hooks.TopicState) error {
	archived := topic.Archived.In(c.id)
	if c.recopies {
		archived.Last = 0
	}
	archived.Last = max(archived.Last, topic.Trimmed)
	log := topic.Log(c.DB.Reader(), c.DB.Process().Log)
	for archived.Last < topic.Last {
		fetched, err := kv.RetryTransient(ctx, c.DB.Process().Log, func() (hooks.Fetched, error) {
			return log.Fetch(ctx, archived.Last+1, topic.Last, nil, hooks.Segment{})
		})
		if err != nil {
			return err
		}
		for _, m := range fetched.Messages {
			if !m.Gone {
				c.events = append(c.events, tables.Event{Event: topic.Row(&m, stamp.Now()), ID: m.ID, Labels: m.Labels})
				c.bytes += len(m.Payload)
			}
		}
		archived.Last += int64(len(fetched.Messages))
		c.told[topic.Name] = topic.PutArchived(archived)
		if len(c.events) < rowsPerWrite && c.bytes < bytesPerWrite {
			continue
		}
		if err := c.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *eventCopying) flush(ctx context.Context) error {
	if len(c.told) == 0 {
		return nil
	}
	if err := c.writer.Write(ctx, &tables.Changes{Position: c.writer.Position, Events: c.events}); err != nil {
		return err
	}
	writes := slices.Collect(maps.Values(c.told))
	c.events = nil
	c.bytes = 0
	clear(c.told)
	return c.commit(ctx, writes)
}
