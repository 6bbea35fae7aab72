// Package health judges a store by whether its work is progressing, and says what to do about
// what is not. "tenure doctor" and the dashboard both show its findings.
//
// It trusts the clock of the process that asks.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A report gathers the findings about one subject.
type report struct {
	quote    string
	subject  string
	about    api.Subject
	findings []api.Finding
}

func (r *report) add(level api.Level, text, remedy string) {
	r.findings = append(r.findings, api.Finding{Level: level, Subject: r.subject, Finding: text, Remedy: remedy, About: r.about, Quote: r.quote})
}

func (r *report) addAbsent(level api.Level, text, remedy string) {
	r.add(level, text, remedy)
	r.findings[len(r.findings)-1].Absent = true
}

// OrFine returns the findings or, if there are none, one that says that all is well.
func OrFine(found []api.Finding, subject, text string) []api.Finding {
	if len(found) == 0 {
		return []api.Finding{{Level: api.Fine, Subject: subject, Finding: text}}
	}
	return found
}

// An Examiner reads a store.
type Examiner struct {
	Store *store.Store
	Jobs  *scheduler.Scheduler
	Hooks *webhook.Registry
	// ExpectsWork warns of a store that has none.
	ExpectsWork bool
}

// Space finds out whether etcd takes writes. A user who may not write cannot, and gets no finding.
func (e Examiner) Space(ctx context.Context) []api.Finding {
	r := report{subject: "etcd"}
	if errors.Is(e.Store.CheckSpace(ctx), store.ErrNoSpace) {
		r.add(api.Problem, "it is at its quota, so no job, tick or delivery can be recorded", RecoverSpace)
	}
	return r.findings
}

// RecoverSpace is the remedy for a full etcd.
const RecoverSpace = `run "tenure recover-space"; if live data fills the quota, first purge jobs, or delete webhooks and topics, which still works`

// Work examines the given queues with their schedules, all topics, the archive, how payloads are stored, and the outboxes.
func (e Examiner) Work(ctx context.Context, queues []scheduler.QueueStatus, leaders []api.Leader) ([]api.Finding, error) {
	ctx = payload.WithoutBlobs(ctx)
	ledQueues := map[string]bool{}
	ledTopics := map[string]bool{}
	for _, l := range leaders {
		switch l.Kind {
		case "queue":
			ledQueues[l.Name] = true
		case "topic":
			ledTopics[l.Name] = true
		}
	}

	var ofQueues, ofSchedules []api.Finding
	schedules := 0
	for _, q := range queues {
		led := ledQueues[q.Info.Name]
		ofQueues = append(ofQueues, Queue(q, led, time.Now())...)
		if q.Schedules == 0 {
			continue
		}
		found, err := e.schedules(ctx, q, led)
		if err != nil {
			return nil, err
		}
		ofSchedules = append(ofSchedules, found...)
		schedules += q.Schedules
	}

	var ofTopics []api.Finding
	topics := 0
	for t, err := range e.Hooks.TopicInfos(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return nil, err
		}
		ofTopics = append(ofTopics, topic(t, err, ledTopics[t.Name])...)
		topics++
	}

	var found []api.Finding
	if len(queues)+topics == 0 && e.ExpectsWork { // that is what a mistyped prefix opens
		text := fmt.Sprintf("there is no queue and no topic under %q", (*kv.DB)(e.Store).Root())
		found = append(found, finding(api.Warning, "store", text, "if you expect some, check --prefix and --endpoints"))
	}
	found = append(found, OrFine(ofQueues, "queues", fmt.Sprintf("%d, and nothing is stuck", len(queues)))...)
	found = append(found, OrFine(ofSchedules, "schedules", fmt.Sprintf("%d, and none is stalled", schedules))...)
	found = append(found, OrFine(ofTopics, "topics", fmt.Sprintf("%d, and none is full", topics))...)
	ofArchive, err := e.archive(ctx)
	ofPayloads, unread := payloads.StatusOf(ctx, e.Store)
	ofOutboxes, unlisted := e.outboxes(ctx)
	return slices.Concat(found, ofArchive, Payloads(ofPayloads), ofOutboxes), cmp.Or(err, unread, unlisted)
}

const startANode = `start a process that runs the library, or "tenure serve"`

// span is a duration as people say it.
func span(d time.Duration) string { return api.Duration(d.Round(time.Second)).String() }

// firstLine keeps a stack out of a finding.
func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Sprintf("%.200s", line)
}

// TickPatience is how late a tick can be, beyond its jitter, and still be coming.
const TickPatience = time.Minute

// BlockedRemedy says what to do about a run that is blocked.
func BlockedRemedy(queue, id string) string {
	return "roll back, or deploy code that has what it lacks, and it goes on by itself; to give its undos up: " +
		"tenure workflows cancel --force " + show.ShellWord(id) + " --queue " + show.ShellWord(queue)
}

// CalendarWarnings says if a calendar has run out, or is about to.
func CalendarWarnings(c scheduler.Calendar, now time.Time) []string {
	if len(c.Dates) == 0 {
		return nil
	}
	last := slices.Max(c.Dates)
	if last >= now.Add(CalendarNotice).Format(time.DateOnly) {
		return nil
	}
	return []string{fmt.Sprintf("the calendar runs out: its last date is %s", last)}
}
