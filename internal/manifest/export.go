package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// An exporter collects a document, and what had to be left out of it.
type exporter struct {
	document
	warnings []string
	whole    bool
}

// usable reports whether something that was read can be written. It returns any error but corruption.
func (e *exporter) usable(what, name string, err error) (bool, error) {
	if errors.Is(err, store.ErrCorrupt) {
		e.warnings = append(e.warnings, fmt.Sprintf("%s %q is left out: %v", what, name, err))
		return false, nil
	}
	return err == nil, err
}

// Export returns a file that has all that is stored and that a file can have, without secrets. With whole, it
// has the paths and queries of URLs, and the headers of jobs.
func (p Planner) Export(ctx context.Context, whole bool) (text string, warnings []string, _ error) {
	e := &exporter{whole: whole}
	queues, err := p.Jobs.Queues(ctx)
	for _, q := range queues {
		err = cmp.Or(err, e.queue(ctx, q))
	}
	if err := cmp.Or(err, e.webhooks(ctx, p.Hooks)); err != nil {
		return "", nil, err
	}
	text, err = e.text()
	if err != nil {
		return "", nil, err
	}
	if _, err := parse("the export", text); err != nil {
		e.warnings = append(e.warnings, `"apply" will refuse it: `+err.Error())
	}
	return text, e.warnings, nil
}

func (e *exporter) queue(ctx context.Context, q scheduler.QueueRef) error {
	info, err := q.Get(ctx)
	ok, err := e.usable("queue", q.Name(), err)
	if !ok {
		return err
	}
	e.add("queues", QueueFields(new(wire.QueueSpecOf(info))))
	tenants, err := q.Tenants(ctx)
	if err != nil {
		return err
	}
	for _, t := range tenants {
		if t.Info.Config != (scheduler.TenantConfig{}) {
			e.add("tenants", TenantFields(new(wire.TenantSpecOf(t.Info))))
		}
	}
	calendars, err := q.Calendars(ctx)
	if err != nil {
		return err
	}
	for _, c := range wire.CalendarsOf(calendars...) {
		e.add("calendars", CalendarFields(&c.CalendarSpec))
	}
	for s, err := range q.Schedules(ctx) {
		ok, err := e.usable("schedule", s.Name, err)
		if err != nil {
			return err
		}
		if ok {
			s.StartPaused = s.Paused
			spec := wire.ScheduleSpecOf(s.Schedule)
			if !e.whole {
				spec.Work = spec.Masked(mask.ForFile)
			}
			e.add("schedules", ScheduleFields(&spec))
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
			e.add("topics", TopicFields(new(wire.TopicOf(t, nil).TopicSpec)))
		}
	}
	for w, err := range hooks.Webhooks(ctx, webhook.Filter{}) {
		ok, err := e.usable("webhook", w.Name, err)
		if err != nil {
			return err
		}
		if !ok {
			continue
		}
		spec := wire.WebhookSpecOf(w.Spec)
		if !e.whole {
			spec = spec.Masked(mask.ForFile)
		}
		e.add("webhooks", WebhookFields(&spec))
	}
	return nil
}
