package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/tenure/tenure/internal/signature"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A Step is what "apply" does about one entry.
type Step struct {
	Kind      string   `json:"kind"`
	Name      string   `json:"name"`
	Queue     string   `json:"queue,omitempty"`
	Action    Action   `json:"action"`
	Changes   []Change `json:"changes,omitempty"`
	Secret    string   `json:"secret,omitempty"`     // if one was generated
	PublicKey string   `json:"public_key,omitempty"` // likewise

	do func(*Step) error
}

// A Change is one setting that differs.
type Change struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// An Action says what a step does.
type Action string

// The actions.
const (
	Create    Action = "create"
	Update    Action = "update"
	Unchanged Action = "unchanged"
	Delete    Action = "delete"
	Reset     Action = "reset"
)

// Apply carries the step out, unless there is nothing to change.
func (s *Step) Apply() error {
	if s.Action == Unchanged {
		return nil
	}
	return s.do(s)
}

// compare makes the step from what was read, with the error of reading it, to what is
// wanted. What is corrupt is replaced.
func compare[T any](kind string, fieldsOf func(*T) []Field, stored T, unread error, wanted T, do func(*Step) error) (Step, error) {
	to := fieldsOf(&wanted)
	s := Step{Kind: kind, Name: to[0].Get(), Action: Update, do: do}
	switch {
	case errors.Is(unread, store.ErrNotFound):
		s.Action = Create
		stored = *new(T)
	case unread != nil && !errors.Is(unread, store.ErrCorrupt):
		return s, unread
	}
	for i, from := range fieldsOf(&stored) {
		if i > 0 && from.Get() != to[i].Get() {
			s.Changes = append(s.Changes, Change{Field: from.Key, From: from.Get(), To: to[i].Get()})
		}
	}
	if unread == nil && len(s.Changes) == 0 {
		s.Action = Unchanged
	}
	return s, nil
}

// A Planner compares a manifest with what is stored.
type Planner struct {
	Store *store.Store
	Jobs  *scheduler.Scheduler
	Hooks *webhook.Registry
}

// Plan returns a step for each entry, and changes nothing. Webhooks come before schedules, so
// that the first tick's event has somewhere to go.
func (p Planner) Plan(ctx context.Context, m Manifest) ([]Step, error) {
	all := &plan{path: m.path}
	planEach(ctx, all, m.queues, p.planQueue)
	planEach(ctx, all, m.tenants, p.planTenant)
	planEach(ctx, all, m.topics, p.planTopic)
	planEach(ctx, all, m.webhooks, p.planWebhook)
	planEach(ctx, all, m.calendars, p.planCalendar)
	planEach(ctx, all, m.schedules, func(ctx context.Context, spec wire.ScheduleSpec) (Step, error) {
		if err := p.checkCalendar(ctx, m, spec); err != nil {
			return Step{}, err
		}
		return p.planSchedule(ctx, spec)
	})
	return all.steps, all.err
}

// A plan collects steps, and the errors of all the entries that have one.
type plan struct {
	path    string
	steps   []Step
	err     error
	stopped bool // etcd is away, so every further entry would fail too
}

func planEach[T any](ctx context.Context, all *plan, entries []entry[T], planOne func(context.Context, T) (Step, error)) {
	for _, e := range entries {
		if all.stopped {
			return
		}
		step, err := planOne(ctx, e.spec)
		all.steps = append(all.steps, step)
		if err != nil {
			all.err = errors.Join(all.err, fmt.Errorf("%s:%d: %w", all.path, e.line, err))
			all.stopped = errors.Is(err, store.ErrUnavailable) || ctx.Err() != nil
		}
	}
}

func (p Planner) planQueue(ctx context.Context, spec wire.QueueSpec) (Step, error) {
	q := p.Jobs.Queue(spec.Name)
	info, err := q.Get(ctx)
	return compare("queue", QueueFields, wire.QueueSpecOf(info), err, spec, func(*Step) error { return q.Configure(ctx, spec.Config()) })
}

func (p Planner) planTenant(ctx context.Context, spec wire.TenantSpec) (Step, error) {
	spec.Queue = cmp.Or(spec.Queue, scheduler.DefaultQueue)
	t := p.Jobs.Queue(spec.Queue).Tenant(spec.Name)
	info, err := t.Get(ctx)
	if err == nil && info.Config == (scheduler.TenantConfig{}) && spec.Config() != info.Config {
		err = store.ErrNotFound // it has no settings yet
	}
	s, err := compare("tenant", TenantFields, wire.TenantSpecOf(info), err, spec, func(*Step) error { return t.Configure(ctx, spec.Config()) })
	s.Queue = spec.Queue
	return s, err
}

func (p Planner) planTopic(ctx context.Context, spec wire.TopicSpec) (Step, error) {
	t := p.Hooks.Topic(spec.Name)
	info, err := t.Get(ctx)
	return compare("topic", TopicFields, wire.TopicOf(info, nil).TopicSpec, err, spec, func(*Step) error { return t.Configure(ctx, spec.Config()) })
}

func (p Planner) planCalendar(ctx context.Context, spec wire.CalendarSpec) (Step, error) {
	wanted, _ := spec.Calendar() // it has been checked
	spec = wire.CalendarSpecOf(spec.Queue, spec.Name, wanted)
	c := p.Jobs.Queue(spec.Queue).Calendar(spec.Name)
	info, err := c.Get(ctx)
	s, err := compare("calendar", CalendarFields, wire.CalendarsOf(info)[0].CalendarSpec, err, spec, func(*Step) error { return c.Put(ctx, wanted) })
	s.Queue = spec.Queue
	return s, err
}

// checkCalendar fails if a schedule names one that is neither in the file nor stored.
func (p Planner) checkCalendar(ctx context.Context, m Manifest, s wire.ScheduleSpec) error {
	queue := p.Jobs.Queue(s.Queue)
	inFile := slices.ContainsFunc(m.calendars, func(e entry[wire.CalendarSpec]) bool {
		return e.spec.Name == s.Calendar && p.Jobs.Queue(e.spec.Queue).Name() == queue.Name()
	})
	if s.Calendar == "" || inFile {
		return nil
	}
	_, err := queue.Calendar(s.Calendar).Get(ctx)
	return err
}

func (p Planner) planSchedule(ctx context.Context, spec wire.ScheduleSpec) (Step, error) {
	schedule := spec.Schedule()
	info, err := p.Jobs.Queue(spec.Queue).Schedule(spec.Name).Get(ctx)
	spec = wire.ScheduleSpecOf(schedule)
	info.StartPaused = spec.StartPaused // which changes nothing that exists
	s, err := compare("schedule", ScheduleFields, wire.ScheduleSpecOf(info.Schedule), err, spec, func(*Step) error { return p.Jobs.PutSchedule(ctx, schedule) })
	s.Queue = spec.Queue
	return s, err
}

var queryValue = regexp.MustCompile(`([?&][^=&]*=)[^&]*`)

// planWebhook compares the spec as it would be read back, so that no change shows a
// secret.
func (p Planner) planWebhook(ctx context.Context, given wire.WebhookSpec) (Step, error) {
	spec := given.Spec()
	differs, err := p.Hooks.WouldChange(ctx, spec)
	if err != nil {
		return Step{}, err
	}
	shown := spec
	shown.Headers = http.Header{}
	for name := range spec.Headers {
		shown.Headers.Set(name, "")
	}
	if u, err := url.Parse(spec.URL); err == nil {
		if u.User != nil {
			u.User = url.User("xxxxx")
		}
		shown.URL = u.String()
	}
	info, err := p.Hooks.Webhook(spec.Name).Get(ctx)
	shown.Signing = signingAfter(spec, info)
	s, err := compare("webhook", WebhookFields, wire.WebhookSpecOf(info.Spec), err, wire.WebhookSpecOf(shown), func(s *Step) error {
		generated, err := p.Hooks.Put(ctx, spec)
		forReceiver := wire.SecretOf(spec.Name, generated)
		s.Secret = forReceiver.Secret
		s.PublicKey = forReceiver.PublicKey
		return err
	})
	for i, c := range s.Changes {
		if c.Field == "url" || c.Field == "oauth_token_url" { // this output tends to reach logs
			s.Changes[i].From = queryValue.ReplaceAllString(c.From, "${1}xxxxx")
			s.Changes[i].To = queryValue.ReplaceAllString(c.To, "${1}xxxxx")
		}
	}
	if differs && s.Action == Unchanged {
		s.Action = Update
		s.Changes = []Change{{Field: "secrets", From: "(hidden)", To: "(hidden)"}}
	}
	return s, err
}

// signingAfter is a webhook's Signing as it would be read back after a put.
func signingAfter(spec webhook.Spec, stored webhook.Info) webhook.Signing {
	switch {
	case spec.Signing == webhook.Ed25519, signature.PublicKey(spec.Secret) != "":
		return webhook.Ed25519
	case spec.Signing == "" && spec.Secret == "":
		return stored.Signing
	}
	return ""
}
