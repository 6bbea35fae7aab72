// Package health judges a store by whether its work is progressing, and says what to do about
// what is not. "tenure doctor" and the dashboard both show its findings.
//
// It trusts the clock of the process that asks.
package health

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A Level says how bad a finding is.
type Level string

// The levels. A problem stops work, or risks it.
const (
	Fine    Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is one thing that was noticed.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Finding string `json:"finding"`
	Remedy  string `json:"remedy,omitempty"`
	About   About  `json:"about,omitzero"`
	// Absent says that a leader or a worker is missing, as all are for a moment after an outage of etcd.
	Absent bool `json:"-"`
}

// About names what a finding is about, so that a page can link to it.
type About struct {
	Queue    string          `json:"queue,omitempty"`
	State    scheduler.State `json:"state,omitempty"` // of the jobs in that queue
	Job      string          `json:"job,omitempty"`
	Schedule string          `json:"schedule,omitempty"`
	Tenant   string          `json:"tenant,omitempty"`
	Batch    string          `json:"batch,omitempty"`
	Topic    string          `json:"topic,omitempty"`
	Webhook  string          `json:"webhook,omitempty"`
}

// A report gathers the findings about one subject.
type report struct {
	subject  string
	about    About
	findings []Finding
}

func (r *report) add(level Level, text, remedy string) {
	r.findings = append(r.findings, Finding{Level: level, Subject: r.subject, Finding: text, Remedy: remedy, About: r.about})
}

func (r *report) addAbsent(level Level, text, remedy string) {
	r.add(level, text, remedy)
	r.findings[len(r.findings)-1].Absent = true
}

// OrFine returns the findings or, if there are none, one that says that all is well.
func OrFine(found []Finding, subject, text string) []Finding {
	if len(found) == 0 {
		return []Finding{{Level: Fine, Subject: subject, Finding: text}}
	}
	return found
}

// An Examiner reads a store.
type Examiner struct {
	Store *store.Store
	Jobs  *scheduler.Scheduler
	Hooks *webhook.Registry
}

// Space finds out whether etcd takes writes. A user who may not write cannot, and gets no finding.
func (e Examiner) Space(ctx context.Context) []Finding {
	r := report{subject: "etcd"}
	if errors.Is(e.Store.CheckSpace(ctx), store.ErrNoSpace) {
		r.add(Problem, "it is at its quota, so no job, tick or delivery can be recorded", RecoverSpace)
	}
	return r.findings
}

// RecoverSpace is the remedy for a full etcd.
const RecoverSpace = `run "tenure recover-space"; if live data fills the quota, first purge jobs, or delete webhooks and topics, which still works`

// Work examines the given queues with their schedules, and all topics.
func (e Examiner) Work(ctx context.Context, queues []scheduler.QueueStatus) ([]Finding, error) {
	leaders, err := wire.Leaders(ctx, e.Store)
	if err != nil {
		return nil, err
	}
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

	var ofQueues, ofSchedules []Finding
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

	var ofTopics []Finding
	topics := 0
	for t, err := range e.Hooks.TopicInfos(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return nil, err
		}
		ofTopics = append(ofTopics, topic(t, err, ledTopics[t.Name])...)
		topics++
	}

	found := OrFine(ofQueues, "queues", fmt.Sprintf("%d, and nothing is stuck", len(queues)))
	found = append(found, OrFine(ofSchedules, "schedules", fmt.Sprintf("%d, and none is stalled", schedules))...)
	return append(found, OrFine(ofTopics, "topics", fmt.Sprintf("%d, and none is full", topics))...), nil
}

// Webhooks examines them all.
func (e Examiner) Webhooks(ctx context.Context) (found []Finding, err error) {
	webhooks := 0
	for w, err := range wire.Map(e.Hooks.Statuses(ctx, webhook.Filter{}), wire.WebhookOf) {
		if err != nil {
			return nil, err
		}
		found = append(found, Webhook(w, time.Now())...)
		webhooks++
	}
	return OrFine(found, "webhooks", fmt.Sprintf("%d, and none is stalled", webhooks)), nil
}

const startANode = `start a process that runs the library, or "tenure serve"`

// span is a duration as people say it.
func span(d time.Duration) string { return wire.Duration(d.Round(time.Second)).String() }

// firstLine keeps a stack out of a finding.
func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Sprintf("%.200s", line)
}
