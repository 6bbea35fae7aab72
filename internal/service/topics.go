package service

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func (s *Service) addTopics() {
	list(s, api.TopicsList, func(ctx context.Context, q api.Searching) iter.Seq2[api.Topic, error] {
		text := search.For(q.Search)
		return seq.Where(views(s.Hooks.TopicInfos(ctx), topicOf), func(t api.Topic) bool { return text.Matches(t.Name) })
	})
	handle(s, api.TopicsGet, func(ctx context.Context, n api.Named) (api.Topic, error) {
		info, err := s.Hooks.Topic(n.Name).Get(ctx)
		return topicOf(info, nil), err
	})
	act(s, api.TopicsPut, func(ctx context.Context, t api.TopicSpec) error {
		if t.Tenant != "" {
			if err := s.checkNewTenant(ctx, t); err != nil {
				return err
			}
		}
		return s.Hooks.Topic(t.Name).Configure(ctx, t.Config())
	})
	act(s, api.TopicsUpdate, s.updateTopic)
	act(s, api.TopicsDelete, s.deleteTopic)
}

// topicOf converts a topic, and the error of one that is corrupt.
func topicOf(info webhook.TopicInfo, corrupt error) api.Topic {
	t := bind.Out[api.Topic](info)
	t.TopicSpec = bind.Out[api.TopicSpec](info.Config)
	t.Name = info.Name
	t.Corrupt = problem(corrupt)
	return t
}

func (s *Service) updateTopic(ctx context.Context, u api.TopicUpdate) error {
	if err := s.checkNewTenant(ctx, u.TopicSpec); err != nil {
		return err
	}
	return s.Hooks.Topic(u.Name).Reconfigure(ctx, u.Was.Config(), u.Config())
}

// checkNewTenant keeps one tenant's events and webhooks from passing to another.
func (s *Service) checkNewTenant(ctx context.Context, t api.TopicSpec) error {
	info, err := s.Hooks.Topic(t.Name).Get(ctx)
	old := info.Config.Tenant
	switch {
	case unlessAbsent(err) != nil:
		return err
	case old == t.Tenant:
		return nil
	case !visitOf(ctx).IsWhole():
		return forbid("only a key without a scope can say whom a topic belongs to")
	case old == "":
		return nil
	}
	webhooks, err := seq.Collect(s.Hooks.Webhooks(ctx, webhook.Filter{Topic: t.Name}), 1)
	if err == nil && (len(webhooks) > 0 || info.Last >= info.First || info.Pending > 0) {
		return &api.Error{Code: api.InUse, Message: fmt.Sprintf("topic %q has webhooks or events of tenant %q, which another must not get: delete the topic first", t.Name, old)}
	}
	return err
}

func (s *Service) deleteTopic(ctx context.Context, d api.TopicDeletion) error {
	topic := s.Hooks.Topic(d.Name).AsSeen(d.IfIncarnation)
	inUse := topic.Delete(ctx)
	if !errors.Is(inUse, webhook.ErrInUse) {
		return inUse
	}
	webhooks, err := seq.Collect(views(s.Hooks.Statuses(ctx, webhook.Filter{Topic: d.Name}), webhookOf), 0)
	var owed int64
	for _, w := range webhooks {
		owed += w.Status.Lag
	}
	switch {
	case err != nil:
		return err
	case !d.Force && owed == 0:
		return inUse
	case !d.Force:
		return hasWork(fmt.Sprintf("topic %q is in use, and owes %d events to %d webhooks, which a delete would lose with those webhooks", d.Name, owed, len(webhooks)))
	}
	for _, w := range webhooks {
		if err := s.Hooks.Webhook(w.Name).AsSeen(w.Incarnation).Delete(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return topic.Delete(ctx)
}
