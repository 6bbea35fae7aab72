package service

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func (s *Service) addEvents() {
	handle(s, api.EventsPublish, func(ctx context.Context, e api.NewEvent) (api.Receipt, error) {
		event, err := eventIn(ctx, e)
		if err != nil {
			return api.Receipt{}, err
		}
		receipt, err := s.Hooks.Publish(ctx, event)
		return api.Receipt{ID: receipt.ID, Outcome: receipt.Outcome.String()}, err
	})
	handle(s, api.EventsPublishMany, s.publishMany)
	list(s, api.EventsList, func(ctx context.Context, q api.EventQuery) iter.Seq2[api.Event, error] {
		return views(s.Hooks.Topic(q.Topic).Select(ctx, bind.In[webhook.EventFilter](q)), eventOf)
	})
	handle(s, api.EventsGet, s.findEvent)
	list(s, api.EventsFates, s.fates)
	act(s, api.EventsDelete, func(ctx context.Context, n api.EventName) error {
		e, err := s.findEvent(payload.WithoutBlobs(ctx), n)
		if err != nil {
			return err
		}
		return s.Hooks.Topic(e.Topic).DeleteEvent(ctx, e.ID)
	})
	act(s, api.EventsResend, func(ctx context.Context, r api.Resend) error {
		return s.Hooks.Webhook(r.Webhook).AsSeen(r.IfIncarnation).Resend(ctx, r.ID)
	})
}

// eventIn converts an event that is within the caller's scope.
func eventIn(ctx context.Context, e api.NewEvent) (webhook.Event, error) {
	if err := visitOf(ctx).checkTopic(ctx, e.Topic); err != nil {
		return webhook.Event{}, err
	}
	return e.Event()
}

func (s *Service) publishMany(ctx context.Context, many api.ManyEvents) (_ []api.Receipt, err error) {
	events := make([]webhook.Event, len(many.Events))
	for i, e := range many.Events {
		events[i], err = eventIn(ctx, e)
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
	}
	published, err := s.Hooks.PublishMany(ctx, events)
	receipts := make([]api.Receipt, len(published))
	for i, r := range published {
		receipts[i] = api.Receipt{ID: r.ID, Outcome: r.Outcome.String()}
	}
	return receipts, partWay(err, receipts)
}

func eventOf(info webhook.EventInfo, _ error) api.Event {
	e := bind.Out[api.Event](info)
	e.Omitted = problem(info.Omitted)
	if isShowable(info.Payload) && utf8.Valid(info.Payload) {
		e.Data = info.Payload
	} else {
		e.Bytes = info.Payload
	}
	return e
}

// findEvent reads an event by its id. Without a topic, the id must be in only one.
func (s *Service) findEvent(ctx context.Context, n api.EventName) (api.Event, error) {
	if n.Topic != "" {
		info, err := s.Hooks.Topic(n.Topic).Event(ctx, n.ID)
		return eventOf(info, nil), err
	}
	events, err := s.Hooks.FindEvents(ctx, n.ID)
	events = slices.DeleteFunc(events, func(e webhook.EventInfo) bool {
		isOurs, unread := reaches(visitOf(ctx).checkTopic(ctx, e.Topic))
		err = cmp.Or(err, unread)
		return !isOurs
	})
	switch {
	case err != nil:
		return api.Event{}, err
	case len(events) == 0:
		return api.Event{}, fmt.Errorf("event %.300q: %w: it was never published, or its topic no longer retains it", n.ID, store.ErrNotFound)
	case len(events) > 1:
		return api.Event{}, check.Invalid(fmt.Errorf("%d topics have an event %q, such as %q and %q: name the topic", len(events), n.ID, events[0].Topic, events[1].Topic))
	}
	return eventOf(events[0], nil), nil
}

func fateOf(f webhook.Fate, _ error) api.Fate {
	fate := bind.Out[api.Fate](f)
	for i, entry := range f.Attempts {
		fate.Attempts[i] = logEntryOf(entry, nil)
	}
	return fate
}

// fates yields an event's fate at the named webhook, or at each of its topic's.
func (s *Service) fates(ctx context.Context, q api.FateQuery) iter.Seq2[api.Fate, error] {
	e, err := s.findEvent(ctx, q.EventName)
	if err != nil {
		return seq.Of[api.Fate](nil, err)
	}
	if q.Webhook == "" {
		return views(s.Hooks.Topic(e.Topic).Fates(ctx, e.ID), fateOf)
	}
	w := s.Hooks.Webhook(q.Webhook)
	info, err := w.Get(ctx)
	if err == nil && info.Topic != e.Topic {
		err = check.Invalid(fmt.Errorf("webhook %q is sent topic %q, and the event is of %q", q.Webhook, info.Topic, e.Topic))
	}
	var fate webhook.Fate
	if err == nil {
		fate, err = w.Fate(ctx, e.ID)
	}
	return seq.Of([]api.Fate{fateOf(fate, nil)}, err)
}
