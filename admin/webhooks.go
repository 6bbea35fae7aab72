package admin

import (
	"cmp"
	"context"
	"iter"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/webhook"
)

// The bodies of writes to webhooks.
type (
	update struct {
		wire.WebhookSpec
		Incarnation int64 `json:"incarnation"`
		Generation  int64 `json:"generation"`
	}
	replay struct {
		named
		From int64 `json:"from"`
		To   int64 `json:"to"`
	}
	skip struct {
		named
		Number int64 `json:"number"`
	}
	seek struct {
		named
		To *wire.Position `json:"to"`
	}
	rotation struct {
		named
		wire.Rotation
	}
	resend struct {
		ID      string `json:"id"`
		Webhook string `json:"webhook"`
	}
)

func (h *Handler) webhookRoutes() map[string]route {
	on := func(do func(webhook.Ref, context.Context) error) route {
		return act(func(ctx context.Context, n named) error { return do(h.hooks.Webhook(n.Name), ctx) })
	}
	store := func(do func(context.Context, webhook.Spec) (string, error)) route {
		return write(func(ctx context.Context, w wire.WebhookSpec) (wire.Secret, error) {
			secret, err := do(ctx, w.Spec())
			return wire.SecretOf(w.Name, secret), err
		})
	}
	return map[string]route{
		"webhooks/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Webhook, error] {
			return func(yield func(wire.Webhook, error) bool) {
				for w, err := range wire.Map(h.hooks.Statuses(ctx, webhook.Filter{}), wire.WebhookOf) {
					if (err != nil || strings.Contains(w.Name, q.search)) && !yield(w, err) {
						return
					}
				}
			}
		}, "search"),
		"webhooks/get": read(func(ctx context.Context, q query) (wire.Webhook, error) {
			return wire.GetWebhook(ctx, h.hooks.Webhook(q.name))
		}, "name"),
		"webhooks/given-up": list(func(ctx context.Context, q query) iter.Seq2[webhook.GivenUp, error] {
			return h.hooks.Webhook(q.name).GivenUp(ctx)
		}, "name"),
		"webhooks/log": list(func(ctx context.Context, q query) iter.Seq2[wire.LogEntry, error] {
			filter := webhook.LogFilter{ID: q.id, Type: q.eventType, Outcome: q.outcome, Since: q.since, Until: q.until}
			return wire.Map(h.hooks.Webhook(q.name).Log(ctx, filter), wire.LogEntryOf)
		}, "name", "id", "type", "outcome", "since", "until"),
		"webhooks/create": store(h.hooks.Create),
		"webhooks/put":    store(h.hooks.Put),
		"webhooks/update": act(func(ctx context.Context, u update) error {
			return h.hooks.Update(ctx, webhook.Info{Spec: u.Spec(), Incarnation: u.Incarnation, Generation: u.Generation})
		}),
		"webhooks/pause":          on(webhook.Ref.Pause),
		"webhooks/resume":         on(webhook.Ref.Resume),
		"webhooks/delete":         on(webhook.Ref.Delete),
		"webhooks/cancel-replays": on(webhook.Ref.CancelReplays),
		"webhooks/skip":           act(func(ctx context.Context, s skip) error { return h.hooks.Webhook(s.Name).Skip(ctx, s.Number) }),
		"webhooks/replay": act(func(ctx context.Context, r replay) error {
			return h.hooks.Webhook(r.Name).Replay(ctx, r.From, cmp.Or(r.To, r.From))
		}),
		"webhooks/seek": act(func(ctx context.Context, s seek) error {
			if s.To == nil {
				return check.Refuse("to is missing")
			}
			return h.hooks.Webhook(s.Name).Seek(ctx, webhook.Position(*s.To))
		}),
		"webhooks/retry-given-up": write(func(ctx context.Context, n named) (wire.Count, error) {
			events, err := h.hooks.Webhook(n.Name).RetryGivenUp(ctx)
			return wire.Count{Count: events}, err
		}),
		"webhooks/rotate": write(func(ctx context.Context, r rotation) (wire.Secret, error) {
			secret, err := r.Do(ctx, h.hooks.Webhook(r.Name))
			return wire.SecretOf(r.Name, secret), err
		}),
		"webhooks/test": write(func(ctx context.Context, n named) (wire.Attempt, error) {
			attempt, err := h.hooks.Webhook(n.Name).Test(ctx)
			return wire.AttemptOf(attempt), err
		}),
	}
}

func (h *Handler) topicRoutes() map[string]route {
	return map[string]route{
		"topics/list": list(func(ctx context.Context, _ query) iter.Seq2[wire.Topic, error] { return wire.Topics(ctx, h.hooks) }),
		"topics/put": act(func(ctx context.Context, t wire.TopicSpec) error {
			return h.hooks.Topic(t.Name).Configure(ctx, t.Config())
		}),
		"topics/delete": act(func(ctx context.Context, n named) error { return h.hooks.Topic(n.Name).Delete(ctx) }),
		"events/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Event, error] {
			after, err := strconv.ParseInt(cmp.Or(q.after, "0"), 10, 64)
			if err != nil {
				return func(yield func(wire.Event, error) bool) {
					yield(wire.Event{}, check.Refuse("after must be an event's number"))
				}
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
			return wire.Fates(ctx, h.hooks, event, q.webhook)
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
