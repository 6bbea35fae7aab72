package sender

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/hooks/deliver"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A source is one incarnation of a topic's log, seen through one filter.
type source struct {
	log          schema.Log
	topic        string
	incarnation  int64 // the create revision of its head
	eventDeleted int64 // the revision at which one last was
	types        schema.Patterns
	latest       schema.Segment
	payloads     *payload.Keeper
	logger       *zap.Logger
}

func (s *source) sameAs(other *source) bool {
	return s.topic == other.topic && s.incarnation == other.incarnation && s.eventDeleted == other.eventDeleted && slices.Equal(s.types, other.types)
}

// fetch is [schema.Log.Fetch], with the payloads opened. It ends before an event that cannot be read now, unless that is the first.
func (s *source) fetch(ctx context.Context, want deliver.Range) (schema.Fetched, error) {
	fetched, err := s.log.Fetch(ctx, want.From, want.To, s.types, s.latest)
	size := 0
	for i := range fetched.Messages {
		m := &fetched.Messages[i]
		size += m.Whole
		if i > 0 && size > payload.MaxSize { // a page of the archive goes by what is stored
			fetched.Messages = fetched.Messages[:i]
			break
		}
		if err := s.open(ctx, m); err != nil && i == 0 {
			return schema.Fetched{}, err
		} else if err != nil {
			fetched.Messages = fetched.Messages[:i]
			break
		}
	}
	return fetched, err
}

func (s *source) open(ctx context.Context, m *schema.Message) error {
	switch {
	case m.Gone || !payload.IsToken(m.Payload):
		return nil
	case m.IsDeleted():
		*m = schema.Message{Event: m.Event, Filtered: true}
		return nil
	}
	err := m.Open(ctx, s.payloads)
	if errors.Is(err, kv.ErrCorrupt) {
		s.logger.Error("an event cannot be read, so its webhooks give it up", zap.String("topic", s.topic), zap.Int64("event", m.Number), zap.Error(err))
		m.Gone = true
		m.Damage = err.Error()
		return nil
	}
	return err
}
