package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/hooks/signature"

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
	// Disown leaves alone what someone else has made under a name that the owner once listed.
	Disown Action = "disown"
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
	wanted := wire.QueueSpecOf(scheduler.QueueInfo{Name: spec.Name, Config: spec.Config().WithRetentionOf(info.Config)})
	return compare("queue", QueueFields, wire.QueueSpecOf(info), err, wanted, func(*Step) error { return wire.PutQueue(ctx, q, spec.Config()) })
}

func (p Planner) planTenant(ctx context.Context, spec wire.TenantSpec) (Step, error) {
	spec.Queue = cmp.Or(spec.Queue, scheduler.DefaultQueue)
	t := p.Jobs.Queue(spec.Queue).Tenant(spec.Name)
	info, err := t.Get(ctx)
	if err == nil && info.Config == (scheduler.TenantConfig{}) && spec.Config() != info.Config {
		err = store.ErrNotFound // it has no settings yet
	}
	s, err := compare("tenant", TenantFields, wire.TenantSpecOf(info), err, spec, func(*Step) error { return wire.PutTenant(ctx, t, spec.Config()) })
	s.Queue = spec.Queue
	return s, err
}

func (p Planner) planTopic(ctx context.Context, spec wire.TopicSpec) (Step, error) {
	t := p.Hooks.Topic(spec.Name)
	info, err := t.Get(ctx)
	stored := wire.TopicOf(info, nil).TopicSpec
	spec.Retention = cmp.Or(spec.Retention, stored.Retention)
	spec.MaxEvents = cmp.Or(spec.MaxEvents, stored.MaxEvents)
	spec.MaxBytes = cmp.Or(spec.MaxBytes, stored.MaxBytes)
	spec.Dedup = cmp.Or(spec.Dedup, stored.Dedup)
	return compare("topic", TopicFields, stored, err, spec, func(*Step) error { return t.Configure(ctx, spec.Config()) })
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
	schedule, err := wire.RestoredSchedule(ctx, p.Jobs, spec)
	if err != nil {
		return Step{}, err
	}
	info, unread := p.Jobs.Queue(spec.Queue).Schedule(spec.Name).Get(ctx)
	if doubt := schedule.Doubt(); doubt != nil && (info.Cron != schedule.Cron || info.Dialect != "") {
		return Step{}, doubt
	}
	wanted := wire.ScheduleSpecOf(schedule)
	info.StartPaused = wanted.StartPaused // which changes nothing that exists
	stored := wire.ScheduleSpecOf(info.Schedule)
	s, err := compare("schedule", ScheduleFields, stored, unread, wanted, func(*Step) error { return p.Jobs.PutSchedule(ctx, schedule) })
	s.Queue = wanted.Queue
	stored.Work = stored.Masked(mask.ForScreen)
	wanted.Work = wanted.Masked(mask.ForScreen)
	s.showAs(ScheduleFields(&stored), ScheduleFields(&wanted))
	return s, err
}

// showAs has the step's changes show these values, which hide secrets. Its output tends to reach logs.
func (s *Step) showAs(from, to []Field) {
	for i := range s.Changes {
		c := &s.Changes[i]
		n := slices.IndexFunc(to, func(f Field) bool { return f.Key == c.Field })
		if c.From != "" {
			c.From = from[n].Get()
		}
		c.To = to[n].Get()
	}
}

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
	info, err := p.Hooks.Webhook(spec.Name).Get(ctx)
	shown.URL, _ = mask.RestoreURL(spec.URL, info.URL) // which has just been checked
	shown.OAuth.TokenURL, _ = mask.RestoreURL(spec.OAuth.TokenURL, info.OAuth.TokenURL)
	if u, err := url.Parse(shown.URL); err == nil {
		if u.User != nil {
			u.User = url.User(mask.Hidden)
		}
		shown.URL = u.String()
	}
	shown.Signing = signingAfter(spec, info)
	stored := wire.WebhookSpecOf(info.Spec)
	wanted := wire.WebhookSpecOf(shown)
	s, err := compare("webhook", WebhookFields, stored, err, wanted, func(s *Step) error {
		generated, err := p.Hooks.Put(ctx, spec)
		forReceiver := wire.SecretOf(spec.Name, generated)
		s.Secret = forReceiver.Secret
		s.PublicKey = forReceiver.PublicKey
		return err
	})
	s.showAs(WebhookFields(new(stored.Masked(mask.ForScreen))), WebhookFields(new(wanted.Masked(mask.ForScreen))))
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
