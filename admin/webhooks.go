package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/hooks/schema"

	"github.com/tenure/tenure/internal/base/check"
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
		From int64  `json:"from"`
		To   *int64 `json:"to"`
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
)

func (h *Handler) webhookRoutes() map[string]route {
	on := func(do func(webhook.Ref, context.Context) error) route {
		return act(func(ctx context.Context, n named) error { return do(h.webhook(n), ctx) })
	}
	store := func(do func(context.Context, webhook.Spec) (string, error)) route {
		return write(func(ctx context.Context, w wire.WebhookSpec) (wire.Secret, error) {
			secret, err := do(ctx, w.Spec())
			return wire.SecretOf(w.Name, secret), err
		})
	}
	return map[string]route{
		"webhooks/list": list(h.listWebhooks, "search", "topic", "state", "after"),
		"webhooks/get": read(func(ctx context.Context, q query) (wire.Webhook, error) {
			return wire.GetWebhook(ctx, h.hooks.Webhook(q.name))
		}, "name"),
		"webhooks/given-up": list(func(ctx context.Context, q query) iter.Seq2[webhook.GivenUp, error] {
			return h.hooks.Webhook(q.name).GivenUp(ctx)
		}, "name"),
		"webhooks/log":    list(h.readLog, "name", "id", "type", "outcome", "since", "until"),
		"webhooks/create": store(h.hooks.Create),
		"webhooks/put":    store(h.hooks.Put),
		"webhooks/update": act(func(ctx context.Context, u update) error {
			return h.hooks.Update(ctx, webhook.Info{Spec: u.Spec(), Incarnation: u.Incarnation, Generation: u.Generation})
		}),
		"webhooks/pause":          on(webhook.Ref.Pause),
		"webhooks/resume":         on(webhook.Ref.Resume),
		"webhooks/delete":         on(webhook.Ref.Delete),
		"webhooks/cancel-replays": on(webhook.Ref.CancelReplays),
		"webhooks/skip":           act(func(ctx context.Context, s skip) error { return h.webhook(s.named).Skip(ctx, s.Number) }),
		"webhooks/replay": act(func(ctx context.Context, r replay) error {
			return h.webhook(r.named).Replay(ctx, r.From, *cmp.Or(r.To, &r.From))
		}),
		"webhooks/seek": act(func(ctx context.Context, s seek) error {
			if s.To == nil {
				return check.Refuse("to is missing")
			}
			return h.webhook(s.named).Seek(ctx, webhook.Position(*s.To))
		}),
		"webhooks/retry-given-up": write(func(ctx context.Context, n named) (wire.Count, error) {
			events, err := h.webhook(n).RetryGivenUp(ctx)
			return wire.Count{Count: events}, err
		}),
		"webhooks/rotate": write(func(ctx context.Context, r rotation) (wire.Secret, error) {
			secret, err := r.Do(ctx, h.webhook(r.named))
			return wire.SecretOf(r.Name, secret), err
		}),
		"webhooks/test": write(func(ctx context.Context, n named) (wire.Attempt, error) {
			attempt, err := h.webhook(n).Test(ctx)
			return wire.AttemptOf(attempt), err
		}),
	}
}

func (h *Handler) readLog(ctx context.Context, q query) iter.Seq2[wire.LogEntry, error] {
	since, badSince := wire.ParsePast("since", q.Get("since"), time.Now())
	until, badUntil := wire.ParsePast("until", q.Get("until"), time.Now())
	if err := errors.Join(badSince, badUntil); err != nil {
		return each[wire.LogEntry](nil, err)
	}
	filter := webhook.LogFilter{ID: q.id, Type: q.Get("type"), Outcome: webhook.CallOutcome(q.Get("outcome")), Since: since, Until: until}
	return wire.Map(h.hooks.Webhook(q.name).Log(ctx, filter), wire.LogEntryOf)
}

func wireWebhooks(statuses iter.Seq2[webhook.Status, error]) iter.Seq2[wire.Webhook, error] {
	return wire.Map(statuses, wire.WebhookOf)
}

// unhealthy stands in a query for every state but active and paused.
const unhealthy wire.WebhookState = "unhealthy"

// listWebhooks reads only the webhooks that its last sample found in a wanted state, if it has a sample.
func (h *Handler) listWebhooks(ctx context.Context, q query) iter.Seq2[wire.Webhook, error] {
	states, err := choose(q, "state", unhealthy, wire.WebhookActive, wire.WebhookPaused,
		wire.WebhookFailing, wire.WebhookStalled, wire.WebhookBlocked, wire.WebhookLeaderless, wire.WebhookDisabled, wire.WebhookCorrupt)
	if err != nil {
		return each[wire.Webhook](nil, err)
	}
	wanted := func(state wire.WebhookState) bool {
		return states.has(state) || !state.IsHealthy() && states.has(unhealthy)
	}
	statuses := h.hooks.Statuses(ctx, webhook.Filter{Topic: q.topic, Search: q.search, After: q.after})
	if sampled := h.history.webhookStates(); len(states) > 0 && len(sampled) > 0 {
		text := search.For(q.search)
		var names []string
		for _, w := range sampled {
			if wanted(w.state) && text.Matches(w.name) && (q.after == "" || schema.ListsBefore(q.after, w.name)) {
				names = append(names, w.name)
			}
		}
		statuses = h.hooks.StatusesOf(ctx, names...)
	}
	return where(wireWebhooks(statuses), func(w wire.Webhook) bool { return wanted(w.Status.State) && (q.topic == "" || q.topic == w.Topic) })
}
