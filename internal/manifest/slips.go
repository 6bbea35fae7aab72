package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/runner"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// PublishKind is the kind of job that publishes an event.
const PublishKind = "publish"

// checkBuiltIn checks the arguments of a job of a built-in kind, and returns the topic that it publishes to, if any.
func checkBuiltIn(kind string, args json.RawMessage) (topic string, err error) {
	switch kind {
	case PublishKind:
		event, err := wire.ParsePublish(args)
		return event.Topic, err
	case httpjob.Kind.Name():
		request, err := runner.DecodeRequest[httpjob.Request](args)
		if err != nil {
			return "", err
		}
		return "", request.Validate()
	}
	return "", nil
}

// CalendarWarnings says if a calendar has run out, or is about to.
func CalendarWarnings(c scheduler.Calendar, now time.Time) []string {
	if len(c.Dates) == 0 {
		return nil
	}
	last := slices.Max(c.Dates)
	if last >= now.Add(health.CalendarNotice).Format(time.DateOnly) {
		return nil
	}
	return []string{fmt.Sprintf("the calendar runs out: its last date is %s", last)}
}

// known is the names that something uses, in the file or in the store.
type known struct {
	kinds  map[string][]string // that a worker handles, by queue
	topics map[string]int      // how many things name each
}

// Slips returns warnings about what a file probably does not mean. Each would do nothing for ever, without an error.
func (p Planner) Slips(ctx context.Context, m Manifest) (warnings []string, _ error) {
	names, err := p.known(ctx, m)
	if err != nil {
		return nil, err
	}
	warn := func(line int, texts ...string) {
		for _, text := range texts {
			warnings = append(warnings, fmt.Sprintf("%s:%d: %s", m.path, line, text))
		}
	}
	for _, e := range m.webhooks {
		warn(e.line, names.topicSlips(e.spec.Topic)...)
	}
	for _, e := range m.calendars {
		c, _ := e.spec.Calendar() // it has been checked
		warn(e.line, CalendarWarnings(c, time.Now())...)
	}
	for _, e := range m.schedules {
		warn(e.line, e.spec.Schedule().Warnings()...)
		for job := range jobsOf(&e.spec.Work) {
			warn(e.line, names.jobSlips(job)...)
		}
	}
	return warnings, nil
}

// jobsOf yields a job and its follow-ups.
func jobsOf(w *wire.Work) iter.Seq[*wire.Work] {
	jobs := []*wire.Work{w}
	for i := 0; i < len(jobs); i++ {
		for _, next := range []*wire.NewJob{jobs[i].OnFailure, jobs[i].OnCancel} {
			if next != nil {
				jobs = append(jobs, &next.Work)
			}
		}
	}
	return slices.Values(jobs)
}

func (p Planner) known(ctx context.Context, m Manifest) (known, error) {
	names := known{kinds: map[string][]string{}, topics: map[string]int{}}
	inFile := map[string]bool{}
	for _, e := range m.topics {
		names.topics[e.spec.Name] += 2 // it is meant
	}
	webhookTopics := map[string]bool{}
	for _, e := range m.webhooks {
		inFile[e.spec.Name] = true
		webhookTopics[e.spec.Topic] = true
		names.topics[e.spec.AlertTopic]++
	}
	for w, err := range p.Hooks.Webhooks(ctx, webhook.Filter{}) {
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
	for t, err := range p.Hooks.TopicInfos(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return names, err
		}
		// That it exists says nothing, since applying the slip would have made it.
		if t.Last > 0 && webhookTopics[t.Name] || t.Config != (webhook.TopicConfig{}) {
			names.topics[t.Name]++
		}
	}
	published := map[string]bool{}
	for _, e := range m.schedules {
		for job := range jobsOf(&e.spec.Work) {
			topic, _ := checkBuiltIn(job.Kind, job.Args)
			published[topic] = true
		}
	}
	for topic := range published {
		names.topics[topic]++
	}
	delete(names.topics, "")
	return names, names.addKinds(ctx, p.Jobs)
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

func (names known) jobSlips(job *wire.Work) []string {
	builtIn := []string{PublishKind, httpjob.Kind.Name()}
	anywhere := slices.Concat(append(slices.Collect(maps.Values(names.kinds)), builtIn)...)
	queue := cmp.Or(job.Queue, scheduler.DefaultQueue)
	handled, exists := names.kinds[queue]
	if !exists {
		handled = anywhere // workers join a queue once it exists
	}
	topic, err := checkBuiltIn(job.Kind, job.Args)
	switch {
	case err != nil:
		return []string{fmt.Sprintf("each job of the built-in kind %q would fail: %v", job.Kind, err)}
	case topic != "":
		return names.topicSlips(topic)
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
