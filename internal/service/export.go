package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/service/manifest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// An exporter collects a document, and what had to be left out of it.
type exporter struct {
	manifest.Document
	wholeURLs bool
	warnings  []string
}

// usable reports whether something that was read can be written. It returns any error but corruption.
func (e *exporter) usable(what, name string, err error) (bool, error) {
	if errors.Is(err, store.ErrCorrupt) {
		e.warnings = append(e.warnings, fmt.Sprintf("%s %q is left out: %v", what, name, err))
		return false, nil
	}
	return err == nil, err
}

func (s *Service) export(ctx context.Context, e *exporter) (api.Exported, error) {
	queues, err := s.Jobs.Queues(ctx)
	for _, queue := range queues {
		err = cmp.Or(err, e.queue(ctx, queue))
	}
	if err := cmp.Or(err, e.webhooks(ctx, s.Hooks)); err != nil {
		return api.Exported{}, err
	}
	portal, err := s.PortalSettings(ctx)
	if _, err := e.usable("key", "portal", err); err != nil {
		return api.Exported{}, err
	}
	e.Set("portal", field.Of(&portal))
	text, err := e.Text()
	if _, refusal := manifest.Parse("the export", text); refusal != nil {
		e.warnings = append(e.warnings, `"apply" will refuse it: `+refusal.Error())
	}
	return api.Exported{Text: text, Warnings: api.Warnings{Warnings: e.warnings}}, err
}

func (e *exporter) queue(ctx context.Context, q scheduler.QueueRef) error {
	info, err := q.Get(ctx)
	ok, err := e.usable("queue", q.Name(), err)
	if !ok || info.Deleting {
		return err
	}
	e.Add("queues", field.Of(new(queueSpecOf(info.Name, info.Config))))
	tenants, err := q.Tenants(ctx)
	if err != nil {
		return err
	}
	for _, t := range tenants {
		if t.Info.Config != (scheduler.TenantConfig{}) {
			e.Add("tenants", field.Of(new(tenantOf(t).TenantSpec)))
		}
	}
	calendars, err := q.Calendars(ctx)
	if err != nil {
		return err
	}
	for _, c := range calendars {
		e.Add("calendars", field.Of(new(calendarOf(c, nil).CalendarSpec)))
	}
	for s, err := range q.Schedules(ctx) {
		ok, err := e.usable("schedule", s.Name, cmp.Or(err, s.Omitted))
		if err != nil {
			return err
		}
		if ok {
			s.StartPaused = s.Paused
			spec := scheduleSpecOf(s.Schedule)
			if !e.wholeURLs {
				prepareToShow(&spec.Work, mask.ForFile)
			}
			e.Add("schedules", field.Of(&spec))
		}
	}
	return nil
}

func (e *exporter) webhooks(ctx context.Context, hooks *webhook.Registry) error {
	for t, err := range hooks.TopicInfos(ctx) {
		ok, err := e.usable("topic", t.Name, err)
		if err != nil {
			return err
		}
		if ok {
			e.Add("topics", field.Of(new(topicOf(t, nil).TopicSpec)))
		}
	}
	for w, err := range hooks.Webhooks(ctx, webhook.Filter{}) {
		ok, err := e.usable("webhook", w.Name, err)
		if err != nil {
			return err
		}
		if ok {
			spec := webhookSpecOf(w.Spec)
			if !e.wholeURLs {
				spec = masked(spec, mask.ForFile)
			}
			e.Add("webhooks", field.Of(&spec))
		}
	}
	return nil
}
