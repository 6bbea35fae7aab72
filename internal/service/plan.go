package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/service/manifest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// compare makes the step from what was read, with the error of reading it, to what is wanted. What is corrupt is replaced.
// hide, unless it is nil, takes secrets out of the values that the step shows, since its output tends to reach logs.
func compare[T any](kind string, stored T, unread error, wanted T, hide func(*T), do func(*step) error) (step, error) {
	to := field.Of(&wanted)
	one := step{AppliedStep: api.AppliedStep{Kind: kind, Name: to[0].Get(), Action: api.Update}, do: do}
	if queue := field.Find(to, "queue"); queue != nil {
		one.Queue = queue.Get()
	}
	if unlessAbsent(unread) != nil {
		return one, unread
	}
	from := field.Of(&stored)
	if errors.Is(unread, store.ErrNotFound) {
		one.Action = api.Create
		stored = *new(T)
	}
	var changed []int
	for i := 1; i < len(from); i++ {
		if from[i].Get() != to[i].Get() {
			changed = append(changed, i)
		}
	}
	if hide != nil {
		hide(&wanted)
	}
	if hide != nil && one.Action != api.Create {
		hide(&stored)
	}
	for _, i := range changed {
		one.Changes = append(one.Changes, api.Change{Field: from[i].Key, From: from[i].Get(), To: to[i].Get()})
	}
	if unread == nil && len(changed) == 0 {
		one.Action = api.Unchanged
	}
	return one, nil
}

func (s *Service) planQueue(ctx context.Context, e manifest.Entry[api.QueueSpec]) (step, error) {
	info, err := s.Jobs.Queue(e.Spec.Name).Get(ctx)
	stored := queueSpecOf(e.Spec.Name, info.Config)
	return compare("queue", stored, err, withRetentionOf(stored, e.Spec, e.Zeros), nil, func(*step) error { return s.putQueue(ctx, e.Spec, e.Zeros) })
}

func (s *Service) planTenant(ctx context.Context, e manifest.Entry[api.TenantSpec]) (step, error) {
	wanted := tenantSpecOf(e.Spec.Queue, e.Spec.Name, e.Spec.Config())
	info, err := s.Jobs.Queue(wanted.Queue).Tenant(wanted.Name).Get(ctx)
	if err == nil && info.Config == (scheduler.TenantConfig{}) && wanted.Config() != info.Config {
		err = store.ErrNotFound // it has no settings yet
	}
	return compare("tenant", tenantSpecOf(wanted.Queue, wanted.Name, info.Config), err, wanted, nil, func(*step) error { return s.putTenant(ctx, wanted) })
}

// planTopic keeps each setting that the entry leaves out, since a default could delete events.
func (s *Service) planTopic(ctx context.Context, e manifest.Entry[api.TopicSpec]) (step, error) {
	info, err := s.Hooks.Topic(e.Spec.Name).Get(ctx)
	stored := topicOf(info, nil).TopicSpec
	wanted := e.Spec
	for i, f := range field.Of(&wanted) {
		if kept := field.Of(&stored)[i].Get(); f.Get() == "" && kept != "" && !slices.Contains(e.Zeros, f.Key) {
			_ = f.Set(kept) // it was written by such a field
		}
	}
	return compare("topic", stored, err, wanted, nil, func(*step) error { return s.updateTopic(ctx, api.TopicUpdate{TopicSpec: wanted, Was: stored}) })
}

func (s *Service) planCalendar(ctx context.Context, e manifest.Entry[api.CalendarSpec]) (step, error) {
	dates, _ := e.Spec.Calendar() // it has been checked
	wanted := calendarSpecOf(e.Spec.Queue, e.Spec.Name, dates)
	info, err := s.Jobs.Queue(wanted.Queue).Calendar(wanted.Name).Get(ctx)
	return compare("calendar", calendarOf(info, nil).CalendarSpec, err, wanted, nil, func(*step) error {
		_, err := s.putCalendar(ctx, wanted)
		return err
	})
}

func (s *Service) planPortal(ctx context.Context, e manifest.Entry[api.PortalSpec]) (step, error) {
	type named struct {
		Name string `json:"name"`
		api.PortalSpec
	}
	stored, err := s.PortalSettings(ctx)
	return compare("portal", named{PortalSpec: stored}, err, named{Name: "settings", PortalSpec: e.Spec}, nil, func(*step) error { return s.putPortal(ctx, e.Spec) })
}

// checkCalendar fails if a schedule names one that is neither in the file nor stored.
func (s *Service) checkCalendar(ctx context.Context, m manifest.Manifest, spec api.ScheduleSpec) error {
	queue := s.Jobs.Queue(spec.Queue)
	inFile := slices.ContainsFunc(m.Calendars, func(e manifest.Entry[api.CalendarSpec]) bool {
		return e.Spec.Name == spec.Calendar && s.Jobs.Queue(e.Spec.Queue).Name() == queue.Name()
	})
	if spec.Calendar == "" || inFile {
		return nil
	}
	_, err := queue.Calendar(spec.Calendar).Get(ctx)
	return err
}

func (s *Service) planSchedule(ctx context.Context, spec api.ScheduleSpec) (step, error) {
	schedule, err := s.wholeSchedule(ctx, spec)
	if err != nil {
		return step{}, err
	}
	info, unread := s.Jobs.Queue(spec.Queue).Schedule(spec.Name).Get(ctx)
	if doubt := schedule.Doubt(); doubt != nil && (info.Cron != schedule.Cron || info.Dialect != schedule.Dialect) {
		return step{}, doubt
	}
	unread = cmp.Or(unread, info.Omitted)
	info.StartPaused = schedule.StartPaused // which changes nothing that exists
	hide := func(spec *api.ScheduleSpec) { prepareToShow(&spec.Work, mask.ForScreen) }
	return compare("schedule", scheduleSpecOf(info.Schedule), unread, scheduleSpecOf(schedule), hide, func(*step) error { return s.Jobs.PutSchedule(ctx, schedule) })
}

// planWebhook compares the spec as it would be read back, so that no change shows a secret.
func (s *Service) planWebhook(ctx context.Context, e manifest.Entry[api.WebhookSpec]) (step, error) {
	spec := e.Spec.Spec()
	differs, err := s.Hooks.WouldChange(ctx, spec)
	if err != nil {
		return step{}, err
	}
	info, unread := s.Hooks.Webhook(spec.Name).Get(ctx)
	hide := func(spec *api.WebhookSpec) { *spec = masked(*spec, mask.ForScreen) }
	one, err := compare("webhook", webhookSpecOf(info.Spec), unread, webhookSpecOf(asReadBack(spec, info)), hide, func(one *step) error {
		generated, err := s.putWebhook(ctx, e.Spec)
		one.Secret = generated.Secret
		one.PublicKey = generated.PublicKey
		return err
	})
	if differs && one.Action == api.Unchanged {
		one.Action = api.Update
		one.Changes = []api.Change{{Field: "secrets", From: "(hidden)", To: "(hidden)"}}
	}
	return one, err
}

// asReadBack is a spec as it would be read after a put, which has been checked.
func asReadBack(spec webhook.Spec, stored webhook.Info) webhook.Spec {
	headers := http.Header{}
	for name := range spec.Headers {
		headers.Set(name, "")
	}
	spec.Headers = headers
	spec.URL, _ = mask.RestoreURL(spec.URL, stored.URL)
	spec.OAuth.TokenURL, _ = mask.RestoreURL(spec.OAuth.TokenURL, stored.OAuth.TokenURL)
	if u, err := url.Parse(spec.URL); err == nil {
		if u.User != nil {
			u.User = url.User(mask.Hidden)
		}
		spec.URL = u.String()
	}
	switch {
	case spec.Signing == webhook.Ed25519, signature.PublicKey(spec.Secret) != "":
		spec.Signing = webhook.Ed25519
	case spec.Signing == "" && spec.Secret == "":
		spec.Signing = stored.Signing
	default:
		spec.Signing = ""
	}
	return spec
}
