package admin

import (
	"cmp"
	"context"
	"iter"
	"strconv"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/wire"
)

// The bodies of writes to topics and events.
type (
	topicUpdate struct {
		wire.TopicSpec
		Was wire.TopicSpec `json:"was"`
	}
	resend struct {
		ID      string `json:"id"`
		Webhook string `json:"webhook"`
	}
)

func (h *Handler) topicRoutes() map[string]route {
	return map[string]route{
		"topics/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Topic, error] {
			text := search.For(q.search)
			return where(wire.Topics(ctx, h.hooks), func(t wire.Topic) bool { return text.Matches(t.Name) })
		}, "search"),
		"topics/get": read(func(ctx context.Context, q query) (wire.Topic, error) {
			info, err := h.hooks.Topic(q.name).Get(ctx)
			return wire.TopicOf(info, nil), err
		}, "name"),
		"topics/update": act(func(ctx context.Context, u topicUpdate) error {
			return h.hooks.Topic(u.Name).Reconfigure(ctx, u.Was.Config(), u.Config())
		}),
		"topics/put": act(func(ctx context.Context, t wire.TopicSpec) error {
			return h.hooks.Topic(t.Name).Configure(ctx, t.Config())
		}),
		"topics/delete": act(func(ctx context.Context, d deletion) error {
			topic := h.hooks.Topic(d.Name).AsSeen(d.IfIncarnation)
			if d.Force {
				return wire.ForceDeleteTopic(ctx, h.hooks, topic)
			}
			if err := wire.CheckTopicIsIdle(ctx, h.hooks, d.Name); err != nil {
				return err
			}
			return topic.Delete(ctx)
		}),
		"events/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Event, error] {
			after, err := strconv.ParseInt(cmp.Or(q.after, "0"), 10, 64)
			if err != nil {
				return each[wire.Event](nil, check.Refuse("after must be an event's number"))
			}
			return wire.Map(h.hooks.Topic(q.topic).Events(ctx, after), wire.EventOf)
		}, "topic", "after"),
		"events/get": read(func(ctx context.Context, q query) (wire.Event, error) {
			return wire.FindEvent(ctx, h.hooks, q.topic, q.id)
		}, "id", "topic"),
		"events/fates": list(func(ctx context.Context, q query) iter.Seq2[wire.Fate, error] {
			event, err := wire.FindEvent(ctx, h.hooks, q.topic, q.id)
			if err != nil {
				return each[wire.Fate](nil, err)
			}
			return wire.Fates(ctx, h.hooks, event, q.Get("webhook"))
		}, "id", "topic", "webhook"),
		"events/resend": act(func(ctx context.Context, r resend) error { return h.hooks.Webhook(r.Webhook).Resend(ctx, r.ID) }),
		"events/publish": write(func(ctx context.Context, e wire.NewEvent) (wire.Receipt, error) {
			event, err := e.Event()
			if err != nil {
				return wire.Receipt{}, err
			}
			receipt, err := h.hooks.Publish(ctx, event)
			return wire.Receipt{ID: receipt.ID, Outcome: receipt.Outcome.String()}, err
		}),
	}
}
