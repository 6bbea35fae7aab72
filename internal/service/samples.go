package service

import (
	"context"
	"sync"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

const (
	sampleEvery = 2 * time.Second
	maxSamples  = 900
	maxTroubled = 10
)

// recent is what the overview draws. A sample that cannot be taken leaves a gap.
type recent struct {
	mu          sync.Mutex
	jobs        []api.JobSample
	lag         []api.LagSample
	webhooks    api.WebhookSummary
	findings    []api.Finding // about the webhooks
	states      []sampledWebhook
	webhookCost cost
}

type sampledWebhook struct {
	name  string
	state api.WebhookState
}

// record adds a sample, and drops those from before the last half hour.
func record[T any](samples []T, sample T, timeOf func(T) time.Time) []T {
	for len(samples) >= maxSamples || len(samples) > 0 && timeOf(sample).Sub(timeOf(samples[0])) > maxSamples*sampleEvery {
		samples = samples[1:]
	}
	return append(samples, sample)
}

func timeOfJobs(s api.JobSample) time.Time { return s.Time }

func timeOfLag(s api.LagSample) time.Time { return s.Time }

func (s *Service) jobSampler(mirror *scheduler.QueuesMirror) func(context.Context) error {
	before := mirror.Outcomes()
	since := time.Now()
	return func(ctx context.Context) error {
		began := time.Now()
		totals, err := mirror.Totals(ctx)
		s.outage.noteRead(began, err)
		if err != nil {
			return err
		}
		outcomes := mirror.Outcomes()
		rate := func(state scheduler.State) float64 {
			return float64(outcomes[state]-before[state]) / time.Since(since).Seconds()
		}
		sample := api.JobSample{
			Time:      time.Now().UTC(),
			Scheduled: totals[scheduler.Scheduled],
			Ready:     totals[scheduler.Ready],
			Running:   totals[scheduler.Running],
			Succeeded: rate(scheduler.Succeeded),
			Failed:    rate(scheduler.Failed),
		}
		before = outcomes
		since = time.Now()
		s.recent.mu.Lock()
		defer s.recent.mu.Unlock()
		s.recent.jobs = record(s.recent.jobs, sample, timeOfJobs)
		return nil
	}
}

func (s *Service) sampleWebhooks(ctx context.Context) error {
	began := time.Now()
	var sum api.WebhookSummary
	var states []sampledWebhook
	var findings []api.Finding
	for w, err := range views(s.Hooks.Statuses(ctx, webhook.Filter{}), webhookOf) {
		if err != nil {
			return err
		}
		sum.Count++
		sum.Lag += w.Status.Lag
		findings = append(findings, health.Webhook(w, time.Now())...)
		states = append(states, sampledWebhook{name: w.Name, state: w.Status.State})
		if !w.Status.State.IsHealthy() {
			sum.Trouble++
			if len(sum.Troubled) < maxTroubled {
				sum.Troubled = append(sum.Troubled, w)
			}
		}
	}
	s.recent.mu.Lock()
	defer s.recent.mu.Unlock()
	s.recent.findings = findings
	sum.SampledAt = time.Now().UTC()
	s.recent.webhooks = sum
	s.recent.states = states
	s.recent.webhookCost.add(time.Since(began))
	s.recent.lag = record(s.recent.lag, api.LagSample{Time: time.Now().UTC(), Lag: sum.Lag}, timeOfLag)
	return nil
}

// webhookStates is every webhook as the last sample found it. The caller must not change it.
func (h *recent) webhookStates() []sampledWebhook {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.states
}
