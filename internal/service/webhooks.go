package service

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func (s *Service) addWebhooks() {
	list(s, api.WebhooksList, s.listWebhooks)
	handle(s, api.WebhooksGet, func(ctx context.Context, n api.Named) (api.Webhook, error) {
		status, err := s.Hooks.Webhook(n.Name).Status(ctx)
		if errors.Is(err, store.ErrCorrupt) {
			return webhookOf(status, err), nil
		}
		w := webhookOf(status, nil)
		if err == nil {
			secret, _ := s.Hooks.Webhook(n.Name).Secret(ctx) // the rest can be shown without the key
			w.OverlapEnds = secret.OverlapEnds
			w.LastAct, err = s.lastAct(ctx, "webhooks", "", n.Name, w.Incarnation)
		}
		return w, err
	})
	list(s, api.WebhooksLog, func(ctx context.Context, q api.LogQuery) iter.Seq2[api.LogEntry, error] {
		return views(s.Hooks.Webhook(q.Name).Log(ctx, bind.In[webhook.LogFilter](q)), logEntryOf)
	})
	list(s, api.WebhooksGivenUp, func(ctx context.Context, q api.GivenUpQuery) iter.Seq2[api.GivenUp, error] {
		return views(s.Hooks.Webhook(q.Name).GivenUp(ctx), func(g webhook.GivenUp, _ error) api.GivenUp { return api.GivenUp(g) })
	})
	handle(s, api.WebhooksCreate, func(ctx context.Context, w api.WebhookSpec) (api.Secret, error) {
		return s.withinCap(ctx, w, s.Hooks.Create)
	})
	handle(s, api.WebhooksPut, s.putWebhook)
	act(s, api.WebhooksUpdate, s.updateWebhook)
	actOn(s, api.WebhooksPause, s.webhook, webhook.Ref.Pause)
	actOn(s, api.WebhooksResume, s.webhook, webhook.Ref.Resume)
	actOn(s, api.WebhooksCancelReplays, s.webhook, webhook.Ref.CancelReplays)
	actOn(s, api.WebhooksDelete, s.webhook, webhook.Ref.Delete)
	act(s, api.WebhooksSkip, func(ctx context.Context, r api.Skip) error { return s.webhook(r.WebhookRef).Skip(ctx, r.Number) })
	act(s, api.WebhooksSeek, func(ctx context.Context, r api.Seek) error {
		if r.To == nil {
			return check.Refuse("To is missing")
		}
		return s.webhook(r.WebhookRef).Seek(ctx, webhook.Position(*r.To))
	})
	handle(s, api.WebhooksReplay, func(ctx context.Context, r api.Replay) (api.Count, error) {
		last := *cmp.Or(r.To, &r.From)
		count, err := s.webhook(r.WebhookRef).Count(ctx, r.From, last)
		if err != nil {
			return api.Count{}, err
		}
		return api.Count{Count: count}, s.webhook(r.WebhookRef).Replay(ctx, r.From, last)
	})
	handle(s, api.WebhooksRetryGivenUp, func(ctx context.Context, r api.WebhookRef) (api.Count, error) {
		events, err := s.webhook(r).RetryGivenUp(ctx)
		return api.Count{Count: events}, err
	})
	handle(s, api.WebhooksRotate, s.rotate)
	handle(s, api.WebhooksTest, func(ctx context.Context, r api.WebhookRef) (api.Attempt, error) {
		attempt, err := s.webhook(r).Test(ctx)
		return attemptOf(attempt), err
	})
	handle(s, api.WebhooksReseal, func(ctx context.Context, _ api.Nothing) (api.Count, error) {
		resealed, err := s.Hooks.Reseal(ctx)
		return api.Count{Count: int64(resealed)}, err
	})
}

func (s *Service) webhook(r api.WebhookRef) webhook.Ref {
	return s.Hooks.Webhook(r.Name).AsSeen(r.IfIncarnation)
}

func (s *Service) putWebhook(ctx context.Context, w api.WebhookSpec) (api.Secret, error) {
	return s.withinCap(ctx, w, s.Hooks.Put)
}

// updateWebhook takes the removal of the token URL for that of all of OAuth.
func (s *Service) updateWebhook(ctx context.Context, u api.WebhookUpdate) error {
	if stored, err := s.Hooks.Webhook(u.Name).Get(ctx); err == nil && stored.OAuth.TokenURL != "" && u.TokenURL == "" {
		u.OAuth = api.OAuth{}
	}
	return s.Hooks.Update(ctx, webhook.Info{Spec: u.Spec(), Incarnation: u.Incarnation, Generation: u.Generation})
}

// defaultOverlap is how long both secrets sign after a rotation that names no time.
const defaultOverlap = api.Duration(24 * time.Hour)

func (s *Service) rotate(ctx context.Context, r api.Rotation) (_ api.Secret, err error) {
	if r.Signing != "" && r.Secret != "" {
		return api.Secret{}, check.Refuse("a rotation takes a secret, or the signing for which to generate one, and not both")
	}
	if r.Signing != "" {
		r.Secret, err = webhook.NewSecret(webhook.Signing(r.Signing))
		if err != nil {
			return api.Secret{}, err
		}
	}
	forReceiver, err := s.webhook(r.WebhookRef).Rotate(ctx, r.Secret, time.Duration(*cmp.Or(r.Overlap, new(defaultOverlap))))
	return secretOf(r.Name, forReceiver), err
}

// listWebhooks reads only the webhooks that its last sample found in a wanted state, if it has a sample.
func (s *Service) listWebhooks(ctx context.Context, q api.WebhookQuery) iter.Seq2[api.Webhook, error] {
	isWanted := func(state api.WebhookState) bool {
		return isAmong(state, q.States) || !state.IsHealthy() && slices.Contains(q.States, "unhealthy")
	}
	statuses := s.Hooks.Statuses(ctx, bind.In[webhook.Filter](q))
	if sampled := s.recent.webhookStates(); len(q.States) > 0 && len(sampled) > 0 {
		text := search.For(q.Search)
		var names []string
		for _, w := range sampled {
			if isWanted(w.state) && text.Matches(w.name) && (q.After == "" || schema.ListsBefore(q.After, w.name)) {
				names = append(names, w.name)
			}
		}
		statuses = s.Hooks.StatusesOf(ctx, names...)
	}
	return seq.Where(views(statuses, webhookOf), func(w api.Webhook) bool { return isWanted(w.Status.State) && (q.Topic == "" || q.Topic == w.Topic) })
}
