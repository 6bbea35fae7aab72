package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/runner/builtin"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/internal/service/manifest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// known is the names that something uses, in the file or in the store.
type known struct {
	kinds  map[string][]string // that a worker handles, by queue
	topics map[string]int      // how many things name each
}

// slips returns warnings about what a file probably does not mean. Each would do nothing for ever, without an error.
func (s *Service) slips(ctx context.Context, m manifest.Manifest) (warnings []string, _ error) {
	names, err := s.known(ctx, m)
	if err != nil {
		return nil, err
	}
	warn := func(line int, texts ...string) {
		for _, text := range texts {
			warnings = append(warnings, fmt.Sprintf("%s:%d: %s", m.Path, line, text))
		}
	}
	for _, e := range m.Webhooks {
		warn(e.Line, names.topicSlips(e.Spec.Topic)...)
	}
	for _, e := range m.Calendars {
		c, _ := e.Spec.Calendar() // it has been checked
		warn(e.Line, health.CalendarWarnings(c, time.Now())...)
	}
	for _, e := range m.Schedules {
		warn(e.Line, e.Spec.Schedule().Warnings()...)
		for job := range e.Spec.All() {
			warn(e.Line, names.jobSlips(job)...)
		}
	}
	return warnings, nil
}

func (s *Service) known(ctx context.Context, m manifest.Manifest) (known, error) {
	names := known{kinds: map[string][]string{}, topics: map[string]int{}}
	inFile := map[string]bool{}
	for _, e := range m.Topics {
		names.topics[e.Spec.Name] += 2 // it is meant
	}
	webhookTopics := map[string]bool{}
	for _, e := range m.Webhooks {
		inFile[e.Spec.Name] = true
		webhookTopics[e.Spec.Topic] = true
		names.topics[e.Spec.AlertTopic]++
	}
	for w, err := range s.Hooks.Webhooks(ctx, webhook.Filter{}) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return names, err
		}
		if !inFile[w.Name] {
			names.topics[w.Topic]++
			names.topics[w.AlertTopic]++
		}
	}
	for topic := range webhookTopics {
		names.topics[topic]++
	}
	for t, err := range s.Hooks.TopicInfos(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return names, err
		}
		// That it exists says nothing, since applying the slip would have made it.
		if t.Last > 0 && webhookTopics[t.Name] || t.Config != (webhook.TopicConfig{}) {
			names.topics[t.Name]++
		}
	}
	published := map[string]bool{}
	for _, e := range m.Schedules {
		for job := range e.Spec.All() {
			reach, _ := builtin.Check(job.Kind, job.Args)
			published[reach.Topic] = true
		}
	}
	for topic := range published {
		names.topics[topic]++
	}
	delete(names.topics, "")
	return names, names.addKinds(ctx, s.Jobs)
}

func (names known) addKinds(ctx context.Context, jobs *scheduler.Scheduler) error {
	queues, err := jobs.Queues(ctx)
	if err != nil {
		return err
	}
	for _, q := range queues {
		info, err := q.Get(ctx)
		if err != nil && !errors.Is(err, store.ErrCorrupt) && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		names.kinds[q.Name()] = []string{}
		for _, w := range info.Workers {
			names.kinds[q.Name()] = append(names.kinds[q.Name()], w.Kinds...)
		}
	}
	return nil
}

func (names known) jobSlips(job *api.Work) []string {
	builtIn := []string{builtin.PublishKind, httpjob.Kind.Name()}
	anywhere := slices.Concat(append(slices.Collect(maps.Values(names.kinds)), builtIn)...)
	queue := cmp.Or(job.Queue, scheduler.DefaultQueue)
	handled, exists := names.kinds[queue]
	if !exists {
		handled = anywhere // workers join a queue once it exists
	}
	reach, err := builtin.Check(job.Kind, job.Args)
	switch {
	case err != nil:
		return []string{fmt.Sprintf("each job of the built-in kind %q would fail: %v", job.Kind, err)}
	case reach.Topic != "":
		return names.topicSlips(reach.Topic)
	case !slices.Contains(handled, job.Kind) && !slices.Contains(builtIn, job.Kind):
		return []string{fmt.Sprintf("no worker handles kind %q in queue %q%s", job.Kind, queue, search.Suggest(job.Kind, anywhere))}
	}
	return nil
}

func (names known) topicSlips(topic string) []string {
	if names.topics[topic] > 1 {
		return nil
	}
	return []string{fmt.Sprintf("nothing else names topic %q%s (if it is right, list it under topics)", topic, search.Suggest(topic, slices.Collect(maps.Keys(names.topics))))}
}
