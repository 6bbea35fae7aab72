package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
)

// A step is what "apply" does about one entry.
type step struct {
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Queue   string   `json:"queue,omitempty"`
	Action  string   `json:"action"` // create, update or unchanged
	Changes []change `json:"changes,omitempty"`
	Secret  string   `json:"secret,omitempty"` // if one was generated

	do func(*step) error
}

type change struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

const unchanged = "unchanged"

func (a *app) applyCommand() *cobra.Command {
	var path string
	var dryRun bool
	cmd := offline("apply", "Create or update queues, topics, webhooks and schedules from YAML or JSON", func(ctx context.Context, _ string) error {
		text, err := readText(path, maxManifest)
		if err != nil {
			return err
		}
		m, err := parseManifest(path, text)
		if err == nil {
			err = a.connect(ctx)
		}
		if err != nil {
			return err
		}
		steps, err := a.plan(ctx, path, m)
		if err != nil {
			return err
		}
		for i := range steps {
			if s := &steps[i]; !dryRun && s.Action != unchanged {
				if err := s.do(s); err != nil {
					// What was done is shown, since it may include secrets.
					return errors.Join(a.printSteps(steps[:i+min(len(s.Secret), 1)], false), err, errors.New("the rest was not applied; it is safe to apply the file again"))
				}
			}
		}
		return a.printSteps(steps, dryRun)
	})
	cmd.Long = cmd.Short + `.

It checks the whole file before it changes anything. Each entry replaces the settings
of what it names, but undoes no pause. What the file leaves out is left alone. The keys
of an entry are the flags of "queues set", "topics set", "webhooks create" and
"schedules put", with "_" for "-".`
	cmd.Flags().StringVarP(&path, "file", "f", "", "the `FILE`, or - for standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would change")
	return needs(cmd, "file")
}

// compare makes the step from what was read, with the error of reading it, to what is
// wanted. What is corrupt is replaced.
func compare[T any](kind string, fieldsOf func(*T) []field, stored T, unread error, wanted T, do func(*step) error) (step, error) {
	to := fieldsOf(&wanted)
	s := step{Kind: kind, Name: to[0].get(), Action: "update", do: do}
	switch {
	case errors.Is(unread, store.ErrNotFound):
		s.Action, stored = "create", *new(T)
	case unread != nil && !errors.Is(unread, store.ErrCorrupt):
		return s, unread
	}
	for i, from := range fieldsOf(&stored) {
		if i > 0 && from.get() != to[i].get() {
			s.Changes = append(s.Changes, change{from.key, from.get(), to[i].get()})
		}
	}
	if unread == nil && len(s.Changes) == 0 {
		s.Action = unchanged
	}
	return s, nil
}

// plan puts webhooks ahead of schedules, so that the first tick's event has somewhere
// to go.
func (a *app) plan(ctx context.Context, path string, m manifest) (steps []step, err error) {
	add := func(line int, s step, bad error) bool {
		if steps = append(steps, s); bad != nil {
			err = errors.Join(err, fmt.Errorf("%s:%d: %w", path, line, bad))
		}
		return !errors.Is(bad, store.ErrUnavailable) && ctx.Err() == nil
	}
	_ = planEach(ctx, m.queues, a.planQueue, add) && planEach(ctx, m.topics, a.planTopic, add) &&
		planEach(ctx, m.webhooks, a.planWebhook, add) && planEach(ctx, m.schedules, a.planSchedule, add)
	return steps, err
}

func planEach[T any](ctx context.Context, entries []entry[T], plan func(context.Context, T) (step, error), add func(int, step, error) bool) bool {
	for _, e := range entries {
		if s, err := plan(ctx, e.spec); !add(e.line, s, err) {
			return false
		}
	}
	return true
}

func (a *app) planQueue(ctx context.Context, spec wire.QueueSpec) (step, error) {
	q := a.jobs.Queue(spec.Name)
	info, err := q.Get(ctx)
	return compare("queue", queueFields, wire.QueueSpecOf(info), err, spec, func(*step) error { return q.Configure(ctx, spec.Config()) })
}

func (a *app) planTopic(ctx context.Context, spec wire.TopicSpec) (step, error) {
	t := a.hooks.Topic(spec.Name)
	info, err := t.Get(ctx)
	return compare("topic", topicFields, wire.TopicOf(info, nil).TopicSpec, err, spec, func(*step) error { return t.Configure(ctx, spec.Config()) })
}

func (a *app) planSchedule(ctx context.Context, spec wire.ScheduleSpec) (step, error) {
	schedule := spec.Schedule()
	info, err := a.jobs.Queue(spec.Queue).Schedule(spec.Name).Get(ctx)
	spec = wire.ScheduleSpecOf(schedule)
	s, err := compare("schedule", scheduleFields, wire.ScheduleSpecOf(info.Schedule), err, spec, func(*step) error { return a.jobs.PutSchedule(ctx, schedule) })
	s.Queue = spec.Queue
	return s, err
}

var queryValue = regexp.MustCompile(`([?&][^=&]*=)[^&]*`)

// planWebhook compares the spec as it would be read back, so that no change shows a
// secret.
func (a *app) planWebhook(ctx context.Context, given wire.WebhookSpec) (step, error) {
	spec := given.Spec()
	differs, err := a.hooks.WouldChange(ctx, spec)
	if err != nil {
		return step{}, err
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
	info, err := a.webhook(spec.Name).Get(ctx)
	s, err := compare("webhook", webhookFields, wire.WebhookSpecOf(info.Spec), err, wire.WebhookSpecOf(shown), func(s *step) (err error) {
		s.Secret, err = a.hooks.Put(ctx, spec)
		return err
	})
	for i, c := range s.Changes {
		if c.Field == "url" { // this output tends to reach logs
			s.Changes[i].From, s.Changes[i].To = queryValue.ReplaceAllString(c.From, "${1}xxxxx"), queryValue.ReplaceAllString(c.To, "${1}xxxxx")
		}
	}
	if differs && s.Action == unchanged {
		s.Action, s.Changes = "update", []change{{"secrets", "(hidden)", "(hidden)"}}
	}
	return s, err
}

func (a *app) printSteps(steps []step, dryRun bool) error {
	if a.json {
		return printJSON(a.printer, append([]step{}, steps...))
	}
	var out strings.Builder
	actions := map[string]int{}
	for _, s := range steps {
		actions[s.Action]++
		fmt.Fprintf(&out, "%-9s  %s %s\n", s.Action, s.Kind, wire.Printable(s.Name))
		for _, c := range s.Changes {
			from := cmp.Or(c.From, "(default)") + " -> "
			if s.Action == "create" {
				from = ""
			}
			fmt.Fprintf(&out, "             %s: %s\n", c.Field, wire.Printable(from+cmp.Or(c.To, "(default)")))
		}
		if s.Secret != "" {
			fmt.Fprintf(&out, "             its secret, shown only now: %s\n", s.Secret)
		}
	}
	format := "%d created, %d updated, %d unchanged\n"
	if dryRun {
		format = "%d to create, %d to update, %d unchanged; this was a dry run\n"
	}
	_, err := fmt.Fprintf(a.out, "%s"+format, &out, actions["create"], actions["update"], actions[unchanged])
	return err
}
